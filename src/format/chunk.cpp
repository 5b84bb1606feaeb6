#include "format/chunk.h"

#include <algorithm>
#include <utility>

#include "format/batch_format.h"
#include "format/wire.h"

namespace streams::format {
namespace {

// With the widest table's description, these add up to less than kMaxBatchBytes.
constexpr std::size_t kFullRecordBytes = std::size_t{128} * 1024;
constexpr std::size_t kFullTableBytes = std::size_t{256} * 1024;
constexpr std::size_t kInlineRowBytes = std::size_t{64} * 1024;
constexpr std::size_t kPieceBytes = std::size_t{64} * 1024;

// Values stay in their change's record while its allowance lasts.
class InlineAllowance {
 public:
  bool take(const Value& value) {
    if (value.size > left_) return false;
    left_ -= value.size;
    return true;
  }
  std::size_t taken() const { return kInlineRowBytes - left_; }

 private:
  std::size_t left_ = kInlineRowBytes;
};

char* put_row(char* out, std::span<const Value> row, InlineAllowance& allowance) {
  for (const Value& value : row) {
    if (value.state != Value::State::Present) {
      *out++ = static_cast<char>(value.state);
    } else if (allowance.take(value)) {
      out = put_bytes(put_varint(out, record::kValueInline + value.size), value.bytes());
    } else {
      *out++ = record::kValueInPieces;
    }
  }
  return out;
}

}  // namespace

bool Chunk::is_full() const { return size_ >= kFullRecordBytes || table_bytes_ >= kFullTableBytes; }

char* Chunk::reserve(std::size_t bytes) {
  if (size_ + bytes > buffer_.size()) buffer_.resize(std::max(size_ + bytes, buffer_.size() * 2));
  return buffer_.data() + size_;
}

void Chunk::use(const Table& table) {
  if (!last_use_.insert_or_assign(table.id(), size_).second) return;
  summary_.tables.push_back(table.shared_from_this());
  table_bytes_ += table.encoded().size();
}

void Chunk::add(const Transaction& transaction) {
  char* out = put_fixed(reserve(1 + sizeof transaction), record::kTransaction);
  out = put_fixed(out, transaction.xid);
  out = put_fixed(out, transaction.commit_scn);
  finish_record(put_fixed(out, transaction.commit_time));
}

void Chunk::add_pieces(const Value& value, const std::function<void()>& make_room) {
  for (std::size_t done = 0; done < value.size; done += kPieceBytes) {
    if (is_full()) make_room();
    const std::string_view piece = value.bytes().substr(done, kPieceBytes);
    char* out = put_fixed(reserve(1 + 2 * kMaxVarintBytes + piece.size()), record::kPiece);
    out = put_varint(put_varint(out, value.size), static_cast<std::uint32_t>(piece.size()));
    finish_record(put_bytes(out, piece));
    summary_.has_pieces = true;
  }
}

void Chunk::add(const Change& change, const std::function<void()>& make_room) {
  InlineAllowance measured;
  bool has_pieces = false;
  for (const auto row : {change.old_row, change.new_row}) {
    for (const Value& value : row) {
      if (measured.take(value)) continue;
      add_pieces(value, make_room);
      has_pieces = true;
    }
  }
  if (is_full()) make_room();

  const std::size_t varints = 2 + change.old_row.size() + change.new_row.size();
  char* out = reserve(1 + sizeof change.scn + varints * kMaxVarintBytes + change.tag.size() + measured.taken());
  *out++ =
      static_cast<char>(static_cast<std::uint8_t>(change.command) | (change.old_row.empty() ? 0 : record::kHasOldRow) |
                        (change.new_row.empty() ? 0 : record::kHasNewRow) | (change.tag.empty() ? 0 : record::kHasTag));
  out = put_fixed(put_varint(out, change.table->id()), change.scn);
  if (!change.tag.empty()) out = put_bytes(put_varint(out, static_cast<std::uint32_t>(change.tag.size())), change.tag);
  InlineAllowance allowance;
  out = put_row(out, change.old_row, allowance);
  finish_record(put_row(out, change.new_row, allowance));
  use(*change.table);
  ++summary_.change_count;
  summary_.has_pieces |= has_pieces;
}

void Chunk::add(const ControlMessage& message, const std::function<void()>& make_room) {
  if (is_full()) make_room();
  char* out = put_fixed(reserve(2 + kMaxVarintBytes + message.payload.size()), record::kControlMessage);
  out = put_varint(put_fixed(out, message.kind), static_cast<std::uint32_t>(message.payload.size()));
  finish_record(put_bytes(out, message.payload));
  ++summary_.change_count;
  summary_.has_control_messages = true;
}

void Chunk::add(std::string_view records, const ChunkSummary& summary) {
  finish_record(put_bytes(reserve(records.size()), records));
  for (const auto& table : summary.tables) use(*table);
  summary_.change_count += summary.change_count;
  summary_.has_pieces |= summary.has_pieces;
  summary_.has_control_messages |= summary.has_control_messages;
}

void Chunk::cut(Mark mark) {
  size_ = mark.bytes;
  summary_.change_count = mark.change_count;
}

void Chunk::drop_front(Mark mark) {
  std::memmove(buffer_.data(), buffer_.data() + mark.bytes, size_ - mark.bytes);
  size_ -= mark.bytes;
  summary_.change_count -= mark.change_count;
  const auto tables = std::exchange(summary_.tables, {});
  const auto last_use = std::exchange(last_use_, {});
  table_bytes_ = 0;
  for (const auto& table : tables) {
    if (last_use.at(table->id()) > mark.bytes) use(*table);
  }
}

void Chunk::clear() {
  size_ = 0;
  summary_ = {};
  last_use_.clear();
  table_bytes_ = 0;
}

}  // namespace streams::format
