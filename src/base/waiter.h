#pragma once

#include <cstdint>

namespace streams {

// Names a process whose latch can be set from shared memory: see pg::wake.
enum class Waiter : std::int32_t { None = -1 };

}  // namespace streams
