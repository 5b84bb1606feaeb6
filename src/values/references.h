// Values of regclass and the other reg* types. Their OIDs mean nothing elsewhere, so they travel as names.
//
// An overloaded regproc or regoper travels with its argument types. A value whose object is gone travels as its OID and
// a word, and with the name that the object had if streams_catalog.dropped_object knows it:
//
//   16390 dropped 0 public.a     the last object of that name to be dropped; 1 is the one before
//   16390 replaced 0 public.a    the same, and another object has the name now
//   16390 unknown
//
// The destination keeps the same record of its own drops, and so finds the OID that its rows hold for that object.
#pragma once

#include "pg/server.h"

namespace streams::values {

struct ReferenceType {
  Oid type;
  PGFunction input;
  PGFunction output;
  Oid catalog;
  // The catalog's index that begins with the object's name.
  Oid name_index;
  // The type that also names the arguments, if there is one.
  Oid fuller_type = InvalidOid;
};

std::span<const ReferenceType> reference_types();
bool is_reference(Oid type);

// For use inside pg::call.
char* write_reference(Oid object, Oid type);
Oid read_reference(char* text, Oid type);

}  // namespace streams::values
