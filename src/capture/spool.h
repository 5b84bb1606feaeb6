#pragma once

#include "format/batch_writer.h"
#include "pg/guard.h"

namespace streams::capture {

// The encoded changes of a large transaction that has not committed yet, in a temporary file. The file yields to
// temp_file_limit and to a disk that fills up: the capture then fails, which removes it, and tries again later.
class Spool {
 public:
  Spool() = default;
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  // Throws if this process's files should no longer be on their disk.
  static void check_disk();

  // A change or a control message.
  template <typename Record>
  void add(TransactionId subtransaction, const Record& record) {
    if (seen_.insert(subtransaction).second) savepoints_.push_back({subtransaction, blocks_.size(), chunk_.mark()});
    chunk_.add(record, make_room_);
  }

  // Writes out and frees its buffer, until the transaction's next block.
  void park();

  // Drops everything since the subtransaction's first change.
  void roll_back(TransactionId subtransaction);

  void replay(format::BatchWriter& writer);

 private:
  struct Block {
    off_t offset;
    std::size_t bytes;
    format::ChunkSummary summary;
  };
  struct Savepoint {
    TransactionId subtransaction;
    std::size_t block;
    format::Chunk::Mark mark;
  };

  void write_block();
  void write(std::string_view records, off_t offset);

  File file_ = -1;
  // The file is not cut back with its blocks.
  std::uint64_t file_bytes_ = 0;
  format::Chunk chunk_;
  std::function<void()> make_room_ = [this] { write_block(); };
  std::vector<Block> blocks_;
  std::vector<Savepoint> savepoints_;
  std::unordered_set<TransactionId> seen_;
};

}  // namespace streams::capture
