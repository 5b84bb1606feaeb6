#include "pg/server.h"

#include "capture/decoding/wal_reader.h"
#include "base/failure.h"

namespace streams::capture {
namespace {

constexpr std::size_t kReadBytes = std::size_t{128} * 1024;

// The server's callback has no argument of ours.
WalReader* active_reader = nullptr;

}  // namespace

WalReader::WalReader(AwaitReadableWal await_readable_wal)
    : await_readable_wal_(std::move(await_readable_wal)), buffer_(kReadBytes) {
  active_reader = this;
  routine_.page_read = [](XLogReaderState* state, XLogRecPtr page, int needed_bytes, XLogRecPtr, char* out) {
    return pg::entry([&] { return active_reader->read_page(state, page, needed_bytes, out); });
  };
  routine_.segment_open = wal_segment_open;
  routine_.segment_close = wal_segment_close;
}

int WalReader::read_page(XLogReaderState* state, XLogRecPtr page, int needed_bytes, char* out) {
  const XLogRecPtr needed = page + needed_bytes;
  if (page < buffer_start_ || needed > buffer_end_) fill(state, page, needed);
  const std::size_t count = std::min<std::size_t>(XLOG_BLCKSZ, buffer_end_ - page);
  std::memcpy(out, &buffer_[page - buffer_start_], count);
  return static_cast<int>(count);
}

void WalReader::fill(XLogReaderState* state, XLogRecPtr page, XLogRecPtr needed) {
  // A segment belongs to one timeline, so a read stays inside it.
  const XLogRecPtr segment_end = page - XLogSegmentOffset(page, wal_segment_size) + wal_segment_size;
  const XLogRecPtr end = std::min({await_readable_wal_(needed), page + kReadBytes, segment_end});
  buffer_start_ = buffer_end_ = page;
  try {
    pg::call([&] {
      XLogReadDetermineTimeline(state, page, static_cast<uint32>(needed - page), GetWALInsertionTimeLine());
      WALReadError error;
      if (!WALRead(state, buffer_.data(), page, end - page, state->currTLI, &error)) WALReadRaiseError(&error);
      // The file may have been recycled meanwhile, if the slot has been invalidated.
      CheckXLogRemoved(page / wal_segment_size, state->currTLI);
    });
  } catch (const pg::ServerError& error) {
    if (error.data->sqlerrcode != ERRCODE_UNDEFINED_FILE) throw;
    throw gap(error.message);
  }
  buffer_end_ = end;
}

}  // namespace streams::capture
