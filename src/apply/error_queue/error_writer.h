#pragma once

#include "format/batch_writer.h"
#include "apply/error_queue/cause.h"
#include "apply/transaction/row_hashes.h"
#include "pg/memory.h"
#include "queue/subscription.h"

namespace streams::errors {

// Streams one source transaction into the error queue, in the current local transaction.
//
// Its messages are cut into segments, each a run of ordinary batches that can be read by itself, so that one message
// is found without decoding all before it.
class ErrorWriter {
 public:
  ErrorWriter(std::int32_t apply_id, const core::Transaction& transaction);

  // `source` is the change's table before the apply's transformations.
  void add(const core::Table& source, const core::Change& change, std::span<const core::TableName> names);

  // Returns the transaction's id in the queue.
  std::int64_t finish(const queue::SubscriptionRow& lane, const Cause& cause, bool stops_apply);

 private:
  struct Segment {
    Segment(std::int64_t first, core::BatchWriter::Sink sink)
        : first_message(first), batches(core::kNoScn, std::move(sink)) {}

    std::int64_t first_message;
    core::BatchWriter batches;
    std::size_t bytes = 0;
    // For each message, the number of its source table, followed the first time by that table's description.
    std::string sources;
    std::unordered_map<std::uint32_t, std::size_t> source_numbers;
    std::vector<std::int64_t> rows;
  };

  void hold(const Touched& touched);
  void store_batch(std::string_view batch, std::uint32_t part);
  void close_segment();

  std::int32_t apply_id_;
  core::Transaction transaction_;
  std::int64_t error_id_;
  std::int64_t message_count_ = 0;
  RowKeys keys_;
  std::set<std::pair<std::int64_t, std::int64_t>> held_tables_;
  std::unique_ptr<Segment> segment_;
  pg::Arena memory_;
};

}  // namespace streams::errors
