// Driving logical decoding on the slot that this process has acquired.
//
// This folder has all the code that reads the reorder buffer's structures. Those are not a stable interface, so its
// tests run on every major version.
#pragma once

#include "capture/decoding/wal_reader.h"
#include "format/lcr.h"

namespace streams::capture {

// The transactions that one of a capture's processes mines.
struct Share {
  std::uint32_t owner_of(TransactionId top) const { return top % count; }

  std::uint32_t index = 0;
  std::uint32_t count = 1;
};

// Decodes what commits after `start`. The transactions of other shares come out empty.
LogicalDecodingContext* start_decoding(Scn start, WalReader& wal, Share share);

// Reads the next record and returns its end. Call it inside pg::call.
Scn read_record(LogicalDecodingContext* context);

// Hands the record just read to the reorder buffer, which may call the output plugin. Call it inside pg::call.
void decode_record(LogicalDecodingContext* context);

// The first change of the oldest transaction that has not ended in the WAL read so far; kEndlessScn if all have.
Scn oldest_open_transaction(LogicalDecodingContext* context);

struct Commit {
  format::Transaction transaction;
  bool is_of_other_database;
  // Not prepared, and with neither subtransactions nor invalidations.
  bool is_simple;
};

// Those of which decoding has met a record, and not the end.
std::set<TransactionId> open_transactions(LogicalDecodingContext* context);

// The commit that the record just read is, if it is one.
std::optional<Commit> commit_in(const XLogReaderState* record);

// The server's record of a transaction that the record just read belongs to. Call it inside pg::call.
ReorderBufferTXN& transaction_of_record(LogicalDecodingContext* context);

// Runs the body against the current catalog. The server's caches must not mix current entries with those of the
// historic snapshot, so they are emptied before and after.
template <typename Body>
void in_the_present(Body&& body) {
  pg::call([] { InvalidateSystemCaches(); });
  body();
  pg::call([] { InvalidateSystemCaches(); });
}

}  // namespace streams::capture
