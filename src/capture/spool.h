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

  void add(TransactionId subtransaction, const core::Change& change);

  // Gives back its memory until the transaction's next changes come.
  void park();

  // Drops everything since the subtransaction's first change.
  void roll_back(TransactionId subtransaction);

  void replay(core::BatchWriter& writer);

 private:
  struct Block {
    off_t offset;
    std::size_t bytes;
    core::ChunkSummary summary;
  };
  struct Savepoint {
    TransactionId subtransaction;
    std::size_t block;
    core::Chunk::Mark mark;
  };

  void write_block();
  void write(std::string_view records, off_t offset);

  File file_ = -1;
  // The file is not cut back with its blocks.
  std::uint64_t file_bytes_ = 0;
  core::Chunk chunk_;
  std::function<void()> make_room_ = [this] { write_block(); };
  std::vector<Block> blocks_;
  std::vector<Savepoint> savepoints_;
  std::unordered_set<TransactionId> seen_;
};

}  // namespace streams::capture
