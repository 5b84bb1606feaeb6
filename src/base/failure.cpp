#include "base/failure.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace streams {

std::string Failure::describe() const {
  std::string text = activity.empty() ? message : cat(activity, ": ", message);
  if (!detail.empty()) text += cat("\nDETAIL: ", detail);
  if (!hint.empty()) text += cat("\nHINT: ", hint);
  return text;
}

bool Failure::is_passing() const {
  static constexpr std::array<std::string_view, 7> kPrefixes{"08", "40", "53", "55006", "55P03", "57", "58030"};
  return std::any_of(kPrefixes.begin(), kPrefixes.end(), [&](auto prefix) { return sqlstate.starts_with(prefix); });
}

Failure damaged_batch(std::string_view cause) {
  return {sqlstate::kDataCorrupted, cat("damaged batch: ", cause),
          "The batch was not used. If this recurs, check the network, memory and disks on the stream's path."};
}

Failure gap(std::string_view cause) {
  return {sqlstate::kGap, cat("gap in the stream: ", cause),
          "At the source, call streams_adm.resync_destination. It starts the stream afresh, and repairs the rows that "
          "differ."};
}

}  // namespace streams
