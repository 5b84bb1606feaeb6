#pragma once

#include "pg/wait.h"

namespace streams::runtime {

// Tells whether roles or their memberships may have changed since it was made. Such changes move no generation: a
// process learns of them when it takes in the server's cache invalidations.
class RoleWatch {
 public:
  RoleWatch();

  bool has_changed() const;

 private:
  std::uint64_t changes_;
  std::uint64_t resets_;
  pg::Clock::time_point made_ = pg::Clock::now();
};

}  // namespace streams::runtime
