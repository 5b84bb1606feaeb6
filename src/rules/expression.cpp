#include "pg/server.h"

#include "rules/expression.h"

#include "pg/compat.h"

namespace streams::rules {
namespace {

std::uint64_t catalog_generation() {
  static std::uint64_t generation = 0;
  if (generation > 0) return generation;
  pg::call([] {
    for (const int cache : {PROCOID, TYPEOID, NAMESPACEOID, AUTHOID, AUTHMEMROLEMEM}) {
      CacheRegisterSyscacheCallback(
          cache, [](Datum, int, uint32) { ++generation; }, 0);
    }
  });
  return ++generation;
}

Node* resolve_parameter(ParseState* state, ParamRef* reference) {
  const auto& types = *static_cast<const std::vector<Oid>*>(state->p_ref_hook_state);
  if (reference->number < 1 || reference->number > std::ssize(types)) return nullptr;
  return make_parameter(reference->number, types[reference->number - 1]);
}

bool note_rows(Node* node, void* context) {
  if (node == nullptr) return false;
  auto& rows = *static_cast<lcr::Rows*>(context);
  const auto field = selected_field(node);
  if (!field && !IsA(node, Param)) return pg::walk_expression(node, note_rows, context);
  rows.old_values |= field.value_or(lcr::kOldValues) == lcr::kOldValues;
  rows.new_values |= field.value_or(lcr::kNewValues) == lcr::kNewValues;
  return false;
}

Node* only_expression(const char* sql) {
  const auto* select = castNode(SelectStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_PLPGSQL_EXPR))->stmt);
  const std::array<const void*, 11> clauses{select->distinctClause, select->fromClause,   select->whereClause,
                                            select->groupClause,    select->havingClause, select->windowClause,
                                            select->sortClause,     select->limitOffset,  select->limitCount,
                                            select->lockingClause,  select->withClause};
  if (list_length(select->targetList) != 1 || linitial_node(ResTarget, select->targetList)->name != nullptr ||
      std::ranges::any_of(clauses, [](const void* clause) { return clause != nullptr; })) {
    ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("syntax error: a condition must be a single expression"));
  }
  return linitial_node(ResTarget, select->targetList)->val;
}

}  // namespace

Node* parse_expression(ParseState* state, const char* sql) {
  Node* node = transformExpr(state, only_expression(sql), EXPR_KIND_SELECT_TARGET);
  assign_expr_collations(state, node);
  return node;
}

Node* parse_condition(ParseState* state, const char* sql) {
  Node* node = coerce_to_boolean(state, transformExpr(state, only_expression(sql), EXPR_KIND_WHERE), "a condition");
  if (state->p_hasSubLinks) {
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a condition cannot have a subquery"),
            errhint("At a propagation or an apply, it can call a STABLE function that holds the query."));
  }
  assign_expr_collations(state, node);
  return node;
}

Node* make_parameter(int number, Oid type) {
  Param* parameter = makeNode(Param);
  parameter->paramkind = PARAM_EXTERN;
  parameter->paramid = number;
  parameter->paramtype = type;
  parameter->paramtypmod = -1;
  parameter->paramcollid = get_typcollation(type);
  parameter->location = -1;
  return reinterpret_cast<Node*>(parameter);
}

std::optional<lcr::Field> selected_field(const Node* node) {
  const auto* selection = reinterpret_cast<const FieldSelect*>(node);
  if (!IsA(node, FieldSelect) || !IsA(selection->arg, Param)) return std::nullopt;
  return static_cast<lcr::Field>(selection->fieldnum - 1);
}

Expression::Expression(const std::string& sql, std::span<const std::string> parameter_types)
    : generation_(catalog_generation()) {
  const pg::MemoryScope lasting(memory_);
  for (const std::string& name : parameter_types) {
    types_.push_back(
        pg::call([&] { return DatumGetObjectId(OidFunctionCall1(F_REGTYPEIN, CStringGetDatum(name.c_str()))); }));
  }
  pg::call([&] {
    ParseState* state = make_parsestate(nullptr);
    state->p_paramref_hook = resolve_parameter;
    state->p_ref_hook_state = &types_;
    Node* node = parse_expression(state, sql.c_str());
    note_rows(node, &rows_);
    result_type_ = exprType(node);
    context_ = CreateStandaloneExprContext();
    context_->ecxt_param_list_info = makeParamList(static_cast<int>(types_.size()));
    Expr* planned = expression_planner(reinterpret_cast<Expr*>(node));
    if (state->p_hasTargetSRFs) {
      set_ = ExecInitFunctionResultSet(planned, context_, nullptr);
    } else {
      single_ = ExecInitExpr(planned, nullptr);
    }
  });
}

bool Expression::is_current() const { return generation_ == catalog_generation(); }

void Expression::set(std::size_t index, std::optional<Datum> value) {
  context_->ecxt_param_list_info->params[index] = {value.value_or(0), !value, PARAM_FLAG_CONST, types_[index]};
}

void Expression::run(const std::function<void(Datum)>& on_result) {
  context_->ecxt_per_tuple_memory = CurrentMemoryContext;
  ExprDoneCond progress = ExprSingleResult;
  do {
    bool is_null = false;
    const Datum result = pg::call([&] {
      if (single_ != nullptr) return ExecEvalExpr(single_, context_, &is_null);
      return ExecMakeFunctionResultSet(set_, context_, CurrentMemoryContext, &is_null, &progress);
    });
    if (!is_null && progress != ExprEndResult) on_result(result);
  } while (progress == ExprMultipleResult);
}

}  // namespace streams::rules
