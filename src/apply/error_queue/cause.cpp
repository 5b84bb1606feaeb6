#include "pg/server.h"

#include "apply/error_queue/cause.h"

#include "apply/mapping/oracle_numbers.h"

namespace streams::apply {
namespace {}  // namespace

std::string Cause::summary() const {
  // These messages name only objects; values are in their details.
  if (is_among({"0A", "0L", "22001", "235", "23P01", "2B", "3D", "3F", "42", "55"})) {
    return cat(activity, ": ", message);
  }
  if (oracle_number == kMissingRow) return cat(activity, ": the row is missing");
  if (oracle_number == kOldValuesDiffer) return cat(activity, ": the row differs from the source's old row");
  return cat(activity, ": error with SQLSTATE ", sqlstate);
}

}  // namespace streams::apply
