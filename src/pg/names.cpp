#include "pg/server.h"

#include "pg/names.h"

#include "base/checksum.h"
#include "pg/datum.h"

namespace streams::pg {

format::TableName name_of_table(Oid table) {
  const char* schema = call([&] { return get_namespace_name(get_rel_namespace(table)); });
  const char* name = call([&] { return get_rel_name(table); });
  if (schema == nullptr || name == nullptr) throw Failure(sqlstate::kUndefinedTable, cat("no table has OID ", table));
  return {schema, name};
}

std::vector<format::TableName> lineage_of(Relation table, std::vector<Oid>& ids) {
  ids.assign(1, RelationGetRelid(table));
  const List* ancestors = table->rd_rel->relispartition ? call([&] { return get_partition_ancestors(ids[0]); }) : NIL;
  for (int i = 0; i < list_length(ancestors); ++i) ids.push_back(list_nth_oid(ancestors, i));
  std::vector<format::TableName> lineage;
  lineage.reserve(ids.size());
  for (const Oid id : ids) lineage.push_back(name_of_table(id));
  return lineage;
}

std::uint32_t bound_checksum_of(Relation table) {
  if (!table->rd_rel->relispartition) return 0;
  const Datum bound = call([&] {
    const Datum id = ObjectIdGetDatum(RelationGetRelid(table));
    HeapTuple entry = SearchSysCacheCopy1(RELOID, id);
    bool is_null = true;
    const Datum tree = entry != nullptr ? SysCacheGetAttr(RELOID, entry, Anum_pg_class_relpartbound, &is_null) : 0;
    return is_null ? CStringGetTextDatum("") : DirectFunctionCall2(pg_get_expr, tree, ObjectIdGetDatum(InvalidOid));
  });
  return crc32c(bytes_of(bound));
}

int encoding_of(const format::Table& table) {
  const int encoding = pg_char_to_encoding(table.encoding.c_str());
  if (!PG_VALID_BE_ENCODING(encoding)) throw damaged_batch("a table has an unknown encoding");
  return encoding;
}

std::string local_name(const std::string& name, int encoding) {
  if (std::ranges::none_of(name, [](char byte) { return IS_HIGHBIT_SET(byte); })) return name;
  const int here = GetDatabaseEncoding();
  const bool is_converted = encoding != here && encoding != PG_SQL_ASCII && here != PG_SQL_ASCII;
  const Oid conversion = is_converted ? call([&] { return FindDefaultConversionProc(encoding, here); }) : InvalidOid;
  std::string source = name;
  std::string converted(name.size() * MAX_CONVERSION_GROWTH + 1, '\0');
  const int length = static_cast<int>(name.size());
  if (!is_converted && pg_verify_mbstr(here, name.data(), length, true)) return name;
  if (OidIsValid(conversion) && call([&] {
                                  return pg_do_encoding_conversion_buf(
                                      conversion, encoding, here, reinterpret_cast<unsigned char*>(source.data()),
                                      length, reinterpret_cast<unsigned char*>(converted.data()),
                                      static_cast<int>(converted.size()), true);
                                }) == length) {
    converted.resize(std::strlen(converted.data()));
    return converted;
  }
  std::ranges::replace_if(
      source, [](char byte) { return IS_HIGHBIT_SET(byte); }, '?');
  return source;
}

std::vector<format::TableName> local_names(std::span<const format::TableName> names, int encoding) {
  std::vector<format::TableName> converted;
  converted.reserve(names.size());
  for (const auto& [schema, name] : names)
    converted.push_back({local_name(schema, encoding), local_name(name, encoding)});
  return converted;
}

std::vector<format::TableName> local_lineage(const format::Table& table) {
  return local_names(table.lineage, encoding_of(table));
}

}  // namespace streams::pg
