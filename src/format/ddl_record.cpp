#include "format/ddl_record.h"

#include <algorithm>

#include "format/wire.h"

namespace streams::format {
namespace {

constexpr std::uint32_t kIsPartOfDrop = 1;
constexpr std::uint32_t kIsUsersText = 2;
constexpr std::uint32_t kIsBySuperuser = 4;
constexpr std::uint32_t kReplacesRows = 8;
// Release 1.0 wrote neither the times nor the last three lists.
constexpr std::uint32_t kIsSecondLayout = 16;
constexpr std::uint32_t kHasBound = 32;
constexpr std::uint32_t kPrecedesItsRule = 64;
constexpr std::uint32_t kHasAccess = 128;
constexpr std::uint32_t kIsOptional = 256;
constexpr std::uint32_t kHasWarned = 512;
constexpr std::uint32_t kHasRefusal = 1024;
constexpr std::uint32_t kIsFromHelper = 2048;

std::span<Value> checked_row(const Change& change) {
  if (change.new_row.size() != kDdlValues) throw damaged_batch("a DDL statement has the wrong number of values");
  return change.new_row;
}

}  // namespace

std::string DdlRecord::encode() const {
  std::string out;
  append_varint(out, (is_part_of_drop ? kIsPartOfDrop : 0) | (is_users_text ? kIsUsersText : 0) |
                         (is_by_superuser ? kIsBySuperuser : 0) | (replaced_rows ? kReplacesRows : 0) |
                         kIsSecondLayout | (partition_bound ? kHasBound : 0) |
                         (precedes_its_rule ? kPrecedesItsRule : 0) | (access ? kHasAccess : 0) |
                         (is_optional ? kIsOptional : 0) | (has_warned ? kHasWarned : 0) | (refusal ? kHasRefusal : 0) |
                         (is_from_helper ? kIsFromHelper : 0));
  if (replaced_rows) append_fixed(out, *replaced_rows);
  append_varint(out, settings.size());
  append_varint(out, backfills.size());
  append_varint(out, chosen_names.size());
  append_varint(out, local_conversions.size());
  append_varint(out, resent_columns.size());
  append_fixed(out, transaction_time);
  append_fixed(out, statement_time);
  DdlRecord(*this).for_each_string([&](const std::string& field) { append_counted(out, field); });
  return out;
}

DdlRecord DdlRecord::decode(std::string_view bytes) {
  WireReader in(bytes);
  DdlRecord record;
  const std::uint32_t flags = in.varint();
  record.is_part_of_drop = (flags & kIsPartOfDrop) != 0;
  record.is_users_text = (flags & kIsUsersText) != 0;
  record.is_by_superuser = (flags & kIsBySuperuser) != 0;
  if ((flags & kReplacesRows) != 0) record.replaced_rows = in.fixed<std::uint64_t>();
  record.precedes_its_rule = (flags & kPrecedesItsRule) != 0;
  record.is_optional = (flags & kIsOptional) != 0;
  record.has_warned = (flags & kHasWarned) != 0;
  record.is_from_helper = (flags & kIsFromHelper) != 0;
  if ((flags & kHasRefusal) != 0) record.refusal.emplace();
  if ((flags & kHasBound) != 0) record.partition_bound.emplace();
  if ((flags & kHasAccess) != 0) record.access.emplace();
  const auto read_length = [&](auto& list) {
    const std::uint32_t length = in.varint();
    if (length > bytes.size()) throw damaged_batch("a DDL statement has too many settings, columns or names");
    list.resize(length);
  };
  read_length(record.settings);
  read_length(record.backfills);
  if ((flags & kIsSecondLayout) != 0) {
    read_length(record.chosen_names);
    read_length(record.local_conversions);
    read_length(record.resent_columns);
    record.transaction_time = in.fixed<std::int64_t>();
    record.statement_time = in.fixed<std::int64_t>();
  }
  record.for_each_string([&](std::string& field) {
    field = in.counted();
    if (field.find('\0') != std::string::npos) throw damaged_batch("a DDL statement holds a zero byte");
  });
  if (!in.at_end()) throw damaged_batch("a DDL statement is too long");
  return record;
}

std::shared_ptr<const Table> describe_ddl(std::vector<TableName> names, std::vector<TableName> former_names,
                                          std::string encoding) {
  return Table::create({.lineage = std::move(names),
                        .encoding = std::move(encoding),
                        .columns = {{.name = "record", .type = {"pg_catalog", "bytea"}, .is_binary = true},
                                    {.name = "is_transformed", .type = {"pg_catalog", "bool"}}},
                        .former_names = std::move(former_names),
                        .is_ddl = true});
}

std::array<Value, kDdlValues> ddl_row(std::string_view encoded_record) {
  return {Value::present(encoded_record), Value::present("f")};
}

DdlRecord ddl_record_of(const Change& change) { return DdlRecord::decode(checked_row(change).front().bytes()); }

std::size_t count_through_ddl(std::span<const Change> changes) {
  const auto ddl = std::ranges::find(changes, Command::Ddl, &Change::command);
  return ddl == changes.end() ? 0 : ddl - changes.begin() + 1;
}

void mark_transformed(const Change& ddl) { checked_row(ddl).back() = Value::present("t"); }

bool is_marked_transformed(const Change& ddl) { return checked_row(ddl).back().bytes() == "t"; }

}  // namespace streams::format
