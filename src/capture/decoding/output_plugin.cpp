#include "pg/server.h"

#include "capture/decoding/miner.h"
#include "capture/decoding/plain_transaction.h"
#include "capture/decoding/prefilter.h"

namespace streams::capture {
namespace {

Miner* miner = nullptr;

using Context = LogicalDecodingContext*;
using Transaction = ReorderBufferTXN*;

void on_startup(Context /*context*/, OutputPluginOptions* options, bool is_creating_slot) {
  options->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
  if (miner != nullptr || is_creating_slot) return;
  ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("only a capture can read a slot of pg_streams"),
          errhint("Reading it elsewhere would take changes away from the capture."));
}

// The server asks this of each change, and last of all of each commit that it is about to replay.
bool is_for_server_to_drop(Context context, RepOriginId origin) {
  if (miner == nullptr) return false;
  if (origin != InvalidRepOriginId) return miner->passes_over(origin);
  return XLogRecGetRmid(context->reader) == RM_XACT_ID && pg::entry([&] { return mine_if_plain(context, *miner); });
}

void on_change(Context /*context*/, Transaction transaction, Relation table, ReorderBufferChange* change) {
  pg::entry([&] {
    if (passes_prefilter(*transaction)) miner->change(table, *change);
  });
}

void on_truncate(Context /*context*/, Transaction transaction, int count, Relation* tables,
                 ReorderBufferChange* change) {
  pg::entry([&] {
    if (passes_prefilter(*transaction)) miner->truncate({tables, static_cast<std::size_t>(count)}, *change);
  });
}

template <void (Miner::*Method)(const ReorderBufferTXN&), typename... Ignored>
void on_transaction(Context /*context*/, Transaction transaction, Ignored... /*position*/) {
  pg::entry([&] { (miner->*Method)(*transaction); });
}

}  // namespace

void attach_output_plugin(Miner* attached) { miner = attached; }

// With no two-phase callbacks, a prepared transaction is decoded at COMMIT PREPARED.
STREAMS_EXPORT void _PG_output_plugin_init(OutputPluginCallbacks* callbacks) {  // NOLINT(bugprone-reserved-identifier)
  callbacks->startup_cb = on_startup;
  callbacks->filter_by_origin_cb = is_for_server_to_drop;
  callbacks->begin_cb = on_transaction<&Miner::begin>;
  callbacks->change_cb = on_change;
  callbacks->truncate_cb = on_truncate;
  callbacks->commit_cb = on_transaction<&Miner::commit, XLogRecPtr>;
  callbacks->stream_start_cb = on_transaction<&Miner::begin_block>;
  callbacks->stream_change_cb = on_change;
  callbacks->stream_truncate_cb = on_truncate;
  callbacks->stream_stop_cb = [](Context, Transaction) { pg::entry([] { miner->end_block(); }); };
  callbacks->stream_abort_cb = on_transaction<&Miner::abort_streamed, XLogRecPtr>;
  callbacks->stream_commit_cb = on_transaction<&Miner::commit_streamed, XLogRecPtr>;
}

}  // namespace streams::capture
