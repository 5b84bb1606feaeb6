#include "pg/server.h"

#include "apply/error_queue/cause.h"

#include "apply/mapping/oracle_numbers.h"

namespace streams::errors {
namespace {

bool is_among(const Failure& failure, std::initializer_list<std::string_view> states) {
  return std::ranges::any_of(states, [&](std::string_view state) { return failure.sqlstate.starts_with(state); });
}

}  // namespace

bool Cause::can_be(const Failure& failure) {
  // XX000 is left out, since it is what a function's error has when its author chose no code.
  return !failure.is_passing() && !is_among(failure, {sqlstate::kGap, "58", "XX001", "XX002"}) &&
         !failure.message.starts_with("damaged batch");
}

std::string Cause::summary() const {
  // These messages name only objects; values are in their details.
  if (is_among(*this, {"0A", "0L", "22001", "235", "23P01", "2B", "3D", "3F", "42", "55"})) {
    return cat(activity, ": ", message);
  }
  if (oracle_number == apply::kMissingRow) return cat(activity, ": the row is missing");
  if (oracle_number == apply::kOldValuesDiffer) return cat(activity, ": the row differs from the source's old row");
  return cat(activity, ": error with SQLSTATE ", sqlstate);
}

}  // namespace streams::errors
