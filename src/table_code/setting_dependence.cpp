#include "pg/server.h"

#include "table_code/setting_dependence.h"

#include "table_code/reading_code.h"
#include "pg/catalog_scan.h"
#include "pg/compat.h"
#include "pg/function.h"

extern "C" {
#include "catalog/pg_amproc.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_language.h"
#include "catalog/pg_partitioned_table.h"
}

namespace streams::table_code {
namespace {

// Those that do no more than call functions. Any other, such as a cast through text, may depend on a setting.
constexpr auto kNeutralNodes = std::to_array<NodeTag>({
    T_List,          T_Var,          T_Const,           T_FuncExpr,          T_OpExpr,         T_DistinctExpr,
    T_NullIfExpr,    T_BoolExpr,     T_RelabelType,     T_ScalarArrayOpExpr, T_NullTest,       T_BooleanTest,
    T_CaseExpr,      T_CaseTestExpr, T_CoalesceExpr,    T_MinMaxExpr,        T_ArrayExpr,      T_ArrayCoerceExpr,
    T_RowExpr,       T_FieldSelect,  T_SubscriptingRef, T_CollateExpr,       T_CoerceToDomain, T_CoerceToDomainValue,
    T_NextValueExpr,
});

// Usual in defaults, and not IMMUTABLE.
constexpr auto kNeutralFunctions = std::to_array<Oid>({F_NEXTVAL, F_NOW, F_CLOCK_TIMESTAMP, F_GEN_RANDOM_UUID});

// A user's function may be declared IMMUTABLE whatever it does.
Dependence dependence_of_function(Oid id) {
  if (id < FirstNormalObjectId) {
    const bool is_neutral = std::ranges::count(kNeutralFunctions, id) > 0 ||
                            pg::call([&] { return func_volatile(id); }) == PROVOLATILE_IMMUTABLE;
    return is_neutral ? Dependence::None : Dependence::Settings;
  }
  const bool uses_callers_path = pg::call([&] {
    HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(id));
    if (row == nullptr) return false;
    const Oid language = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row))->prolang;
    if (language == ClanguageId || language == INTERNALlanguageId) return false;
    bool is_null = false;
    const Datum settings = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_proconfig, &is_null);
    return is_null || std::strstr(OidOutputFunctionCall(F_ARRAY_OUT, settings), "search_path=") == nullptr;
  });
  return uses_callers_path ? Dependence::SettingsAndPath : Dependence::Settings;
}

// The greatest dependence among the pieces of code that it is shown.
class DependenceFinder {
 public:
  Dependence found() const { return found_; }

  void add_expression(Node* node) {
    pg::call([&] { visit(node, this); });
  }

  void add_type(Oid type) {
    for (const Oid domain : domains_in(type)) {
      // A domain's check may cast to that domain.
      if (!seen_domains_.insert(domain).second) continue;
      add_stored(ConstraintRelationId, ConstraintTypidIndexId, Anum_pg_constraint_contypid, domain,
                 Anum_pg_constraint_conbin);
    }
  }

  void add_table(Oid table) {
    add_stored(ConstraintRelationId, ConstraintRelidTypidNameIndexId, Anum_pg_constraint_conrelid, table,
               Anum_pg_constraint_conbin);
    pg::for_each_catalog_row(
        AttributeRelationId, AttributeRelidNumIndexId, Anum_pg_attribute_attrelid, table,
        [&](HeapTuple row, TupleDesc) { add_type(reinterpret_cast<Form_pg_attribute>(GETSTRUCT(row))->atttypid); });
    pg::for_each_catalog_row(AttrDefaultRelationId, AttrDefaultIndexId, Anum_pg_attrdef_adrelid, table,
                             [&](HeapTuple row, TupleDesc shape) { add_if_generated(row, shape); });
    pg::for_each_catalog_row(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, table,
                             [&](HeapTuple row, TupleDesc shape) { add_index(row, shape); });
    const List* lineage = pg::call(
        [&] { return lappend_oid(get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL, table); });
    for (int i = 0; i < list_length(lineage); ++i) {
      add_stored(PartitionedRelationId, PartitionedRelidIndexId, Anum_pg_partitioned_table_partrelid,
                 list_nth_oid(lineage, i), Anum_pg_partitioned_table_partexprs);
    }
  }

 private:
  static bool visit(Node* node, void* context) {
    if (node == nullptr) return false;
    auto& finder = *static_cast<DependenceFinder*>(context);
    const bool is_now =
        IsA(node, SQLValueFunction) && reinterpret_cast<SQLValueFunction*>(node)->op == SVFOP_CURRENT_TIMESTAMP;
    if (!is_now && std::ranges::count(kNeutralNodes, nodeTag(node)) == 0) finder.add(Dependence::Settings);
    check_functions_in_node(node, visit_function, context);
    if (IsA(node, CoerceToDomain)) pg::entry([&] { finder.add_type(exprType(node)); });
    return pg::walk_expression(node, visit, context);
  }

