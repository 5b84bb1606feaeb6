#include "pg/server.h"

#include "values/domain_checks.h"

#include "values/contents.h"

extern "C" {
#include "catalog/pg_constraint.h"
}

namespace streams::values {
namespace {

// Of the domain and those that it is based on. The server's list of their constraints has only names, so a name that a
// validated constraint shares is left out.
List* unvalidated_names(Oid domain) {
  List* unvalidated = NIL;
  List* validated = NIL;
  Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
  while (get_typtype(domain) == TYPTYPE_DOMAIN) {
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(domain));
    SysScanDesc scan = systable_beginscan(catalog, ConstraintTypidIndexId, true, nullptr, 1, &key);
    while (HeapTuple row = systable_getnext(scan)) {
      const auto* constraint = reinterpret_cast<Form_pg_constraint>(GETSTRUCT(row));
      List*& names = constraint->convalidated ? validated : unvalidated;
      names = lappend(names, makeString(pstrdup(NameStr(constraint->conname))));
    }
    systable_endscan(scan);
    domain = reinterpret_cast<Form_pg_type>(GETSTRUCT(SearchSysCacheCopy1(TYPEOID, domain)))->typbasetype;
  }
  table_close(catalog, AccessShareLock);
  return list_difference(unvalidated, validated);
}

void check_all_but(const List* skipped_names, DomainConstraintRef& constraints, Datum value, bool is_null) {
  UpdateDomainConstraintRef(&constraints);
  const Oid domain = constraints.tcache->type_id;
  ExprContext* context = CreateStandaloneExprContext();
  context->domainValue_datum = value;
  context->domainValue_isNull = is_null;
  for (int i = 0; i < list_length(constraints.constraints); ++i) {
    const auto* constraint = static_cast<const DomainConstraintState*>(list_nth(constraints.constraints, i));
    if (constraint->constrainttype == DOM_CONSTRAINT_NOTNULL) {
      if (!is_null) continue;
      ereport(ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
              errmsg("a value for domain %s must not be NULL", format_type_be(domain)));
    }
    if (list_member(skipped_names, makeString(constraint->name)) || ExecCheck(constraint->check_exprstate, context)) {
      continue;
    }
    ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
            errmsg("a value for domain %s violates check constraint \"%s\"", format_type_be(domain), constraint->name));
  }
  FreeExprContext(context, true);
}

}  // namespace

void DomainChecks::check(Datum value, bool is_null, Oid type, MemoryContext lasting) {
  const auto check_part = [&](Datum part, Oid part_type) {
    if (get_typtype(part_type) == TYPTYPE_DOMAIN) check_one(part, is_null, part_type, lasting);
  };
  if (is_null) return check_part(value, type);
  for_each_part(value, type, kDomain, std::ref(check_part));
}

void DomainChecks::check_one(Datum value, bool is_null, Oid type, MemoryContext lasting) {
  if (!domains_.contains(type)) {
    Domain domain;
    MemoryContext outer = MemoryContextSwitchTo(lasting);
    domain.skipped_names = unvalidated_names(type);
    if (domain.skipped_names != NIL) {
      domain.constraints = static_cast<DomainConstraintRef*>(palloc0(sizeof(DomainConstraintRef)));
      InitDomainConstraintRef(type, domain.constraints, lasting, true);
    }
    MemoryContextSwitchTo(outer);
    domains_[type] = domain;
  }
  Domain& domain = domains_[type];
  if (domain.constraints == nullptr) return domain_check(value, is_null, type, &domain.cache, lasting);
  check_all_but(domain.skipped_names, *domain.constraints, value, is_null);
}

}  // namespace streams::values
