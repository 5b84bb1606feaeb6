#pragma once

#include "pg/guard.h"

namespace streams::pg {

// Passes on each row of a system catalog that has the OID in a column, which must be the index's first.
template <typename OnRow>
void for_each_catalog_row(Oid catalog_id, Oid index, AttrNumber column, Oid value, OnRow&& on_row) {
  Relation catalog = call([&] { return table_open(catalog_id, AccessShareLock); });
  SysScanDesc scan = call([&] {
    ScanKeyData key;
    ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
    return systable_beginscan(catalog, index, true, nullptr, 1, &key);
  });
  while (HeapTuple row = call([&] { return systable_getnext(scan); })) on_row(row, RelationGetDescr(catalog));
  call([&] {
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
  });
}

}  // namespace streams::pg
