// Logical change records (LCRs), as every stage sees them.
//
// A change must mean the same on a server of another version, encoding and layout, and years later in an error queue.
// So it names tables, columns and types instead of using OIDs, and its description travels in the same batch.
//
// A Change owns nothing: it points into a batch, a tuple or a rule's memory. A Table never changes once it is made, so
// caches can use its id. batch_format.h has the encoding.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/scn.h"

namespace streams::format {

struct TableName {
  std::string schema;
  std::string name;

  auto operator<=>(const TableName&) const = default;
};

void append_text(std::string& out, const TableName& table);

constexpr std::size_t kMaxColumns = 1600;

struct Column {
  std::string name;
  // A domain's base type. A binary value always has a built-in one.
  TableName type;
  std::int32_t type_modifier = -1;
  bool is_binary = false;
  // Part of the replica identity; under FULL, every column is.
  bool is_key = false;
  bool is_generated = false;
  // Whether the source has no infinite intervals, so that the bits that mean one since PostgreSQL 17 are a finite
  // value.
  bool has_finite_intervals = false;
  // The fraction digits of the source's lc_monetary (0 to 10), if the column may hold money; else, or if unknown, -1.
  std::int8_t money_digits = -1;

  bool operator==(const Column&) const = default;
};

// A SQL condition on a row, in which $1, $2 and so on stand for the columns.
struct RowCondition {
  std::string text;
  std::vector<std::string> columns;

  auto operator<=>(const RowCondition&) const = default;
};

// Which rows a TRUNCATE takes out of the stream. A destination may hold others in the same table.
struct TruncatedRows {
  // The partition constraint of each table of the lineage, within the next. Empty if they are not known.
  std::vector<RowCondition> bounds{};
  // Of the subset rules that it has passed. A row meets them all.
  std::vector<RowCondition> subsets{};
  // For a partitioned table, the number of its partitions, and one more if some rows would fit none. It stands for
  // all rows only if that many partitions arrive with it. Otherwise each partition stands for its own.
  std::uint32_t parts = 0;
  // A transformation may have dropped or changed the values that the conditions test.
  bool has_other_values = false;
  // Some rows that meet the conditions may never have passed the rules.
  bool has_unknown_rows = false;
  // The source did not truncate: it is about to send every row again.
  bool is_reload = false;
  // The reload is resync_table's.
  bool is_for_copy = false;

  template <typename Visit>
  void for_each_condition(Visit&& visit) {
    for (RowCondition& condition : bounds) visit(condition);
    for (RowCondition& condition : subsets) visit(condition);
  }

  bool operator==(const TruncatedRows&) const = default;
};

struct TableDefinition {
  // The table, then each table that it is a partition of, upwards.
  std::vector<TableName> lineage;
  // A checksum of the partition's bound. It is all that a TRUNCATE of format 1 says of its rows.
  std::uint32_t bound_checksum = 0;
  // Of names and values.
  std::string encoding;
  // Whether old rows are logged whole. Their keys then need not be unique.
  bool logs_whole_rows = false;
  // The capture's rules have chosen the table since here.
  Scn captured_from = kNoScn;
  std::vector<Column> columns;
  // Names that the lineage had before a replicated rename. Rules match them too.
  std::vector<TableName> former_names{};
  // Whether this describes the object of a DDL statement: see format/ddl_record.h.
  bool is_ddl = false;
  // Whether the table has a constraint that is NOT VALID, so that rows which break it may be sent again.
  bool has_unvalidated = false;
  // In the description that a TRUNCATE uses. That of rows has `bounds` if other partitions may have the same keys.
  TruncatedRows truncated{};
  // For Command::TableEvent: what DDL did to the table's rows, as JSON.
  std::string event{};

  bool operator==(const TableDefinition&) const = default;
};

// A table's description, immutable and ready to travel.
class Table : public TableDefinition, public std::enable_shared_from_this<Table> {
 public:
  static std::shared_ptr<const Table> create(TableDefinition definition);
  static std::shared_ptr<const Table> decode(std::string_view bytes);

  // Unique in this process, so caches can go by it.
  std::uint32_t id() const { return id_; }
  const std::string& encoded() const { return encoded_; }

 private:
  explicit Table(TableDefinition definition);

  std::uint32_t id_;
  std::string encoded_;
};

// The table as a TRUNCATE of these rows describes it. Conditions that are too long for a batch are left out.
std::shared_ptr<const Table> describe_truncate(TableDefinition table, TruncatedRows rows);

struct Value {
  enum class State : std::uint8_t { NotSent, Null, Unchanged, Present };

  static Value present(std::string_view bytes) {
    return {bytes.data(), static_cast<std::uint32_t>(bytes.size()), State::Present};
  }
  static Value without_bytes(State state) { return {nullptr, 0, state}; }

  std::string_view bytes() const { return {data, size}; }
  bool is_known() const { return state == State::Present || state == State::Null; }
  bool operator==(const Value& other) const { return state == other.state && bytes() == other.bytes(); }

  const char* data = nullptr;
  std::uint32_t size = 0;
  State state = State::NotSent;
  // A value that came in pieces has kValueHeadroom writable bytes before it, and a zero byte after it.
  bool has_headroom = false;
};

inline constexpr std::size_t kValueHeadroom = 4;

enum class Command : std::uint8_t {
  Insert = 1,
  Update,
  Delete,
  Truncate,
  TruncateRestartingIdentity,
  // The transaction changed the table, but had begun before the capture's rules chose it.
  Missed,
  Ddl,
  // DDL has changed the table's rows with no row change in WAL: see ddl/table_events/table_watch.h.
  TableEvent,
};

std::string_view command_name(Command command);

constexpr bool is_truncate(Command command) {
  return command == Command::Truncate || command == Command::TruncateRestartingIdentity;
}

// One LCR. It borrows everything. A row has a value for each of the table's columns, or is empty.
struct Change {
  // The value that finds the row. An update that kept its key has no old row.
  const Value& key_value(std::size_t column) const { return old_row.empty() ? new_row[column] : old_row[column]; }
  bool has_both_rows() const { return !old_row.empty() && !new_row.empty(); }

  Command command = Command::Insert;
  const Table* table = nullptr;
  Scn scn = kNoScn;
  std::string_view tag{};
  std::span<Value> old_row{};
  std::span<Value> new_row{};
};

// What a source sends beside its changes. It has its place in the stream, but no table, and no rule judges it.
struct ControlMessage {
  enum class Kind : std::uint8_t {
    // The payload is the milliseconds until the next one, as text.
    Heartbeat = 1,
    // The payload is JSON: see messages/sequences.sql.
    SequenceValues,
    // The payload is JSON: see stamps/purge.sql.
    WriterReport,
    // The payload is an SCN in decimal, a space and a global name: see apply/member/member_lane.h.
    AppliedPosition,
  };

  Kind kind = Kind::Heartbeat;
  std::string_view payload;
};

inline constexpr std::size_t kMaxControlMessageBytes = std::size_t{256} * 1024;

struct Transaction {
  std::uint32_t xid = 0;
  Scn commit_scn = kNoScn;
  // Microseconds since the year 2000, as in timestamptz.
  std::int64_t commit_time = 0;

  bool operator==(const Transaction&) const = default;
};

}  // namespace streams::format
