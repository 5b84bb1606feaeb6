// Checking a condition when its rule is made, and writing it out so that it means the same under any settings.
#include "pg/server.h"

#include "pg/compat.h"
#include "pg/function.h"
#include "pg/identity.h"
#include "pg/settings.h"
#include "rules/accessors.h"
#include "rules/expression.h"

namespace streams::rules {
namespace {

constexpr std::string_view kLimitExceeded = "54000";
constexpr std::size_t kMaxConditionBytes = 100'000;

// The server's hooks fill this in, so nothing in it has a destructor.
struct Binding {
  // Set for a subset's condition, which is over this table's columns.
  Oid table = InvalidOid;
  Oid lcr_type = InvalidOid;
  List* attributes = NIL;
  ArrayBuildState* columns = nullptr;
  ArrayBuildState* types = nullptr;
  ArrayBuildState* functions = nullptr;
  // Something whose result may vary over time.
  const char* unsteady = nullptr;
};

void append(ArrayBuildState*& array, Datum item, Oid type) {
  array = accumArrayResult(array, item, false, type, CurrentMemoryContext);
}

pg::Argument as_argument(ArrayBuildState* array, Oid type) {
  pg::Argument argument(std::optional<bool>{});
  argument.type = type;
  argument.is_null = array == nullptr;
  if (array != nullptr) argument.value = pg::call([&] { return makeArrayResult(array, CurrentMemoryContext); });
  return argument;
}

bool is_word(const void* field, const char* word) {
  return IsA(field, String) && std::strcmp(static_cast<const String*>(field)->sval, word) == 0;
}

Node* resolve_lcr(ParseState* state, ColumnRef* reference) {
  const List* fields = reference->fields;
  if (!is_word(linitial(fields), "lcr") || list_length(fields) > 2 || !IsA(llast(fields), String)) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
            errmsg("column \"%s\" does not exist", NameListToString(reference->fields)),
            errhint("A condition sees only lcr, as in lcr.new_values ->> 'name'. A subset rule sees the columns."));
  }
  Node* lcr = make_parameter(1, static_cast<Binding*>(state->p_ref_hook_state)->lcr_type);
  if (list_length(fields) == 1) return lcr;
  Node* field = ParseFuncOrColumn(state, lappend(NIL, llast(fields)), lappend(NIL, lcr), nullptr, nullptr, false, -1);
  if (field == nullptr) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("an LCR has no attribute \"%s\"", strVal(llast(fields))),
            errhint("A column's value is lcr.new_values ->> 'name'."));
  }
  return field;
}

Node* resolve_column(ParseState* state, ColumnRef* reference) {
  auto& binding = *static_cast<Binding*>(state->p_ref_hook_state);
  const List* fields = reference->fields;
  const char* table_name = get_rel_name(binding.table);
  const bool is_plain =
      IsA(llast(fields), String) &&
      (list_length(fields) == 1 || (list_length(fields) == 2 && is_word(linitial(fields), table_name)));
  const int attribute = is_plain ? get_attnum(binding.table, strVal(llast(fields))) : 0;
  if (attribute <= 0) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
            errmsg("table %s has no column \"%s\"", table_name, NameListToString(reference->fields)));
  }
  Oid type = InvalidOid;
  Oid collation = InvalidOid;
  std::int32_t modifier = -1;
  get_atttypetypmodcoll(binding.table, static_cast<AttrNumber>(attribute), &type, &modifier, &collation);
  type = getBaseType(type);
  int index = 0;
  while (index < list_length(binding.attributes) && list_nth_int(binding.attributes, index) != attribute) ++index;
  if (index == list_length(binding.attributes)) {
    binding.attributes = lappend_int(binding.attributes, attribute);
    append(binding.columns, CStringGetTextDatum(strVal(llast(fields))), TEXTOID);
    append(binding.types, CStringGetTextDatum(format_type_be_qualified(type)), TEXTOID);
  }
  Node* value = make_parameter(index + 1, type);
  if (collation == get_typcollation(type)) return value;
  CollateExpr* collated = makeNode(CollateExpr);
  collated->arg = reinterpret_cast<Expr*>(value);
  collated->collOid = collation;
  collated->location = -1;
  return reinterpret_cast<Node*>(collated);
}

bool note_function(Oid function, void* context) {
  auto& binding = *static_cast<Binding*>(context);
  const char volatility = func_volatile(function);
  if (volatility == PROVOLATILE_VOLATILE) {
    ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
            errmsg("function %s is volatile", get_func_name(function)),
            errhint("A condition must judge a change alike every time. If the function does, declare it IMMUTABLE."));
  }
  if (volatility != PROVOLATILE_IMMUTABLE) binding.unsteady = psprintf("function %s", get_func_name(function));
  if (function >= FirstNormalObjectId) append(binding.functions, ObjectIdGetDatum(function), OIDOID);
  return false;
}

