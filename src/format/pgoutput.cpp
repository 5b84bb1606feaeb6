#include "format/pgoutput.h"

#include "base/failure.h"
#include "base/text.h"

namespace streams::format::pgoutput {
namespace {

// NAMEDATALEN is 64 unless a server was built otherwise.
constexpr std::size_t kMaxNameBytes = 1024;

Failure violation(std::string_view cause) {
  return {sqlstate::kProtocolViolation, cat("the source has sent a message that is not valid: ", cause)};
}

class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) throw violation("a field runs past its end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename Number>
  Number number() {
    std::uint64_t bits = 0;
    for (const char byte : bytes(sizeof(Number))) bits = bits << 8U | static_cast<std::uint8_t>(byte);
    return static_cast<Number>(bits);
  }

  char letter() { return bytes(1).front(); }

  std::string name() {
    const std::size_t length = rest_.substr(0, kMaxNameBytes).find('\0');
    if (length == std::string_view::npos) throw violation("a name has no end");
    return std::string(bytes(length + 1).substr(0, length));
  }

  TableName qualified_name() {
    TableName found{name(), name()};
    if (found.schema.empty()) found.schema = "pg_catalog";
    return found;
  }

  std::size_t column_count() {
    const std::size_t count = number<std::uint16_t>();
    if (count > kMaxColumns) throw violation("a table has too many columns");
    return count;
  }

 private:
  std::string_view rest_;
};

Scn scn_of_commit(Fields& in) { return Scn{in.number<std::uint64_t>() + 1}; }

Relation read_relation(Fields& in) {
  Relation relation{in.number<std::uint32_t>(), in.qualified_name(), in.letter() == 'f', {}};
  relation.columns.resize(in.column_count());
  for (Relation::Column& column : relation.columns) {
    column.is_key = (in.number<std::uint8_t>() & 1U) != 0;
    column.name = in.name();
    column.type_id = in.number<std::uint32_t>();
    column.type_modifier = in.number<std::int32_t>();
  }
  return relation;
}

std::span<Value> read_values(Fields& in, std::vector<Value>& row) {
  row.resize(in.column_count());
  for (Value& value : row) {
    const char kind = in.letter();
    if (kind == 't' || kind == 'b') {
      value = Value::present(in.bytes(in.number<std::uint32_t>()));
    } else if (kind == 'n' || kind == 'u') {
      value = Value::without_bytes(kind == 'n' ? Value::State::Null : Value::State::Unchanged);
    } else {
      throw violation("a value is of an unknown kind");
    }
  }
  return row;
}

Row read_row(Fields& in, Command command, std::vector<Value>& old_row, std::vector<Value>& new_row) {
  Row row{command, in.number<std::uint32_t>()};
  char part = in.letter();
  if (command != Command::Insert && (part == 'K' || part == 'O')) {
    row.old_row = read_values(in, old_row);
    if (command == Command::Delete) return row;
    part = in.letter();
  }
  if (part != 'N' || command == Command::Delete) throw violation("a change lacks its row");
  row.new_row = read_values(in, new_row);
  return row;
}

Truncate read_truncate(Fields& in) {
  const auto count = in.number<std::uint32_t>();
  Truncate truncate{{}, (in.number<std::uint8_t>() & 2U) != 0};
  while (truncate.relation_ids.size() < count) truncate.relation_ids.push_back(in.number<std::uint32_t>());
  return truncate;
}

StreamCommit read_stream_commit(Fields& in) {
  const auto xid = in.number<std::uint32_t>();
  in.bytes(1);
  const Scn scn = scn_of_commit(in);
  in.bytes(8);
  return {{xid, scn, in.number<std::int64_t>()}};
}

void append_number(std::string& out, std::uint64_t number) {
  for (int shift = 56; shift >= 0; shift -= 8) out += static_cast<char>(number >> static_cast<unsigned>(shift));
}

}  // namespace

Frame read_frame(std::string_view bytes) {
  Fields in(bytes);
  const char kind = in.letter();
  if (kind != 'w' && kind != 'k') throw violation("it is neither data nor a keepalive");
  const Scn position{in.number<std::uint64_t>()};
  in.bytes(kind == 'w' ? 16 : 8);
  if (kind == 'k') return {position, {}, in.letter() != '\0'};
  if (in.rest().empty()) throw violation("it is empty");
  return {position, in.rest()};
}

std::string status_update(Scn received, Scn flushed, std::int64_t time, bool wants_reply) {
  std::string out = "r";
  for (const Scn scn : {received, flushed, flushed}) append_number(out, raw(scn));
  append_number(out, time);
  return out + (wants_reply ? '\1' : '\0');
}

void Reader::move(Place from, Place to) {
  if (place_ != from) throw violation("it is out of order");
  place_ = to;
}

Message Reader::read(std::string_view bytes) {
  Fields in(bytes);
  const char kind = in.letter();
  if (std::string_view("IUDTRY").find(kind) != std::string_view::npos) {
    if (place_ == Place::Between) throw violation("it is outside a transaction");
    if (place_ == Place::InBlock) subtransaction_ = in.number<std::uint32_t>();
  }
  switch (kind) {
    case 'I':
      return read_row(in, Command::Insert, old_row_, new_row_);
    case 'U':
      return read_row(in, Command::Update, old_row_, new_row_);
    case 'D':
      return read_row(in, Command::Delete, old_row_, new_row_);
    case 'T':
      return read_truncate(in);
    case 'R':
      return read_relation(in);
    case 'Y':
      return Type{in.number<std::uint32_t>(), in.qualified_name()};
    case 'O':
      return Origin{};
    case 'B': {
      move(Place::Between, Place::InTransaction);
      const Scn scn = scn_of_commit(in);
      const auto time = in.number<std::int64_t>();
      return Begin{{in.number<std::uint32_t>(), scn, time}};
    }
    case 'C':
      move(Place::InTransaction, Place::Between);
      return Commit{};
    case 'S':
      move(Place::Between, Place::InBlock);
      return StreamStart{in.number<std::uint32_t>()};
    case 'E':
      move(Place::InBlock, Place::Between);
      return StreamStop{};
    case 'c':
      move(Place::Between, Place::Between);
      return read_stream_commit(in);
    case 'A':
      move(Place::Between, Place::Between);
      return StreamAbort{in.number<std::uint32_t>(), in.number<std::uint32_t>()};
    default:
      throw violation("it is of an unknown kind");
  }
}

bool read_copied_row(std::string_view bytes, std::size_t column_count, std::vector<Value>& row) {
  Fields in(bytes);
  // The first message begins with the signature, flags and an extension. No row has 0x5047 columns.
  if (bytes.starts_with("PGCOPY")) {
    in.bytes(15);
    in.bytes(in.number<std::uint32_t>());
  }
  const auto count = in.number<std::int16_t>();
  if (count == -1) return false;
  if (static_cast<std::size_t>(count) != column_count) throw violation("a copied row has the wrong number of columns");
  row.resize(column_count);
  for (Value& value : row) {
    const auto length = in.number<std::int32_t>();
    value = length == -1 ? Value::without_bytes(Value::State::Null)
                         : Value::present(in.bytes(static_cast<std::uint32_t>(length)));
  }
  return true;
}

}  // namespace streams::format::pgoutput
