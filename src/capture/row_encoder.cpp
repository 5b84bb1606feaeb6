#include "pg/server.h"

#include "capture/row_encoder.h"

#include "capture/partition_key.h"
#include "pg/constraints.h"
#include "values/meaning.h"
#include "values/text.h"

namespace streams::capture {
namespace {

using format::Value;

format::TableName name_of_type(Oid type) {
  const auto* entry = pg::call([&] {
    HeapTuple tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
    if (tuple == nullptr) elog(ERROR, "cache lookup failed for type %u", type);
    return reinterpret_cast<Form_pg_type>(GETSTRUCT(tuple));
  });
  return {pg::call([&] { return get_namespace_name(entry->typnamespace); }), NameStr(entry->typname)};
}

TupleDesc copy_of_shape(Relation table, const pg::Arena& memory) {
  const pg::MemoryScope scope(memory);
  // The constraints hold the values of columns that were added after a row was written.
  return pg::call([&] { return CreateTupleDescCopyConstr(RelationGetDescr(table)); });
}

Value bytes_of(const varlena* value) { return Value::present({VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)}); }

}  // namespace

RowEncoder::RowEncoder(Relation table, format::TableDefinition& definition) : shape_(copy_of_shape(table, memory_)) {
  definition.logs_whole_rows = table->rd_rel->relreplident == REPLICA_IDENTITY_FULL;
  const Bitmapset* key =
      pg::call([&] { return definition.logs_whole_rows ? nullptr : RelationGetIdentityKeyBitmap(table); });
  for (int i = 0; i < shape_->natts; ++i) {
    const FormData_pg_attribute& attribute = *TupleDescAttr(shape_, i);
    const bool is_virtual = attribute.attgenerated != '\0' && attribute.attgenerated != ATTRIBUTE_GENERATED_STORED;
    if (attribute.attisdropped || is_virtual) continue;
    Column& column = columns_.emplace_back();
    column.attribute = i;
    column.length = attribute.attlen;
    column.is_key = definition.logs_whole_rows || bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, key);
    std::int32_t modifier = attribute.atttypmod;
    const Oid type = pg::call([&] {
      const Oid base = getBaseTypeAndTypmod(attribute.atttypid, &modifier);
      column.form = pg::wire_form_of(base);
      reads_catalog_ |= column.form == pg::WireForm::Text || type_is_range(base) || type_is_array(base);
      Oid function = InvalidOid;
      bool is_varlena = false;
      (column.form == pg::WireForm::Text ? getTypeOutputInfo : getTypeBinaryOutputInfo)(base, &function, &is_varlena);
      fmgr_info_cxt(function, &column.function, memory_.context());
      return base;
    });
    definition.columns.push_back({NameStr(attribute.attname), name_of_type(type), modifier,
                                  column.form != pg::WireForm::Text, column.is_key, attribute.attgenerated != '\0'});
    column.type = type;
    values::describe_meaning(type, definition.columns.back());
  }
  definition.has_unvalidated = pg::has_unvalidated_constraint(table);
  // A copy has only inserts, which need no key.
  if (HistoricSnapshotActive()) describe_partition_key(table, definition);
}

Value RowEncoder::encode_value(Column& column, Datum datum, std::uint64_t* scratch) {
  if (column.length == -1) {
    const auto* value = reinterpret_cast<const varlena*>(DatumGetPointer(datum));
    // Decoding reassembles the out-of-line values that were written. One still on disk was left alone.
    if (VARATT_IS_EXTERNAL_ONDISK(value)) return Value::without_bytes(Value::State::Unchanged);
    if (VARATT_IS_EXTERNAL_INDIRECT(value)) {
      // Detoasting would make a copy, and the value may be huge.
      varatt_indirect indirect{};
      std::memcpy(&indirect, VARDATA_EXTERNAL(value), sizeof indirect);
      datum = PointerGetDatum(indirect.pointer);
    }
  }
  switch (column.form) {
    case pg::WireForm::Number:
      *scratch = pg_hton64(datum);
      return Value::present({reinterpret_cast<char*>(scratch + 1) - column.length, static_cast<size_t>(column.length)});
    case pg::WireForm::String:
      return bytes_of(PG_DETOAST_DATUM_PACKED(datum));
    case pg::WireForm::Binary:
      return bytes_of(SendFunctionCall(&column.function, datum));
    case pg::WireForm::Text:
      break;
  }
  return Value::present(values::write_text(datum, column.type, &column.function));
}

std::span<Value> RowEncoder::encode(HeapTuple tuple, Columns which) {
  if (tuple == nullptr) return {};
  const std::size_t count = columns_.size();
  const auto attributes = static_cast<std::size_t>(shape_->natts);
  auto* values =
      static_cast<Value*>(palloc(count * (sizeof(Value) + sizeof(std::uint64_t)) + attributes * (sizeof(Datum) + 1)));
  auto* scratch = reinterpret_cast<std::uint64_t*>(values + count);
  auto* datums = reinterpret_cast<Datum*>(scratch + count);
  auto* nulls = reinterpret_cast<bool*>(datums + attributes);
  heap_deform_tuple(tuple, shape_, datums, nulls);
  for (std::size_t i = 0; i < count; ++i) {
    Column& column = columns_[i];
    if (which == Columns::Key && !column.is_key) {
      values[i] = {};
    } else if (nulls[column.attribute]) {
      values[i] = Value::without_bytes(Value::State::Null);
    } else {
      values[i] = encode_value(column, datums[column.attribute], &scratch[i]);
    }
  }
  return {values, count};
}

}  // namespace streams::capture
