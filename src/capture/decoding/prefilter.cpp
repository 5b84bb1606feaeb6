#include "pg/server.h"

#include "capture/decoding/prefilter.h"

#include "pg/compat.h"
#include "capture/queries.h"

namespace streams::capture {
namespace {

constexpr const char* kIgnored = "IGNORE_TRANSACTION";

// The server's callbacks have no argument of ours.
struct Prefilter {
  std::set<std::uint32_t> ignored;

  std::string stream_id;
  DecodedCounts decoded_counts;

} prefilter;

}  // namespace

void set_up_prefilter(std::int32_t capture_id, const runtime::Parameters& parameters) {
  prefilter.ignored = parameters.transactions(kIgnored);
  prefilter.stream_id = queries::capture(capture_id).stream_id;
}

bool is_prefilter_current(const runtime::Parameters& parameters) {
  return prefilter.ignored == parameters.transactions(kIgnored);
}

bool passes_prefilter(TransactionId xid, TimestampTz commit_time) {
  ++prefilter.decoded_counts.changes;
  prefilter.decoded_counts.commit_time = std::max(prefilter.decoded_counts.commit_time, commit_time);
  return prefilter.ignored.empty() || !prefilter.ignored.contains(xid);
}

bool passes_prefilter(const ReorderBufferTXN& transaction) {
  return passes_prefilter(transaction.xid, transaction.xact_time.commit_time);
}

const DecodedCounts& decoded_counts() { return prefilter.decoded_counts; }

const std::string& own_stream_id() { return prefilter.stream_id; }

}  // namespace streams::capture
