#include "pg/server.h"

#include "pg/constraints.h"

#include "pg/compat.h"

namespace streams::pg {
namespace {

bool is_unvalidated(const ConstrCheck& check) { return !check.ccvalid; }

}  // namespace

bool has_unvalidated_constraint(Relation table) {
  TupleDesc shape = RelationGetDescr(table);
  if (shape->constr == nullptr) return false;
  for (int i = 0; i < shape->natts; ++i) {
    if (TupleDescAttr(shape, i)->attnotnull && !is_never_null(table, i)) return true;
  }
  return std::ranges::any_of(std::span(shape->constr->check, shape->constr->num_check), is_unvalidated);
}

TupleDesc without_unvalidated_constraints(Relation table) {
  TupleDesc shape = CreateTupleDescCopyConstr(RelationGetDescr(table));
  for (int i = 0; i < shape->natts; ++i) TupleDescAttr(shape, i)->attnotnull = is_never_null(table, i);
  TupleConstr& constraints = *shape->constr;
  const ConstrCheck* end = std::remove_if(constraints.check, constraints.check + constraints.num_check, is_unvalidated);
  constraints.num_check = static_cast<std::uint16_t>(end - constraints.check);
  return shape;
}

}  // namespace streams::pg
