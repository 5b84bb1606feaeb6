#pragma once

#include "pg/guard.h"

namespace streams::instantiate {

// The program has run, and failed. The transaction can go on.
struct ProgramFailure : Failure {
  using Failure::Failure;
};

// Runs one of the server's own programs, with no shell and only the given environment, and returns its output. Throws
// with what it wrote to stderr if it fails. Needs a transaction.
std::string run_program(const std::string& name, std::vector<std::string> arguments,
                        std::vector<std::string> environment, std::string_view input = {});

}  // namespace streams::instantiate
