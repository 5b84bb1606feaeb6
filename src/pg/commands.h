// The server's headers that only the code for DDL needs.
#pragma once

#include "pg/guard.h"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_statistic_ext.h"
#include "commands/prepare.h"
#include "parser/analyze.h"
#include "parser/parse_expr.h"
#include "parser/parser.h"
#include "utils/ruleutils.h"
}

namespace streams::pg {

template <typename Struct>
Struct* as(void* node) {
  return static_cast<Struct*>(node);
}

template <typename Struct>
Struct* copy_of(const Struct* node) {
  return static_cast<Struct*>(copyObjectImpl(node));
}

// A list of pointers, for a range-based loop. It has no destructor, so pg::call may hold one.
template <typename Struct>
std::span<Struct*> items(const List* list) {
  static_assert(sizeof(ListCell) == sizeof(void*));
  return {list == NIL ? nullptr : reinterpret_cast<Struct**>(list->elements), static_cast<size_t>(list_length(list))};
}

inline std::string quoted(const std::string& name) {
  return call([&] { return quote_identifier(name.c_str()); });
}

inline std::vector<Oid> oids_in(const List* list) {
  std::vector<Oid> ids(list_length(list));
  for (int i = 0; i < list_length(list); ++i) ids[i] = list_nth_oid(list, i);
  return ids;
}

}  // namespace streams::pg
