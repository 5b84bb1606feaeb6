#include "format/batch_decoder.h"

#include <algorithm>

namespace streams::format {
namespace {

constexpr std::size_t kMaxKnownTableBytes = std::size_t{8} << 20U;

void add_message(Batch& batch, ControlMessage::Kind kind, std::string_view payload) {
  if (!batch.header.may_have_control_messages) throw damaged_batch("it has a control message that its header denies");
  if (kind < ControlMessage::Kind::Heartbeat || kind > ControlMessage::Kind::AppliedPosition ||
      payload.size() > kMaxControlMessageBytes) {
    throw damaged_batch("a control message is not valid");
  }
  batch.messages.push_back({kind, payload});
}

void check_rows(Command command, std::uint8_t code, const Table& table) {
  const bool has_new = (code & record::kHasNewRow) != 0;
  const bool has_old = (code & record::kHasOldRow) != 0;
  const bool needs_new = (command == Command::Insert || command == Command::Update) && !table.columns.empty();
  const bool may_have_old = command == Command::Update || command == Command::Delete;
  if (has_new != needs_new || (has_old && !may_have_old)) throw damaged_batch("a change has the wrong rows");
}

}  // namespace

void BatchDecoder::decode(Batch& batch) {
  batch.header = verify_batch(batch.bytes);
  batch.sections.clear();
  batch.changes.clear();
  batch.messages.clear();
  batch.values.clear();
  batch.large_values.clear();
  change_codes_.clear();
  section_starts_.clear();
  if (batch.header.part == 0) start_afresh();
  values_taken_ = 0;

  WireReader in(std::string_view(batch.bytes).substr(kBatchHeaderBytes));
  read_tables(in);
  while (!in.at_end()) {
    const auto code = in.fixed<std::uint8_t>();
    if (code == record::kTransaction) {
      read_transaction(in, batch);
    } else if (batch.sections.empty()) {
      throw damaged_batch("a change is in no transaction");
    } else if (code == record::kPiece) {
      if (!batch.header.has_pieces) throw damaged_batch("it has pieces that its header denies");
      read_piece(in);
    } else if (code == record::kControlMessage) {
      const auto kind = in.fixed<ControlMessage::Kind>();
      add_message(batch, kind, in.counted());
    } else {
      read_change(in, code, batch);
      if (batch.header.version == 1) convert_old_heartbeat(batch);
    }
  }
  if (!batch.header.is_continued && !waiting_values_.empty()) throw damaged_batch("a value has no change");
  if (!batch.header.is_whole() && batch.sections.size() != 1) throw damaged_batch("a part is not of one transaction");
  if (batch.changes.size() + batch.messages.size() != batch.header.change_count)
    throw damaged_batch("its count of changes is wrong");
  link(batch);
}

const std::unordered_map<std::uint32_t, const Table*>& BatchDecoder::tables_of(std::string_view batch) {
  WireReader in(batch.substr(kBatchHeaderBytes));
  read_tables(in);
  return batch_tables_;
}

bool BatchDecoder::has_too_many_tables() const { return known_table_bytes_ > kMaxKnownTableBytes; }

void BatchDecoder::forget_tables() {
  batch_tables_.clear();
  known_tables_.clear();
  known_table_bytes_ = 0;
}

void BatchDecoder::read_tables(WireReader& in) {
  batch_tables_.clear();
  for (std::uint32_t left = in.varint(); left > 0; --left) {
    const std::uint32_t id = in.varint();
    const std::string_view encoded = in.counted();
    auto known = known_tables_.find(encoded);
    if (known == known_tables_.end()) {
      known = known_tables_.emplace(encoded, Table::decode(encoded)).first;
      known_table_bytes_ += encoded.size();
    }
    if (!batch_tables_.emplace(id, known->second.get()).second) throw damaged_batch("a table is described twice");
  }
}

void BatchDecoder::read_transaction(WireReader& in, Batch& batch) {
  const Transaction transaction{in.fixed<std::uint32_t>(), in.fixed<Scn>(), in.fixed<std::int64_t>()};
  const BatchHeader& header = batch.header;
  const Scn previous = batch.sections.empty() ? header.follows : batch.sections.back().transaction.commit_scn;
  if (transaction.commit_scn <= previous || transaction.commit_scn > header.end_scn ||
      (!header.is_whole() && transaction.commit_scn != header.end_scn)) {
    throw damaged_batch("a transaction is out of order");
  }
  if (!batch.sections.empty() && !waiting_values_.empty()) throw damaged_batch("a value has no change");
  batch.sections.push_back({transaction, {}});
  section_starts_.push_back({batch.changes.size(), batch.messages.size()});
}

void BatchDecoder::read_piece(WireReader& in) {
  constexpr std::size_t kMaxValuesOfChange = 3200;
  const std::uint32_t size = in.varint();
  const std::string_view piece = in.counted();
  if (waiting_values_.empty() || waiting_values_.back().filled == waiting_values_.back().size) {
    if (size > kMaxValueBytes || waiting_values_.size() == kMaxValuesOfChange) {
      throw damaged_batch("a row is too large");
    }
    LargeValue& added = waiting_values_.emplace_back();
    added.size = size;
    if (purpose_ == Purpose::Use) {
      added.memory.reset(new char[kValueHeadroom + size + 1]);
      added.memory[kValueHeadroom + size] = '\0';
    }
  }
  LargeValue& value = waiting_values_.back();
  if (size != value.size || piece.size() > size - value.filled) throw damaged_batch("a value's pieces do not add up");
  if (value.memory) put_bytes(&value.memory[kValueHeadroom + value.filled], piece);
  value.filled += static_cast<std::uint32_t>(piece.size());
}

void BatchDecoder::read_change(WireReader& in, std::uint8_t code, Batch& batch) {
  const auto command = static_cast<Command>(code & record::kCommandMask);
  if (command < Command::Insert || command > Command::TableEvent || code >= 2 * record::kHasTag) {
    throw damaged_batch("a record is of no known kind");
  }
  const auto table = batch_tables_.find(in.varint());
  if (table == batch_tables_.end()) throw damaged_batch("a change names a table that is not described");
  if ((command == Command::Ddl) != table->second->is_ddl) throw damaged_batch("a change does not suit its description");
  check_rows(command == Command::Ddl ? Command::Insert : command, code, *table->second);

  Change& change = batch.changes.emplace_back();
  change.command = command;
  change.table = table->second;
  change.scn = in.fixed<Scn>();
  if ((code & record::kHasTag) != 0) change.tag = in.counted();
  if ((code & record::kHasOldRow) != 0) read_row(in, *change.table, batch);
  if ((code & record::kHasNewRow) != 0) read_row(in, *change.table, batch);
  change_codes_.push_back(code);
  if (values_taken_ != waiting_values_.size()) throw damaged_batch("a value has no column");
  waiting_values_.clear();
  values_taken_ = 0;
}

void BatchDecoder::read_row(WireReader& in, const Table& table, Batch& batch) {
  for (std::size_t left = table.columns.size(); left > 0; --left) {
    const std::uint32_t code = in.varint();
    if (code >= record::kValueInline) {
      batch.values.push_back(Value::present(in.bytes(code - record::kValueInline)));
    } else if (code != record::kValueInPieces) {
      batch.values.push_back(Value::without_bytes(static_cast<Value::State>(code)));
    } else {
      if (values_taken_ == waiting_values_.size() || !batch.header.has_pieces)
        throw damaged_batch("a value is missing");
      const LargeValue& large = batch.large_values.emplace_back(std::move(waiting_values_[values_taken_++]));
      if (large.filled != large.size) throw damaged_batch("a value's pieces do not add up");
      batch.values.push_back(
          large.memory ? Value{&large.memory[kValueHeadroom], large.size, Value::State::Present, true} : Value{});
    }
  }
}

// Format 1 has no control messages. It stores one as an insert into this table, of an interval and sequences' values.
void BatchDecoder::convert_old_heartbeat(Batch& batch) {
  static const std::vector<TableName> heartbeat{{"streams_catalog", "heartbeat"}};
  const Change& change = batch.changes.back();
  if (change.table->lineage != heartbeat || change.command != Command::Insert || change.table->columns.size() != 2)
    return;
  const std::span<const Value> row = std::span(batch.values).last(2);
  const bool has_sequences = row[1].state == Value::State::Present;
  add_message(batch, has_sequences ? ControlMessage::Kind::SequenceValues : ControlMessage::Kind::Heartbeat,
              row[has_sequences ? 1 : 0].bytes());
  batch.values.resize(batch.values.size() - row.size());
  batch.changes.pop_back();
  change_codes_.pop_back();
}

void BatchDecoder::link(Batch& batch) const {
  std::span<Value> values(batch.values);
  for (std::size_t i = 0; i < batch.changes.size(); ++i) {
    Change& change = batch.changes[i];
    const auto take_row = [&](std::uint8_t flag) {
      const auto row = values.first((change_codes_[i] & flag) != 0 ? change.table->columns.size() : 0);
      values = values.subspan(row.size());
      return row;
    };
    change.old_row = take_row(record::kHasOldRow);
    change.new_row = take_row(record::kHasNewRow);
  }
  std::span<Change> changes(batch.changes);
  std::span<const ControlMessage> messages(batch.messages);
  for (std::size_t i = batch.sections.size(); i-- > 0;) {
    batch.sections[i].changes = changes.subspan(section_starts_[i].change);
    batch.sections[i].messages = messages.subspan(section_starts_[i].message);
    changes = changes.first(section_starts_[i].change);
    messages = messages.first(section_starts_[i].message);
  }
}

}  // namespace streams::format
