#include "pg/server.h"

#include "pg/function.h"

namespace streams::messages {

// read_sequence(sequence, may_wait): its (last_value, is_called), or NULL if it is gone, or locked and the caller may
// not wait. Unlike a query it keeps no lock, so any number of sequences can be read in one transaction.
STREAMS_FUNCTION(read_sequence) {
  const Oid id = PG_GETARG_OID(0);
  std::int64_t last_value = 0;
  bool is_called = false;
  const bool is_read = pg::call([&] {
    if (PG_GETARG_BOOL(1)) {
      LockRelationOid(id, AccessShareLock);
    } else if (!ConditionalLockRelationOid(id, AccessShareLock)) {
      return false;
    }
    bool has_row = false;
    if (get_rel_relkind(id) == RELKIND_SEQUENCE) {
      Relation sequence = table_open(id, NoLock);
      TableScanDesc scan = table_beginscan(sequence, GetActiveSnapshot(), 0, nullptr);
      if (HeapTuple row = heap_getnext(scan, ForwardScanDirection)) {
        bool is_null = false;
        last_value = DatumGetInt64(heap_getattr(row, 1, RelationGetDescr(sequence), &is_null));
        is_called = DatumGetBool(heap_getattr(row, 3, RelationGetDescr(sequence), &is_null));
        has_row = true;
      }
      table_endscan(scan);
      table_close(sequence, NoLock);
    }
    UnlockRelationOid(id, AccessShareLock);
    return has_row;
  });
  if (!is_read) PG_RETURN_NULL();
  return pg::record_result(fcinfo, {last_value, is_called});
}

}  // namespace streams::messages
