#include "pg/server.h"

#include "ddl/column_expression.h"

#include "ddl/queries.h"
#include "ddl/settings.h"
#include "pg/compat.h"
#include "values/references.h"

extern "C" {
#include "catalog/pg_collation.h"
#include "parser/parse_type.h"
}

namespace streams::ddl {
namespace {

using pg::as;

// What a walk over an expression has met. It has no destructor, so pg::call may hold one.
struct Ingredients {
  List* users_functions = NIL;
  List* setting_names = NIL;
  bool has_computed_setting_name = false;
  bool depends_on_database = false;
  // Of the node at hand.
  bool has_locale = false;
};

bool note_function(Oid function, void* context) {
  // Every function of text is given a collation. These common ones do not look at it.
  constexpr std::array<Oid, 4> kBytewise{F_TEXTCAT, F_TEXTEQ, F_TEXTNE, F_BTRIM_TEXT};
  Ingredients& found = *as<Ingredients>(context);
  if (function >= FirstNormalObjectId) found.users_functions = lappend_oid(found.users_functions, function);
  if (found.has_locale && std::ranges::count(kBytewise, function) == 0) found.depends_on_database = true;
  return false;
}

void note_setting(const FuncExpr& call, Ingredients& found) {
  if (call.funcid != F_CURRENT_SETTING_TEXT && call.funcid != F_CURRENT_SETTING_TEXT_BOOL) return;
  const Const* name = as<Const>(linitial(call.args));
  if (!IsA(name, Const)) {
    found.has_computed_setting_name = true;
  } else if (!name->constisnull) {
    found.setting_names = lappend(found.setting_names, TextDatumGetCString(name->constvalue));
  }
}

bool note_ingredients(Node* node, void* context) {
  if (node == nullptr) return false;
  Ingredients& found = *as<Ingredients>(context);
  const Oid collation = exprInputCollation(node);
  const bool is_cast = IsA(node, FuncExpr) && (as<FuncExpr>(node)->funcformat == COERCE_EXPLICIT_CAST ||
                                               as<FuncExpr>(node)->funcformat == COERCE_IMPLICIT_CAST);
  found.has_locale = OidIsValid(collation) && collation != C_COLLATION_OID && !is_cast;
  check_functions_in_node(node, note_function, context);
  if (IsA(node, FuncExpr)) note_setting(*as<FuncExpr>(node), found);
  const bool is_system_column = IsA(node, Var) && as<Var>(node)->varattno < 0;
  const bool is_oid = (IsA(node, Var) || IsA(node, Const)) && values::is_reference(getBaseType(exprType(node)));
  const bool compares_text = (IsA(node, MinMaxExpr) && found.has_locale) || IsA(node, RowCompareExpr);
  if (is_system_column || is_oid || compares_text) found.depends_on_database = true;
  return pg::walk_expression(node, note_ingredients, context);
}

// As the statement will do it. Null if that will fail.
Node* cast_to_column(ParseState* state, Node* value, const TypeName* name) {
  if (value == nullptr) return nullptr;
  Oid type = InvalidOid;
  int32 modifier = -1;
  typenameTypeIdAndMod(state, name, &type, &modifier);
  Node* cast = coerce_to_target_type(state, value, exprType(value), type, modifier, COERCION_ASSIGNMENT,
                                     COERCE_IMPLICIT_CAST, -1);
  if (cast != nullptr) assign_expr_collations(state, cast);
  return cast;
}

ParseState* parse_state_for(const char* text) {
  ParseState* state = make_parsestate(nullptr);
  state->p_sourcetext = text;
  return state;
}

// `written` is what the user wrote, and `value` the same with the cast to the column's type. A built-in cast depends
// only on settings, which travel.
ColumnExpression judge_expression(const char* column, Node* written, Node* value) {
  Ingredients found;
  pg::call([&] { note_ingredients(value, &found); });
  const std::vector<Oid> functions = pg::oids_in(found.users_functions);

  ColumnExpression result;
  result.column = column;
  result.is_mutable = pg::call([&] { return contain_mutable_functions(written); });
  result.may_differ = result.is_mutable || found.depends_on_database || !functions.empty();
  result.calls_temporary_function = std::ranges::any_of(functions, [](Oid function) {
    return pg::call([&] { return isAnyTempNamespace(get_func_namespace(function)); });
  });
  result.acts_locally = result.calls_temporary_function || found.has_computed_setting_name ||
                        (!functions.empty() && queries::may_act_locally(functions));
  for (const char* name : pg::items<char>(found.setting_names)) {
    const char* setting =
        is_applications_setting(name) ? pg::call([&] { return GetConfigOption(name, true, false); }) : nullptr;
    if (setting != nullptr) result.settings.emplace_back(name, setting);
  }
  return result;
}

const Constraint* constraint_of(const ColumnDef& definition, ConstrType kind) {
  const auto constraints = pg::items<Constraint>(definition.constraints);
  const auto found = std::ranges::find(constraints, kind, &Constraint::contype);
  return found != constraints.end() ? *found : nullptr;
}

}  // namespace

ColumnExpression ColumnExpression::of_new_column(const ColumnDef& definition, const char* text) {
  const Oid type = pg::call([&] { return LookupTypeNameOid(nullptr, definition.typeName, true); });
  ColumnExpression result;
  // A serial is no type, and any other unknown name will fail the statement.
  const bool is_numbered = !OidIsValid(type) || constraint_of(definition, CONSTR_IDENTITY) != nullptr;
  if (is_numbered || constraint_of(definition, CONSTR_GENERATED) != nullptr) {
    result.column = definition.colname;
    result.may_differ = result.is_mutable = is_numbered;
    result.is_for_each_row = true;
    return result;
  }
  Node* value = pg::call([&] {
    const Constraint* own = constraint_of(definition, CONSTR_DEFAULT);
    if (own == nullptr) return get_typdefault(type);
    ParseState* state = parse_state_for(text);
    return cast_to_column(state, transformExpr(state, pg::copy_of(own->raw_expr), EXPR_KIND_COLUMN_DEFAULT),
                          definition.typeName);
  });
  result = judge_expression(definition.colname, value, value);
  // Planning fills in the arguments that have defaults.
  const bool is_volatile = result.may_differ && pg::call([&] {
                             return contain_volatile_functions(as<Node>(expression_planner(as<Expr>(value))));
                           });
  result.is_mutable = result.is_mutable || is_volatile;
  result.is_for_each_row = is_volatile || pg::call([&] { return DomainHasConstraints(type); });
  return result;
}

ColumnExpression ColumnExpression::of_conversion(Oid table, const AlterTableCmd& step, const char* text) {
  const ColumnDef& definition = *as<ColumnDef>(step.def);
  Node* written = nullptr;
  Node* value = pg::call([&] {
    Relation open = relation_open(table, NoLock);
    ParseState* state = parse_state_for(text);
    ParseNamespaceItem* row = addRangeTableEntryForRelation(state, open, AccessShareLock, nullptr, false, true);
    addNSItemToQuery(state, row, false, true, true);
    state->p_expr_kind = EXPR_KIND_ALTER_COL_TRANSFORM;
    written = definition.raw_default != nullptr
                  ? transformExpr(state, pg::copy_of(definition.raw_default), EXPR_KIND_ALTER_COL_TRANSFORM)
                  : scanNSItemForColumn(state, row, 0, step.name, -1);
    relation_close(open, NoLock);
    return cast_to_column(state, written, definition.typeName);
  });
  ColumnExpression result = judge_expression(step.name, written, value);
  result.is_for_each_row = true;
  return result;
}

}  // namespace streams::ddl
