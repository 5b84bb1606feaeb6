#include "pg/server.h"

#include "pg/catalog_access.h"

namespace streams::pg {

Relation open_own_table(const char* name, LOCKMODE lock) {
  const Oid id = get_relname_relid(name, get_namespace_oid("streams_catalog", true));
  Relation table = OidIsValid(id) ? try_table_open(id, lock) : nullptr;
  // The extension may have been dropped, and the name taken by somebody else.
  if (table == nullptr || superuser_arg(table->rd_rel->relowner)) return table;
  table_close(table, lock);
  return nullptr;
}

bool has_own_table(const char* name) {
  return call([&] {
    Relation table = open_own_table(name, AccessShareLock);
    if (table != nullptr) table_close(table, AccessShareLock);
    return table != nullptr;
  });
}

}  // namespace streams::pg
