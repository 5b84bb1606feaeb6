// The ways in which statements name an object. For use inside pg::call. Each returns null if there is no such object.
#pragma once

#include "ddl/places.h"

namespace streams::ddl {

Place* new_place(Oid schema, const char* name);
Place* local_place();
// Local unless the name is that of this database.
Place* database_place(const char* name);

Place* existing_relation(const RangeVar* name);
Place* existing_object(ObjectType type, void* name);
// Something that belongs to a table, such as an index or a trigger.
Place* part_of_table(const RangeVar* table, const char* name);

Place* new_relation(const RangeVar* name, bool if_not_exists);
Place* new_object(List* name);

}  // namespace streams::ddl
