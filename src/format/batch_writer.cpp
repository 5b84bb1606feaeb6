#include "format/batch_writer.h"

#include <algorithm>

#include "base/checksum.h"
#include "format/wire.h"

namespace streams::format {

BatchWriter::BatchWriter(Scn boundary, Sink sink) : sink_(std::move(sink)), sent_(boundary), position_(boundary) {}

void BatchWriter::begin(const Transaction& transaction) {
  transaction_ = transaction;
  is_open_ = true;
}

void BatchWriter::announce_transaction() {
  if (is_announced_) return;
  transaction_start_ = chunk_.mark();
  chunk_.add(transaction_);
  is_announced_ = true;
}

void BatchWriter::add(const Change& change) {
  announce_transaction();
  chunk_.add(change, make_room_);
}

void BatchWriter::add(const ControlMessage& message) {
  announce_transaction();
  chunk_.add(message, make_room_);
}

void BatchWriter::add(std::string_view records, const ChunkSummary& summary) {
  if (records.empty()) return;
  if (transaction_count_ > 0) send_whole(is_announced_ ? transaction_start_ : chunk_.mark());
  if (is_announced_) send_part(true);
  announce_transaction();
  chunk_.add(records, summary);
}

void BatchWriter::make_room() {
  if (transaction_count_ > 0) send_whole(transaction_start_);
  if (!chunk_.is_full()) return;
  send_part(true);
  announce_transaction();
}

void BatchWriter::commit() {
  if (next_part_ > 0) {
    announce_transaction();
    send_part(false);
  } else if (is_announced_) {
    ++transaction_count_;
    last_commit_time_ = transaction_.commit_time;
  }
  is_open_ = is_announced_ = false;
  advance(transaction_.commit_scn);
  if (chunk_.is_full()) flush();
}

void BatchWriter::abandon() {
  if (is_announced_) chunk_.cut(transaction_start_);
  if (transaction_count_ == 0) chunk_.clear();
  is_open_ = is_announced_ = false;
  next_part_ = 0;
}

void BatchWriter::advance(Scn scn) { position_ = std::max(position_, scn); }

void BatchWriter::flush() {
  if (!is_open_ && position_ > sent_) send_whole(chunk_.mark());
}

void BatchWriter::forward(std::string& batch, BatchHeader header) {
  if (transaction_count_ > 0) send_whole(is_announced_ ? transaction_start_ : chunk_.mark());
  if (is_announced_) send_part(true);
  header.follows = sent_;
  header.part = next_part_;
  is_open_ = header.is_continued;
  deliver(batch, header);
}

void BatchWriter::send_whole(Chunk::Mark end) {
  send({.end_scn = position_, .last_commit_time = last_commit_time_, .transaction_count = transaction_count_}, end);
  transaction_count_ = 0;
  last_commit_time_ = 0;
  transaction_start_ = {};
}

void BatchWriter::send_part(bool is_continued) {
  send({.is_continued = is_continued,
        .end_scn = transaction_.commit_scn,
        .part = next_part_,
        .last_commit_time = transaction_.commit_time,
        .transaction_count = is_continued ? 0U : 1U},
       chunk_.mark());
  is_announced_ = false;
}

void BatchWriter::send(BatchHeader header, Chunk::Mark end) {
  batch_.assign(kBatchHeaderBytes, '\0');
  append_varint(batch_, chunk_.summary().tables.size());
  for (const auto& table : chunk_.summary().tables) {
    append_varint(batch_, table->id());
    append_counted(batch_, table->encoded());
  }
  batch_ += chunk_.records().substr(0, end.bytes);
  header.length = static_cast<std::uint32_t>(batch_.size());
  header.has_pieces = chunk_.summary().has_pieces;
  header.may_have_control_messages = chunk_.summary().has_control_messages;
  header.follows = sent_;
  header.change_count = end.change_count;
  header.body_checksum = crc32c(std::string_view(batch_).substr(kBatchHeaderBytes));
  if (end.bytes == chunk_.records().size()) {
    chunk_.clear();
  } else {
    chunk_.drop_front(end);
  }
  deliver(batch_, header);
}

void BatchWriter::deliver(std::string& batch, const BatchHeader& header) {
  write_header(batch, header);
  next_part_ = header.is_continued ? header.part + 1 : 0;
  sent_ = header.boundary();
  advance(sent_);
  sink_(batch, header);
}

}  // namespace streams::format
