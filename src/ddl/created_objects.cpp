#include "pg/server.h"

#include "ddl/created_objects.h"

#include "pg/guard.h"

namespace streams::ddl {
namespace {

CreatedObjects* innermost_collector = nullptr;

// The hook runs before the command's own catalog rows are visible, so a routine that is found has been replaced.
bool is_new(Oid catalog, Oid object) {
  if (catalog == ProcedureRelationId) return !SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(object));
  return catalog == RelationRelationId || catalog == TypeRelationId || catalog == NamespaceRelationId;
}

}  // namespace

CreatedObjects::CreatedObjects() : outer_(std::exchange(innermost_collector, this)) {}

CreatedObjects::~CreatedObjects() { innermost_collector = outer_; }

void CreatedObjects::on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column,
                                      void* /*argument*/) {
  if (innermost_collector == nullptr || access != OAT_POST_CREATE || column != 0 || !is_new(catalog, object)) return;
  pg::entry([&] {
    for (CreatedObjects* collector = innermost_collector; collector != nullptr; collector = collector->outer_) {
      collector->catalogs.push_back(catalog);
      collector->objects.push_back(object);
    }
  });
}

}  // namespace streams::ddl
