#include "pg/server.h"

#include "capture/spool.h"

#include "pg/compat.h"

namespace streams::capture {
namespace {

void check_transfer(ssize_t done, std::size_t wanted) {
  if (done == static_cast<ssize_t>(wanted)) return;
  throw Failure(sqlstate::kIoError,
                cat("could not keep a large transaction in a temporary file: ", strerror(done < 0 ? errno : ENOSPC)),
                "Free some disk space.");
}

}  // namespace

Spool::~Spool() {
  try {
    if (file_ >= 0) pg::call([&] { FileClose(file_); });
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the server removes the file when the process ends
  }
}

void Spool::add(TransactionId subtransaction, const core::Change& change) {
  if (seen_.insert(subtransaction).second) savepoints_.push_back({subtransaction, blocks_.size(), chunk_.mark()});
  chunk_.add(change, make_room_);
}

void Spool::write_block() {
  const std::string_view records = chunk_.records();
  if (records.empty()) return;
  // It must outlive the transactions that decoding starts and aborts.
  if (file_ < 0) file_ = pg::call([] { return OpenTemporaryFile(true); });
  const off_t offset = blocks_.empty() ? 0 : blocks_.back().offset + static_cast<off_t>(blocks_.back().bytes);
  check_transfer(pg::call([&] { return pg::write_file(file_, records.data(), records.size(), offset); }),
                 records.size());
  blocks_.push_back({offset, records.size(), chunk_.summary()});
  chunk_.clear();
}

void Spool::park() {
  write_block();
  chunk_ = {};
}

void Spool::roll_back(TransactionId subtransaction) {
  if (!seen_.contains(subtransaction)) return;
  write_block();
  Savepoint savepoint{};
  do {
    savepoint = savepoints_.back();
    savepoints_.pop_back();
    seen_.erase(savepoint.subtransaction);
  } while (savepoint.subtransaction != subtransaction);
  blocks_.resize(std::min(blocks_.size(), savepoint.block + (savepoint.mark.bytes > 0 ? 1 : 0)));
  if (savepoint.mark.bytes == 0) return;
  blocks_.back().bytes = savepoint.mark.bytes;
  blocks_.back().summary.change_count = savepoint.mark.change_count;
}

void Spool::replay(core::BatchWriter& writer) {
  write_block();
  std::string records;
  for (const Block& block : blocks_) {
    records.resize(block.bytes);
    check_transfer(pg::call([&] { return pg::read_file(file_, records.data(), block.bytes, block.offset); }),
                   block.bytes);
    writer.add(records, block.summary);
  }
}

}  // namespace streams::capture
