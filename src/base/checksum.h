#pragma once

#include <cstdint>
#include <string_view>

namespace streams {

// CRC-32C. Whoever links core supplies it: the module has the server's, which uses the processor's instruction.
std::uint32_t crc32c(std::string_view bytes);

}  // namespace streams