  static bool visit_function(Oid id, void* context) {
    pg::entry([&] { static_cast<DependenceFinder*>(context)->add(dependence_of_function(id)); });
    return false;
  }

  static Datum column_of(HeapTuple row, TupleDesc shape, int number) {
    bool is_null = false;
    const Datum value = pg::call([&] { return heap_getattr(row, number, shape, &is_null); });
    return is_null ? 0 : value;
  }

  void add(Dependence dependence) { found_ = std::max(found_, dependence); }

  void add_stored(HeapTuple row, TupleDesc shape, int column) {
    const Datum tree = column_of(row, shape, column);
    if (tree == 0) return;
    add_expression(pg::call([&] { return static_cast<Node*>(stringToNode(TextDatumGetCString(tree))); }));
  }

  void add_stored(Oid catalog, Oid index, AttrNumber key_column, Oid key, int column) {
    pg::for_each_catalog_row(catalog, index, key_column, key,
                             [&](HeapTuple row, TupleDesc shape) { add_stored(row, shape, column); });
  }

  void add_if_generated(HeapTuple row, TupleDesc shape) {
    const auto& entry = *reinterpret_cast<Form_pg_attrdef>(GETSTRUCT(row));
    if (pg::call([&] { return get_attgenerated(entry.adrelid, entry.adnum); }) == '\0') return;
    add_stored(row, shape, Anum_pg_attrdef_adbin);
  }

  void add_index(HeapTuple row, TupleDesc shape) {
    add_stored(row, shape, Anum_pg_index_indexprs);
    add_stored(row, shape, Anum_pg_index_indpred);
    const auto* classes = reinterpret_cast<const oidvector*>(column_of(row, shape, Anum_pg_index_indclass));
    for (const Oid id : std::span(classes->values, classes->dim1)) {
      if (id >= FirstNormalObjectId) add_operator_family(pg::call([&] { return get_opclass_family(id); }));
    }
  }

  // Those of extensions, which are written in C, only compare.
  void add_operator_family(Oid family) {
    const auto add_support = [&](HeapTuple row, TupleDesc) {
      const Dependence dependence = dependence_of_function(reinterpret_cast<Form_pg_amproc>(GETSTRUCT(row))->amproc);
      if (dependence == Dependence::SettingsAndPath) add(dependence);
    };
    pg::for_each_catalog_row(AccessMethodProcedureRelationId, AccessMethodProcedureIndexId, Anum_pg_amproc_amprocfamily,
                             family, add_support);
  }

  Dependence found_ = Dependence::None;
  std::set<Oid> seen_domains_;
};

std::unordered_map<Oid, Dependence> table_dependences;
// Indexing a partition sends no invalidation for its parent, so any invalidation clears these.
std::unordered_map<Oid, Dependence> tree_dependences;
std::uint64_t forgotten_count = 0;

void forget_dependence(Datum /*argument*/, Oid table) {
  ++forgotten_count;
  tree_dependences.clear();
  OidIsValid(table) ? void(table_dependences.erase(table)) : table_dependences.clear();
}

// The answer is not kept if the catalog changed while it was worked out.
template <typename Find>
Dependence remembered(std::unordered_map<Oid, Dependence>& known, Oid table, Find&& find) {
  if (const auto entry = known.find(table); entry != known.end()) return entry->second;
  static bool is_watching = false;
  if (!std::exchange(is_watching, true)) {
    pg::call([] {
      CacheRegisterRelcacheCallback(forget_dependence, 0);
      for (const int cache : {CONSTROID, PROCOID}) {
        CacheRegisterSyscacheCallback(
            cache, [](Datum argument, int, uint32) { forget_dependence(argument, InvalidOid); }, 0);
      }
    });
  }
  const std::uint64_t count_before = forgotten_count;
  const Dependence dependence = find();
  if (forgotten_count == count_before) known[table] = dependence;
  return dependence;
}

}  // namespace

Dependence dependence_of_expression(Node* expression) {
  DependenceFinder finder;
  finder.add_expression(expression);
  return finder.found();
}

Dependence dependence_of_table(Oid table) {
  return remembered(table_dependences, table, [&] {
    DependenceFinder finder;
    finder.add_table(table);
    return finder.found();
  });
}

Dependence dependence_of_tree(Oid table) {
  return remembered(tree_dependences, table, [&] {
    const List* tables = pg::call([&] { return find_all_inheritors(table, NoLock, nullptr); });
    Dependence found = Dependence::None;
    for (int i = 0; i < list_length(tables); ++i) found = std::max(found, dependence_of_table(list_nth_oid(tables, i)));
    return found;
  });
}

// code_dependence(table): whether its code, or a partition's, may depend on settings, and whether on the path.
STREAMS_FUNCTION(code_dependence) {
  const Dependence found = dependence_of_tree(PG_GETARG_OID(0));
  return pg::record_result(fcinfo, {found != Dependence::None, found == Dependence::SettingsAndPath});
}

}  // namespace streams::table_code
