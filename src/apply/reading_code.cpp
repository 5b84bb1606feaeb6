#include "pg/server.h"

#include "apply/reading_code.h"

#include "pg/compat.h"

namespace streams::apply {
namespace {

bool calls_reader(Node* node, void* context) {
  const auto is_reader = [](Oid function, void*) {
    return function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE;
  };
  return node != nullptr &&
         (check_functions_in_node(node, is_reader, nullptr) || pg::walk_expression(node, calls_reader, context));
}

bool domain_reads_rows(Oid domain) {
  // The current memory context keeps a pointer to it.
  auto* reference = static_cast<DomainConstraintRef*>(palloc0(sizeof(DomainConstraintRef)));
  InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
  for (int i = 0; i < list_length(reference->constraints); ++i) {
    const auto* constraint = static_cast<const DomainConstraintState*>(list_nth(reference->constraints, i));
    if (may_read_rows(reinterpret_cast<Node*>(constraint->check_expr))) return true;
  }
  return false;
}

bool any_column_reads_rows(TupleDesc shape);

bool type_reads_rows(Oid type) {
  if (type < FirstNormalObjectId) return false;
  switch (get_typtype(type)) {
    case TYPTYPE_DOMAIN:
      return domain_reads_rows(type) || type_reads_rows(getBaseType(type));
    case TYPTYPE_COMPOSITE:
      return any_column_reads_rows(lookup_rowtype_tupdesc_copy(type, -1));
    case TYPTYPE_RANGE:
      return type_reads_rows(get_range_subtype(type));
    case TYPTYPE_MULTIRANGE:
      return type_reads_rows(get_multirange_range(type));
    default:
      return type_reads_rows(get_element_type(type));
  }
}

bool any_column_reads_rows(TupleDesc shape) {
  for (int i = 0; i < shape->natts; ++i) {
    if (type_reads_rows(TupleDescAttr(shape, i)->atttypid)) return true;
  }
  return false;
}

}  // namespace

bool may_read_rows(Node* expression) { return calls_reader(expression, nullptr); }

bool has_check_that_reads_rows(Relation table) {
  const TupleConstr* constraints = RelationGetDescr(table)->constr;
  return constraints != nullptr && pg::call([&] {
           return std::any_of(constraints->check, constraints->check + constraints->num_check, [](const auto& check) {
             return may_read_rows(static_cast<Node*>(stringToNode(check.ccbin)));
           });
         });
}

bool has_domain_that_reads_rows(Relation table) {
  return pg::call([&] { return any_column_reads_rows(RelationGetDescr(table)); });
}

}  // namespace streams::apply
