// The names that dropped objects had, for the rows that still refer to them: see references.h.
#pragma once

#include "pg/server.h"

namespace streams::values {

struct ObjectName {
  bool operator==(const ObjectName& other) const { return std::memcmp(this, &other, sizeof other) == 0; }

  // Empty for a schema or a role.
  NameData schema{};
  NameData name{};
};

// The object access step that records them.
void note_dropped_object(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

// The rest are for use inside pg::call, and also work while changes are decoded.
ObjectName name_in(Relation catalog, HeapTuple row);
std::optional<ObjectName> name_of(Oid catalog, Oid object);
std::optional<ObjectName> name_of_dropped(Oid catalog, Oid object);

// Their OIDs, the last one to be dropped first.
List* dropped_objects_named(Oid catalog, const ObjectName& name);

}  // namespace streams::values
