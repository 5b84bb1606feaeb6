#pragma once

#include "setup/set_up.h"

namespace streams::instantiate {

struct Operation {
  std::int32_t id = 0;
  std::string mode;
  std::string step;
  std::int32_t parallelism = 0;
};

// Takes one snapshot, creates from it the operation's tables that the destination lacks, and copies those of its turn.
void run_round(SetUp& set_up, const Operation& operation);

}  // namespace streams::instantiate
