#include "pg/server.h"

#include "capture/decoding/decoding.h"

#include "pg/query.h"
#include "pg/settings.h"

namespace streams::capture {
namespace {

// The server's callback has no argument of ours.
Share own_share;
LogicalDecodeFilterByOriginCB plugin_filter = nullptr;

// Changes of other shares are dropped in the origin filter. That is the only callback that runs before a change is
// decoded but after its transaction is registered, which the slot needs in order to keep that transaction's WAL.
bool is_passed_over(LogicalDecodingContext* context, RepOriginId origin) {
  const XLogReaderState* record = context->reader;
  const bool is_change = XLogRecGetRmid(record) == RM_HEAP_ID || XLogRecGetRmid(record) == RM_HEAP2_ID;
  if (is_change && TransactionIdIsValid(XLogRecGetXid(record))) {
    const ReorderBufferTXN& transaction = transaction_of_record(context);
    const TransactionId top = transaction.toptxn != nullptr ? transaction.toptxn->xid : transaction.xid;
    if (own_share.owner_of(top) != own_share.index) return true;
  }
  return plugin_filter(context, origin);
}

}  // namespace

LogicalDecodingContext* start_decoding(Scn start, WalReader& wal, Share share) {
  // Small blocks stay in the processor's cache, and keep a large transaction's memory flat.
  pg::pin_setting("logical_decoding_work_mem", cat(std::min(logical_decoding_work_mem, 4096), "kB").c_str());
  // Outside a transaction, the server would stop protecting this process's snapshots from vacuum.
  pg::begin_transaction();
  LogicalDecodingContext* context = pg::call([&] {
    MemoryContextSwitchTo(TopMemoryContext);
    return CreateDecodingContext(raw(start), NIL, false, wal.routine(), nullptr, nullptr, nullptr);
  });
  pg::commit_transaction();
  own_share = share;
  if (share.count > 1) plugin_filter = std::exchange(context->callbacks.filter_by_origin_cb, is_passed_over);
  pg::call([&] {
    InvalidateSystemCaches();
    XLogBeginRead(context->reader, MyReplicationSlot->data.restart_lsn);
  });
  return context;
}

Scn read_record(LogicalDecodingContext* context) {
  char* error = nullptr;
  if (XLogReadRecord(context->reader, &error) == nullptr) {
    ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("could not read WAL: %s", error != nullptr ? error : ""));
  }
  return Scn{context->reader->EndRecPtr};
}

void decode_record(LogicalDecodingContext* context) { LogicalDecodingProcessRecord(context, context->reader); }

Scn oldest_open_transaction(LogicalDecodingContext* context) {
  const ReorderBufferTXN* oldest = ReorderBufferGetOldestTXN(context->reorder);
  return oldest != nullptr ? Scn{oldest->first_lsn} : kEndlessScn;
}

std::set<TransactionId> open_transactions(LogicalDecodingContext* context) {
  std::set<TransactionId> open;
  const dlist_node& head = context->reorder->toplevel_by_lsn.head;
  for (const dlist_node* next = head.next; next != nullptr && next != &head; next = next->next) {
    const char* transaction = reinterpret_cast<const char*>(next) - offsetof(ReorderBufferTXN, node);
    open.insert(reinterpret_cast<const ReorderBufferTXN*>(transaction)->xid);
  }
  return open;
}

std::optional<Commit> commit_in(const XLogReaderState* record) {
  if (XLogRecGetRmid(record) != RM_XACT_ID) return {};
  const int operation = XLogRecGetInfo(record) & XLOG_XACT_OPMASK;
  if (operation != XLOG_XACT_COMMIT && operation != XLOG_XACT_COMMIT_PREPARED) return {};
  xl_xact_parsed_commit commit;
  ParseCommitRecord(XLogRecGetInfo(record), reinterpret_cast<xl_xact_commit*>(XLogRecGetData(record)), &commit);
  return Commit{{operation == XLOG_XACT_COMMIT ? XLogRecGetXid(record) : commit.twophase_xid, Scn{record->EndRecPtr},
                 (commit.xinfo & XACT_XINFO_HAS_ORIGIN) != 0 ? commit.origin_timestamp : commit.xact_time},
                OidIsValid(commit.dbId) && commit.dbId != MyDatabaseId,
                operation == XLOG_XACT_COMMIT && commit.nsubxacts == 0 && commit.nmsgs == 0};
}

ReorderBufferTXN& transaction_of_record(LogicalDecodingContext* context) {
  // This leaves the transaction as the one last looked up.
  ReorderBufferProcessXid(context->reorder, XLogRecGetXid(context->reader), context->reader->ReadRecPtr);
  return *context->reorder->by_txn_last_txn;
}

}  // namespace streams::capture