bool note_functions(Node* node, void* context) {
  if (node == nullptr) return false;
  if (IsA(node, SQLValueFunction)) static_cast<Binding*>(context)->unsteady = "the current time, role or schema";
  // A cast through text depends only on settings, and those are fixed in a worker.
  if (!IsA(node, CoerceViaIO)) check_functions_in_node(node, note_function, context);
  return pg::walk_expression(node, note_functions, context);
}

// The table that a condition confines itself to, with terms like lcr.object_name = 'orders' joined by AND.
void find_scope(Node* node, std::optional<std::string>& schema, std::optional<std::string>& table) {
  if (is_andclause(node)) {
    const List* terms = castNode(BoolExpr, node)->args;
    for (int i = 0; i < list_length(terms); ++i) find_scope(static_cast<Node*>(list_nth(terms, i)), schema, table);
  }
  if (!IsA(node, OpExpr) || castNode(OpExpr, node)->opfuncid != F_TEXTEQ) return;
  Node* left = get_leftop(node);
  const auto* right = reinterpret_cast<const Const*>(get_rightop(node));
  if (const auto* choice = reinterpret_cast<const CaseExpr*>(left);
      IsA(left, CaseExpr) && list_length(choice->args) == 1 && IsA(choice->defresult, Const) &&
      castNode(Const, choice->defresult)->constisnull) {
    left = reinterpret_cast<Node*>(linitial_node(CaseWhen, choice->args)->result);
  }
  if (!IsA(right, Const) || right->constisnull) return;
  if (selected_field(left) == lcr::kObjectOwner) schema = pg::bytes_of(right->constvalue);
  if (selected_field(left) == lcr::kObjectName) table = pg::bytes_of(right->constvalue);
}

Node* parse(const std::string& condition, Binding& binding) {
  if (condition.size() > kMaxConditionBytes) {
    throw Failure(kLimitExceeded, cat("it is longer than ", kMaxConditionBytes, " bytes"), "Move it into a function.");
  }
  const bool is_subset = OidIsValid(binding.table);
  const std::string sql = is_subset ? condition : without_accessors(condition);
  return pg::call([&] {
    ParseState* state = make_parsestate(nullptr);
    state->p_pre_columnref_hook = is_subset ? resolve_column : resolve_lcr;
    state->p_ref_hook_state = &binding;
    Node* node = parse_condition(state, sql.c_str());
    note_functions(node, &binding);
    return node;
  });
}

std::string portable_text(Node* node) {
  std::string text;
  pg::run_as(GetUserId(), [&] {
    pg::pin_values_in_scope();
    text = pg::call([&] { return deparse_expression(node, NIL, false, false); });
  });
  return text;
}

}  // namespace

STREAMS_FUNCTION(bind_condition) {
  const std::string condition(pg::text_argument(fcinfo, 0));
  const std::string search_path(pg::text_argument(fcinfo, 3));
  Binding binding{.table = PG_GETARG_OID(1), .lcr_type = lcr::sql_type()};
  Node* node = nullptr;
  try {
    pg::run_as(PG_GETARG_OID(2), [&] {
      pg::set_in_scope("search_path", search_path.c_str());
      node = parse(condition, binding);
    });
  } catch (Failure& failure) {
    failure.activity = "invalid condition";
    throw;
  }
  std::optional<std::string> schema;
  std::optional<std::string> table;
  if (!OidIsValid(binding.table)) find_scope(node, schema, table);
  const auto unsteady = binding.unsteady != nullptr ? std::optional<std::string>(binding.unsteady) : std::nullopt;
  return pg::record_result(
      fcinfo,
      {portable_text(node), as_argument(binding.columns, TEXTARRAYOID), as_argument(binding.types, TEXTARRAYOID),
       as_argument(binding.functions, OIDARRAYOID), unsteady, schema, schema ? table : std::nullopt});
}

STREAMS_FUNCTION(portable_value) {
  const char* text = nullptr;
  pg::run_as(GetUserId(), [&] {
    pg::pin_values_in_scope();
    text = pg::text_of(PG_GETARG_DATUM(0), pg::call([&] { return get_fn_expr_argtype(fcinfo->flinfo, 0); }));
  });
  return pg::result(fcinfo, text);
}

}  // namespace streams::rules
