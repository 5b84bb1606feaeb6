#include "pg/server.h"

#include "capture/spool.h"

#include <filesystem>

#include "pg/compat.h"
#include "pg/disk.h"

namespace streams::capture {
namespace {

constexpr std::string_view kDiskFull = "53100";
constexpr const char* kCannotSpool = "could not keep a large transaction in a temporary file: ";
constexpr const char* kFreeSpaceHint =
    "Free some space on that disk. The capture then goes on by itself, and loses nothing.";

// Of all this process's files.
std::uint64_t spooled_bytes = 0;
std::string spool_folder;

void check_room(std::uint64_t more) {
  const DiskSpace disk = pg::disk_space_at(spool_folder.c_str());
  if (disk.has_room_for_transaction(spooled_bytes, more)) return;
  throw Failure(kDiskFull,
                cat(kCannotSpool, "the disk of \"", spool_folder, "\" has only ", disk.free_bytes >> 20U,
                    " MB to spare, which are left to the application"),
                kFreeSpaceHint);
}

void check_transfer(ssize_t done, std::size_t wanted) {
  if (done == static_cast<ssize_t>(wanted)) return;
  throw Failure(sqlstate::kIoError, cat(kCannotSpool, strerror(done < 0 ? errno : ENOSPC)), kFreeSpaceHint);
}

}  // namespace

void Spool::check_disk() {
  if (spooled_bytes > 0) check_room(0);
}

Spool::~Spool() {
  spooled_bytes -= file_bytes_;
  try {
    if (file_ >= 0) pg::call([&] { FileClose(file_); });
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the server removes the file when the process ends
  }
}

void Spool::write(std::string_view records, off_t offset) {
  if (file_ < 0) {
    // It must outlive the transactions that decoding starts and aborts.
    file_ = pg::call([] { return OpenTemporaryFile(true); });
    spool_folder = std::filesystem::path(FilePathName(file_)).parent_path();
  }
  const std::uint64_t growth = std::max<std::uint64_t>(file_bytes_, offset + records.size()) - file_bytes_;
  check_room(growth);
  try {
    check_transfer(pg::call([&] { return pg::write_file(file_, records.data(), records.size(), offset); }),
                   records.size());
  } catch (const pg::ServerError& error) {
    if (error.sqlstate != sqlstate::kConfigurationLimit) throw;
    throw Failure(error.sqlstate, cat(kCannotSpool, error.message),
                  "Raise temp_file_limit. The capture then goes on by itself, and loses nothing.");
  }
  file_bytes_ += growth;
  spooled_bytes += growth;
}

void Spool::write_block() {
  const std::string_view records = chunk_.records();
  if (records.empty()) return;
  const off_t offset = blocks_.empty() ? 0 : blocks_.back().offset + static_cast<off_t>(blocks_.back().bytes);
  write(records, offset);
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

void Spool::replay(format::BatchWriter& writer) {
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
