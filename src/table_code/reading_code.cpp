#include "pg/server.h"

#include "table_code/reading_code.h"

#include "pg/commands.h"

#include "pg/compat.h"

namespace streams::table_code {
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

List* add_domains(List* domains, TupleDesc shape);

List* add_domains(List* domains, Oid type) {
  if (type < FirstNormalObjectId) return domains;
  switch (get_typtype(type)) {
    case TYPTYPE_DOMAIN: {
      HeapTuple row = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(type));
      return add_domains(lappend_oid(domains, type), reinterpret_cast<Form_pg_type>(GETSTRUCT(row))->typbasetype);
    }
    case TYPTYPE_COMPOSITE:
      return add_domains(domains, lookup_rowtype_tupdesc_copy(type, -1));
    case TYPTYPE_RANGE:
      return add_domains(domains, get_range_subtype(type));
    case TYPTYPE_MULTIRANGE:
      return add_domains(domains, get_multirange_range(type));
    default:
      return add_domains(domains, get_element_type(type));
  }
}

List* add_domains(List* domains, TupleDesc shape) {
  for (int i = 0; i < shape->natts; ++i) domains = add_domains(domains, TupleDescAttr(shape, i)->atttypid);
  return domains;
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
  return pg::call([&] {
    const List* domains = add_domains(NIL, RelationGetDescr(table));
    for (int i = 0; i < list_length(domains); ++i) {
      if (domain_reads_rows(list_nth_oid(domains, i))) return true;
    }
    return false;
  });
}

bool has_any_domain(Relation table) {
  return pg::call([&] { return add_domains(NIL, RelationGetDescr(table)) != NIL; });
}

std::vector<Oid> domains_in(Oid type) {
  return pg::oids_in(pg::call([&] { return add_domains(NIL, type); }));
}

}  // namespace streams::table_code
