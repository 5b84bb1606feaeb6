#pragma once

#include "setup/set_up.h"
#include "setup/operation.h"

namespace streams::setup {

// Takes one snapshot, creates from it the operation's tables that the destination lacks, and copies those of its turn.
void run_round(SetUp& set_up, const Operation& operation);

}  // namespace streams::setup
