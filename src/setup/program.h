#pragma once

#include "pg/wait.h"

namespace streams::setup {

// The program has run, and failed. The transaction can go on.
struct ProgramFailure : Failure {
  using Failure::Failure;
};

// Runs one of the server's own programs, with no shell and only the given environment, and returns its output. Throws
// with what it wrote to stderr if it fails. Needs a transaction.
std::string run_program(const std::string& name, std::vector<std::string> arguments,
                        std::vector<std::string> environment, std::string_view input = {});

// The same for a program that logs in to this database, perhaps over a link, and leaves its application_name to us.
// It is ended once neither it nor its backend has done anything for `network_timeout`.
std::string run_client(const std::string& name, std::vector<std::string> arguments,
                       std::vector<std::string> environment, pg::Milliseconds network_timeout);

}  // namespace streams::setup
