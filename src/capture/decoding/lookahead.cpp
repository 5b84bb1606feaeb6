#include "pg/server.h"

#include "capture/decoding/lookahead.h"

#include "capture/decoding/decoding.h"
#include "tag/session_tag.h"

namespace streams::capture {
namespace {

// A fraction of a second, after which the capture must see to its other duties.
constexpr XLogRecPtr kBytesAtOnce = XLogRecPtr{128} << 20U;

bool is_abort(const XLogReaderState* record) {
  const int operation = XLogRecGetInfo(record) & XLOG_XACT_OPMASK;
  return operation == XLOG_XACT_ABORT || operation == XLOG_XACT_ABORT_PREPARED;
}

}  // namespace

std::optional<format::Transaction> Lookahead::next_commit(Scn decoded) {
  if (decoded >= searched_) {
    searched_ = decoded;
    has_found_ = false;
    commit_.reset();
  }
  if (has_found_) return commit_;
  pg::call([&] {
    XLogReaderRoutine routine{read_local_xlog_page_no_wait, wal_segment_open, wal_segment_close};
    ReadLocalXLogPageNoWaitPrivate end_of_wal{};
    XLogReaderState* reader = XLogReaderAllocate(wal_segment_size, nullptr, &routine, &end_of_wal);
    if (reader == nullptr) return;
    search(reader);
    XLogReaderFree(reader);
  });
  return commit_;
}

// A record that cannot be read is for decoding to wait for, or to report.
void Lookahead::search(XLogReaderState* reader) {
  const XLogRecPtr limit = raw(searched_) + kBytesAtOnce;
  XLogBeginRead(reader, raw(searched_));
  for (char* error = nullptr; !has_found_ && raw(searched_) < limit && XLogReadRecord(reader, &error) != nullptr;) {
    searched_ = Scn{reader->EndRecPtr};
    if (XLogRecGetRmid(reader) != RM_XACT_ID) continue;
    const std::optional<Commit> commit = commit_in(reader);
    // An abort does not say whose it is.
    has_found_ = commit ? !commit->is_of_other_database : is_abort(reader);
    // Other extensions commit under this origin too, and the server may then drop the transaction.
    if (has_found_ && commit && XLogRecGetOrigin(reader) != tag::kTaggedOrigin) commit_ = commit->transaction;
  }
}

}  // namespace streams::capture
