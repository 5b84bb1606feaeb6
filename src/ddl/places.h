// Finding the objects that a statement names. Use all of this inside pg::call.
#pragma once

#include "pg/commands.h"

namespace streams::ddl {

// Where an object is, or will be.
struct Place {
  // Invalid for one that the statement makes.
  ObjectAddress address;
  Oid schema;
  const char* name;
  // The relation that it is or belongs to; for a new partition, its parent.
  Oid table;
  bool is_new_relation;
  // Temporary, or a matter of this cluster or site.
  bool is_local;
};

// Whether statements of this kind can travel. It looks at nothing but the node's type.
bool can_travel(const Node* command);

// A list of Place, without objects that do not exist. It keeps no lock on them.
List* places_of(Node* command, const char* text);

// A list of Place: the schema's tables, views and foreign tables.
List* tables_in_schema(Oid schema);

// These return null if there is no such object.
Place* place_of_relation(Oid relation);
Place* place_of_address(const ObjectAddress& address);

}  // namespace streams::ddl
