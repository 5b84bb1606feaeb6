#include "pg/server.h"

#include "ddl/journal.h"

#include "ddl/queries.h"
#include "pg/memory.h"
#include "tag/session_tag.h"
#include "pg/catalog_access.h"

namespace streams::ddl {
namespace {

class Journal {
 public:
  explicit Journal(const char* name) : table_(pg::call([&] { return pg::open_own_table(name, RowExclusiveLock); })) {
    if (table_ == nullptr) throw Failure(sqlstate::kUndefinedTable, cat("streams_catalog.", name, " does not exist"));
    tag::before_write();
  }

  void add(std::initializer_list<pg::Argument> columns) {
    std::array<Datum, kMaxColumns> values{};
    std::array<bool, kMaxColumns> nulls{};
    std::ranges::transform(columns, values.begin(), &pg::Argument::value);
    written_.push_back(pg::call([&] {
      HeapTuple row = heap_form_tuple(RelationGetDescr(table_), values.data(), nulls.data());
      simple_heap_insert(table_, row);
      return row->t_self;
    }));
    if (written_.size() == kRowsPerCommand) erase();
  }

  void close() {
    erase();
    pg::call([&] { table_close(table_, NoLock); });
  }

 private:
  static constexpr std::size_t kMaxColumns = 4;
  static constexpr std::size_t kRowsPerCommand = 10000;

  void erase() {
    pg::call([&] {
      CommandCounterIncrement();
      for (ItemPointerData& row : written_) simple_heap_delete(table_, &row);
    });
    written_.clear();
  }

  Relation table_;
  std::vector<ItemPointerData> written_;
};

// The row as one value, with NULL for all that is not needed.
Datum image_of(TupleTableSlot* row, std::span<const char> is_needed) {
  slot_getallattrs(row);
  auto* nulls = static_cast<bool*>(palloc(is_needed.size() + 1));
  for (std::size_t i = 0; i < is_needed.size(); ++i) nulls[i] = row->tts_isnull[i] || is_needed[i] == 0;
  TupleDesc shape = row->tts_tupleDescriptor;
  return heap_copy_tuple_as_datum(heap_form_tuple(shape, row->tts_values, nulls), shape);
}

std::vector<char> needed_columns(Relation table, format::Command command, const std::set<AttrNumber>& columns) {
  const bool needs_all = command == format::Command::Insert || table->rd_rel->relreplident == REPLICA_IDENTITY_FULL;
  const Bitmapset* key = pg::call([&] { return RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_IDENTITY_KEY); });
  std::vector<char> is_needed;
  for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(table); ++number) {
    const bool is_key = bms_is_member(number - FirstLowInvalidHeapAttributeNumber, key);
    const bool is_dropped = TupleDescAttr(RelationGetDescr(table), number - 1)->attisdropped;
    is_needed.push_back(static_cast<char>(!is_dropped && (needs_all || is_key || columns.contains(number))));
  }
  return is_needed;
}

}  // namespace

void log_statement(const Subject& subject, const format::DdlRecord& record) {
  const auto description = format::describe_ddl(subject.names, subject.former_names, GetDatabaseEncodingName());
  Journal journal(kStatementJournal);
  journal.add({pg::Bytes{description->encoded()}, pg::Bytes{record.encode()}});
  journal.close();
}

void log_rows(Relation table, format::Command command, const std::set<AttrNumber>& columns) {
  const std::vector<AttrNumber> numbers(columns.begin(), columns.end());
  const pg::Argument changed(
      pg::Bytes{{reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(AttrNumber)}});
  Journal journal(kRowJournal);
  const auto add = [&](const pg::Argument& image) {
    journal.add({RelationGetRelid(table), static_cast<std::int32_t>(command), changed, image});
  };
  if (format::is_truncate(command)) {
    add(pg::Bytes{""});
    return journal.close();
  }

  const std::vector<char> is_needed = needed_columns(table, command, columns);
  Snapshot snapshot = pg::call([] { return RegisterSnapshot(GetLatestSnapshot()); });
  TableScanDesc scan = pg::call([&] { return table_beginscan(table, snapshot, 0, nullptr); });
  TupleTableSlot* row = pg::call([&] { return table_slot_create(table, nullptr); });
  const pg::Arena row_memory;
  pg::Argument image(pg::Bytes{""});
  while (pg::call([&] { return table_scan_getnextslot(scan, ForwardScanDirection, row); })) {
    pg::check_interrupts();
    const pg::MemoryScope scope(row_memory);
    image.value = pg::call([&] { return image_of(row, is_needed); });
    add(image);
    row_memory.reset();
  }
  pg::call([&] {
    ExecDropSingleTupleTableSlot(row);
    table_endscan(scan);
    UnregisterSnapshot(snapshot);
  });
  journal.close();
}

}  // namespace streams::ddl
