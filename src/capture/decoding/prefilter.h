// What a capture decides about a decoded change before any rule sees it, such as ignore_transaction. A process has one
// prefilter.
#pragma once

#include "format/lcr.h"
#include "runtime/worker.h"

namespace streams::capture {

// Call it before decoding starts. It never changes afterwards, so that no transaction is ignored only in part.
void set_up_prefilter(std::int32_t capture_id, const runtime::Parameters& parameters);

// Whether the prefilter still agrees with the parameters.
bool is_prefilter_current(const runtime::Parameters& parameters);

// Counts a change of the top-level transaction, and says whether it is to be mined.
bool passes_prefilter(TransactionId xid, TimestampTz commit_time);
bool passes_prefilter(const ReorderBufferTXN& transaction);

struct DecodedCounts {
  std::uint64_t changes = 0;
  // Of the newest transaction that was decoded at its commit.
  TimestampTz commit_time = 0;
};
const DecodedCounts& decoded_counts();

// The capture's own. Control messages for other streams are passed over.
const std::string& own_stream_id();

}  // namespace streams::capture
