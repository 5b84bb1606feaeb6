#include "pg/server.h"

#include "pg/partitions.h"

#include "pg/compat.h"
#include "pg/identity.h"
#include "pg/names.h"

extern "C" {
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
}

namespace streams::pg {
namespace {

// A Var is at least as large as a Param, so each becomes one where it is. `context` is the list of attributes.
bool make_portable(Node* node, void* context) {
  if (node == nullptr) return false;
  if (IsA(node, FuncExpr) && castNode(FuncExpr, node)->funcid == F_SATISFIES_HASH_PARTITION) {
    linitial_node(Const, castNode(FuncExpr, node)->args)->constvalue = ObjectIdGetDatum(InvalidOid);
  }
  if (!IsA(node, Var)) return walk_expression(node, make_portable, context);
  static_assert(sizeof(Param) <= sizeof(Var));
  const Var column = *castNode(Var, node);
  List*& attributes = *static_cast<List**>(context);
  attributes = list_append_unique_int(attributes, column.varattno);
  Param parameter{};
  NodeSetTag(&parameter, T_Param);
  parameter.paramkind = PARAM_EXTERN;
  parameter.paramtype = column.vartype;
  parameter.paramtypmod = -1;
  while (list_nth_int(attributes, parameter.paramid++) != column.varattno) {
  }
  std::memcpy(node, &parameter, sizeof parameter);
  return false;
}

format::RowCondition constraint_within(Relation parent, Oid partition) {
  List* attributes = NIL;
  format::RowCondition constraint;
  run_as(parent->rd_rel->relowner, [&] {
    constraint.text = call([&] {
      HeapTuple entry = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));
      bool is_null = true;
      const Datum bound = entry != nullptr ? SysCacheGetAttr(RELOID, entry, Anum_pg_class_relpartbound, &is_null) : 0;
      if (is_null) elog(ERROR, "partition %u has no bound", partition);
      List* terms =
          get_qual_from_partbound(parent, static_cast<PartitionBoundSpec*>(stringToNode(TextDatumGetCString(bound))));
      // Terms share nodes, and the copy does not.
      auto* expression = static_cast<Node*>(copyObjectImpl(make_ands_explicit(terms)));
      make_portable(expression, &attributes);
      return deparse_expression(expression, NIL, false, false);
    });
  });
  for (int i = 0; i < list_length(attributes); ++i) {
    constraint.columns.emplace_back(
        NameStr(TupleDescAttr(RelationGetDescr(parent), list_nth_int(attributes, i) - 1)->attname));
  }
  return constraint;
}

}  // namespace

std::vector<format::RowCondition> partition_constraints_of(Relation table) {
  std::vector<Oid> lineage;
  lineage_of(table, lineage);
  std::vector<format::RowCondition> constraints;
  for (std::size_t i = 1; i < lineage.size(); ++i) {
    Relation parent = call([&] { return RelationIdGetRelation(lineage[i]); });
    if (parent == nullptr) throw Failure(sqlstate::kUndefinedTable, cat("no table has OID ", lineage[i]));
    constraints.push_back(constraint_within(parent, lineage[i - 1]));
    call([&] { RelationClose(parent); });
  }
  return constraints;
}

Partitioning partitioning_of(Relation table) {
  if (table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) return {};
  PartitionDesc partitions = nullptr;
  run_as(table->rd_rel->relowner, [&] { partitions = call([&] { return RelationGetPartitionDesc(table, false); }); });
  if (partitions->nparts == 0) return {.has_gaps = true};
  const PartitionBoundInfoData& bounds = *partitions->boundinfo;
  const bool has_every_remainder = bounds.strategy == PARTITION_STRATEGY_HASH &&
                                   std::count(bounds.indexes, bounds.indexes + bounds.nindexes, -1) == 0;
  return {bounds.default_index < 0 && !has_every_remainder, static_cast<std::uint32_t>(partitions->nparts)};
}

format::TruncatedRows local_truncated_rows(const format::Table& table) {
  const int encoding = encoding_of(table);
  format::TruncatedRows rows = table.truncated;
  rows.for_each_condition([&](format::RowCondition& condition) {
    condition.text = std::string(call(
        [&] { return pg_any_to_server(condition.text.c_str(), static_cast<int>(condition.text.size()), encoding); }));
    for (std::string& column : condition.columns) column = local_name(column, encoding);
  });
  return rows;
}

}  // namespace streams::pg
