#pragma once

#include "format/lcr.h"
#include "ddl/places.h"

namespace streams::ddl {

// An object that a statement is about, with the names by which rules judge it.
struct Subject {
  bool is_table() const { return relation_kind == RELKIND_RELATION || relation_kind == RELKIND_PARTITIONED_TABLE; }

  // As Place has them.
  ObjectAddress address{};
  Oid table = InvalidOid;
  // Zero unless it is an existing relation.
  char relation_kind = '\0';
  format::TableName object;
  std::vector<format::TableName> names;
  std::vector<format::TableName> former_names;
  // It never travels: it is temporary, the system's, the cluster's, pg_repack's or ours.
  bool is_local = false;
};

Subject subject_at(const Place& place);
std::vector<Subject> subjects_of(Node* command, const char* text);
std::optional<Subject> subject_of_relation(Oid relation);

// The table, then its partitions or children at every depth.
std::vector<Oid> descendants_of(Oid table, LOCKMODE lock);

// What messages call it.
std::string label_of(const format::TableName& object);

}  // namespace streams::ddl
