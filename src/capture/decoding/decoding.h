// Driving logical decoding on the slot that this process holds.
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

struct Commit {
  core::Transaction transaction;
  bool is_of_other_database;
  // Not prepared, and with neither subtransactions nor invalidations.
  bool is_simple;
};

// The commit that the record just read is, if it is one.
std::optional<Commit> commit_in(const XLogReaderState* record);

// The server's record of a transaction that the record just read belongs to. Call it inside pg::call.
ReorderBufferTXN& transaction_of_record(LogicalDecodingContext* context);

// The server's caches hold either the present or the past being decoded, never some of each.
template <typename Body>
void in_the_present(Body&& body) {
  pg::call([] { InvalidateSystemCaches(); });
  body();
  pg::call([] { InvalidateSystemCaches(); });
}

}  // namespace streams::capture
