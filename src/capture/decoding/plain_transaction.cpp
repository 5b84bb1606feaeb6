#include "pg/server.h"

#include "capture/decoding/plain_transaction.h"

#include "capture/decoding/decoding.h"
#include "capture/decoding/prefilter.h"

namespace streams::capture {
namespace {

// The server's statistics of the slot may lag by this many transactions.
constexpr int kUnreportedTransactions = 1000;

bool is_whole_in_memory(const ReorderBufferTXN* transaction) {
  return transaction->nentries > 0 && transaction->nsubtxns == 0 && transaction->ninvalidations == 0 &&
         !rbtxn_has_catalog_changes(transaction) && !rbtxn_is_serialized(transaction) &&
         !rbtxn_is_serialized_clear(transaction) && !rbtxn_is_streamed(transaction);
}

// The server's macro for this is not C++.
ReorderBufferChange* change_at(dlist_node* node) {
  return reinterpret_cast<ReorderBufferChange*>(reinterpret_cast<char*>(node) - offsetof(ReorderBufferChange, node));
}

bool is_row_change(const ReorderBufferChange& change) {
  return change.action == REORDER_BUFFER_CHANGE_INSERT || change.action == REORDER_BUFFER_CHANGE_UPDATE ||
         change.action == REORDER_BUFFER_CHANGE_DELETE;
}

void count_for_slot(LogicalDecodingContext* context, const ReorderBufferTXN& transaction) {
  context->reorder->totalBytes += static_cast<std::int64_t>(transaction.total_size);
  if (++context->reorder->totalTxns >= kUnreportedTransactions) pg::call([&] { UpdateDecodingStats(context); });
}

}  // namespace

bool mine_if_plain(LogicalDecodingContext* context, Miner& miner) {
  const std::optional<Commit> commit = commit_in(context->reader);
  if (!commit || !commit->is_simple || commit->is_of_other_database) return false;
  if (SnapBuildXactNeedsSkip(context->snapshot_builder, context->reader->ReadRecPtr)) return false;
  ReorderBufferTXN& transaction = *pg::call([&] { return &transaction_of_record(context); });
  if (!is_whole_in_memory(&transaction)) return false;

  static std::vector<std::pair<SourceTable*, ReorderBufferChange*>> changes;
  changes.clear();
  for (dlist_node* node = transaction.changes.head.next; node != &transaction.changes.head; node = node->next) {
    ReorderBufferChange* change = change_at(node);
    SourceTable* table = is_row_change(*change) ? miner.known_table_of(*change, Scn{transaction.first_lsn}) : nullptr;
    if (table == nullptr) return false;
    changes.emplace_back(table, change);
  }

  transaction.end_lsn = raw(commit->transaction.commit_scn);
  transaction.xact_time.commit_time = commit->transaction.commit_time;
  miner.begin(transaction);
  for (const auto& [table, change] : changes) {
    if (passes_prefilter(transaction)) miner.known_change(*table, *change);
  }
  miner.commit(transaction);
  count_for_slot(context, transaction);
  return true;
}

}  // namespace streams::capture
