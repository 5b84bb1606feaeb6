// The part of the miner that reads the journals of DDL: see ddl/journal.h.
#include "pg/server.h"

#include "capture/decoding/miner.h"
#include "capture/truncated_rows.h"
#include "ddl/journal.h"
#include "pg/compat.h"
#include "pg/query.h"

namespace streams::capture {
namespace {

using format::Command;
using format::Value;

template <typename Column>
Column column_of(Relation journal, ReorderBufferChange& change, int number) {
  Column value{};
  pg::read_column(pg::new_tuple_of(&change), RelationGetDescr(journal), number, value);
  return value;
}

Datum datum_of(Relation journal, ReorderBufferChange& change, int number) {
  bool is_null = false;
  return pg::call([&] { return heap_getattr(pg::new_tuple_of(&change), number, RelationGetDescr(journal), &is_null); });
}

HeapTupleData tuple_of(Datum image) {
  HeapTupleData tuple{};
  tuple.t_data = pg::call([&] { return DatumGetHeapTupleHeaderCopy(image); });
  tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
  return tuple;
}

std::set<std::string_view> names_of(Relation table, std::string_view numbers) {
  std::set<std::string_view> names;
  for (std::size_t offset = 0; offset < numbers.size(); offset += sizeof(AttrNumber)) {
    AttrNumber number = 0;
    std::memcpy(&number, &numbers[offset], sizeof number);
    names.insert(NameStr(TupleDescAttr(RelationGetDescr(table), number - 1)->attname));
  }
  return names;
}

// The destination has its own values in the changed columns, so the old row must not name any.
void fill_rows(format::Change& lcr, RowEncoder& encoder, HeapTupleData row, const std::set<std::string_view>& changed) {
  const bool is_whole = lcr.table->logs_whole_rows;
  const bool is_update = lcr.command == Command::Update;
  pg::call([&] {
    if (lcr.command == Command::Delete || (is_update && is_whole)) {
      lcr.old_row = encoder.encode(&row, RowEncoder::Columns::Key);
    }
    if (lcr.command != Command::Delete) lcr.new_row = encoder.encode(&row, RowEncoder::Columns::All);
  });
  for (std::size_t i = 0; i < lcr.table->columns.size(); ++i) {
    const format::Column& column = lcr.table->columns[i];
    const bool is_changed = changed.contains(column.name);
    if ((is_changed || (column.is_generated && is_whole && !changed.empty())) && !lcr.old_row.empty())
      lcr.old_row[i] = {};
    if (is_update && !is_changed && !column.is_key) lcr.new_row[i] = Value::without_bytes(Value::State::Unchanged);
  }
}

}  // namespace

void Miner::mine_statement(Relation journal, ReorderBufferChange& change) {
  const auto description = format::Table::decode(pg::bytes_of(datum_of(journal, change, 1)));
  auto row = format::ddl_row(pg::bytes_of(datum_of(journal, change, 2)));
  format::Change lcr{.command = Command::Ddl,
                     .table = description.get(),
                     .scn = Scn{change.lsn},
                     .tag = tag_of(change),
                     .new_row = row};
  for (const format::Change* result : judge(tables_.rules_for(*description), change, lcr)) emit(change, *result);
}

void Miner::mine_resent_row(Relation journal, ReorderBufferChange& change) {
  const auto id = column_of<Oid>(journal, change, 1);
  Relation table = pg::call([&] { return RelationIdGetRelation(id); });
  if (table == nullptr) throw Failure(sqlstate::kInternal, cat("a row was sent again for unknown table ", id));
  SourceTable& source = tables_.find(table);
  if (takes(source, change)) {
    format::Change lcr{.command = static_cast<Command>(column_of<std::int32_t>(journal, change, 2)),
                       .table = source.description.get(),
                       .scn = Scn{change.lsn},
                       .tag = tag_of(change)};
    std::shared_ptr<const format::Table> truncated;
    if (format::is_truncate(lcr.command)) {
      truncated = describe_truncate(table, *source.description, Emptying::Reload);
      lcr.table = truncated.get();
    } else {
      fill_rows(lcr, *source.encoder, tuple_of(datum_of(journal, change, 4)),
                names_of(table, pg::bytes_of(datum_of(journal, change, 3))));
    }
    for (const format::Change* result : judge(source.rules, change, lcr)) emit(change, *result);
  }
  pg::call([&] { RelationClose(table); });
}

}  // namespace streams::capture
