#pragma once

#include "pg/guard.h"

namespace streams::capture {

// Feeds logical decoding with this server's WAL, many pages to a read. A process has only one.
class WalReader {
 public:
  // Called before each read: returns a position, at or past the one asked for, up to which WAL may be read.
  using AwaitReadableWal = std::function<XLogRecPtr(XLogRecPtr needed)>;

  explicit WalReader(AwaitReadableWal await_readable_wal);

  XLogReaderRoutine* routine() { return &routine_; }

 private:
  int read_page(XLogReaderState* state, XLogRecPtr page, int needed_bytes, char* out);
  void fill(XLogReaderState* state, XLogRecPtr page, XLogRecPtr needed);

  AwaitReadableWal await_readable_wal_;
  XLogReaderRoutine routine_{};
  std::vector<char> buffer_;
  XLogRecPtr buffer_start_ = InvalidXLogRecPtr;
  XLogRecPtr buffer_end_ = InvalidXLogRecPtr;
};

}  // namespace streams::capture
