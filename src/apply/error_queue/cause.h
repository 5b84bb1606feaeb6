#pragma once

#include "pg/guard.h"

namespace streams::apply {

// A failure that belongs to one source transaction, which therefore goes to the error queue.
class Cause : public Failure {
 public:
  Cause(const Failure& failure, Scn scn, std::int64_t number)
      : Failure(failure), commit_scn(scn), message_number(number) {}

  // As describe(), but with nothing that could show a value of a row.
  std::string summary() const;

  Scn commit_scn;
  // The failing LCR, from 1.
  std::int64_t message_number;
};

}  // namespace streams::apply
