#include "pg/server.h"

#include "capture/downstream/source_types.h"

#include "capture/downstream/queries.h"
#include "values/contents.h"
#include "pg/types.h"

namespace streams::capture::downstream {

SourceMeaning::SourceMeaning(link::CopyConnection& connection)
    : has_finite_intervals_(connection.major_version() < 17),
      money_digits_(static_cast<std::int8_t>(std::clamp(
          std::atoi(link::first_value(connection.run(queries::kMoneyDigits)).value_or("").c_str()), 0, 10))) {}

// One of the users' types may hold anything.
void SourceMeaning::describe(format::Column& column) const {
  const Oid type = built_in_type(column.type);
  const unsigned contents =
      OidIsValid(type) ? pg::call([&] { return values::contents_of(type); }) : unsigned{values::kComposite};
  column.has_finite_intervals = has_finite_intervals_ && (contents & (values::kInterval | values::kComposite)) != 0;
  if ((contents & (values::kMoney | values::kComposite)) != 0) column.money_digits = money_digits_;
}

Oid built_in_type(const format::TableName& name) {
  if (name.schema != "pg_catalog") return InvalidOid;
  return pg::call([&] {
    return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name.name.c_str()),
                           ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
  });
}

bool has_binary_form(const format::TableName& type) {
  const Oid id = built_in_type(type);
  return OidIsValid(id) && pg::call([&] { return pg::wire_form_of(id); }) != pg::WireForm::Text;
}

format::TableName name_of_built_in_type(Oid type) {
  const HeapTupleData* tuple = pg::call([&] { return SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type)); });
  return {"pg_catalog", tuple != nullptr ? NameStr(reinterpret_cast<Form_pg_type>(GETSTRUCT(tuple))->typname) : "text"};
}

}  // namespace streams::capture::downstream
