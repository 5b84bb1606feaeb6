#pragma once

#include "format/batch_format.h"
#include "format/chunk.h"

namespace streams::format {

// Packs transactions, given in commit order, into a gapless run of batches. Small ones share a batch; a large one
// gets batches of its own; one with no changes only moves the position.
class BatchWriter {
 public:
  // The sink may take the string.
  using Sink = std::function<void(std::string& batch, const BatchHeader& header)>;

  BatchWriter(Scn boundary, Sink sink);
  BatchWriter(const BatchWriter&) = delete;
  BatchWriter& operator=(const BatchWriter&) = delete;

  // May be repeated for each part of a transaction.
  void begin(const Transaction& transaction);
  void add(const Change& change);
  void add(const ControlMessage& message);
  // Records that another Chunk encoded.
  void add(std::string_view records, const ChunkSummary& summary);
  void commit();

  // Gives up the open transaction. Readers discard its parts when the next batch starts afresh.
  void abandon();

  // Notes, between transactions, that nothing more committed up to the SCN.
  void advance(Scn scn);

  // Passes on another writer's batch with only its header changed. A transaction's parts may be passed on or written
  // anew, in any mixture.
  void forward(std::string& batch, BatchHeader header);

  // Between transactions: sends the waiting ones, or else a mark if the position has moved.
  void flush();

  bool has_waiting_changes() const { return transaction_count_ > 0; }
  std::uint32_t waiting_change_count() const { return chunk_.summary().change_count; }
  bool is_inside_transaction() const { return is_open_; }
  Scn position() const { return position_; }
  Scn sent_position() const { return sent_; }

 private:
  void announce_transaction();
  void make_room();
  void send_whole(Chunk::Mark end);
  void send_part(bool is_continued);
  void send(BatchHeader header, Chunk::Mark end);
  void deliver(std::string& batch, const BatchHeader& header);

  Sink sink_;
  std::function<void()> make_room_ = [this] { make_room(); };
  Chunk chunk_;
  std::string batch_;
  Scn sent_;
  Scn position_;
  std::uint32_t transaction_count_ = 0;
  std::int64_t last_commit_time_ = 0;

  Transaction transaction_;
  bool is_open_ = false;
  // Whether the chunk has the open transaction's record, and where.
  bool is_announced_ = false;
  Chunk::Mark transaction_start_;
  std::uint32_t next_part_ = 0;
};

}  // namespace streams::format
