// The error queue: source transactions that could not be applied.
//
// Such a transaction must be neither lost nor applied in part, and the source cannot keep its WAL until somebody looks.
// So it is stored whole, in the commit that moves the apply's position past it. After a crash before that commit it
// simply fails again.
//
// Executing it later must not overwrite newer values. So hashes of its rows' keys are stored with it, and a later
// transaction that touches one of those rows is queued too: see transaction/blocked_rows.h. retry.cpp executes it.
#pragma once

#include "format/batch_writer.h"
#include "apply/error_queue/cause.h"
#include "apply/transaction/row_hashes.h"
#include "pg/memory.h"
#include "queue/subscription.h"

namespace streams::apply {

// Streams one source transaction into the error queue, in the current local transaction.
//
// Its messages are cut into segments, each a run of ordinary batches that can be read by itself, so that one message
// is found without decoding all before it.
class ErrorWriter {
 public:
  ErrorWriter(std::int32_t apply_id, const format::Transaction& transaction);

  // `source` is the change's table before the apply's transformations.
  void add(const format::Table& source, const format::Change& change, std::span<const format::TableName> names);

  // Returns the transaction's id in the queue.
  std::int64_t finish(const queue::SubscriptionRow& lane, const Cause& cause, bool stops_apply);

 private:
  struct Segment {
    Segment(std::int64_t first, format::BatchWriter::Sink sink)
        : first_message(first), batches(kNoScn, std::move(sink)) {}

    std::int64_t first_message;
    format::BatchWriter batches;
    std::size_t bytes = 0;
    // For each message, the number of its source table, followed the first time by that table's description.
    std::string sources;
    std::unordered_map<std::uint32_t, std::size_t> source_numbers;
    std::vector<std::int64_t> rows;
  };

  void block(const Touched& touched);
  void store_batch(std::string_view batch, std::uint32_t part);
  void close_segment();

  std::int32_t apply_id_;
  format::Transaction transaction_;
  std::int64_t error_id_;
  std::int64_t message_count_ = 0;
  RowHashes keys_;
  std::set<std::pair<std::int64_t, std::int64_t>> blocked_tables_;
  std::unique_ptr<Segment> segment_;
  pg::Arena memory_;
};

}  // namespace streams::apply
