#include "pg/server.h"

#include "apply/remote/conditions.h"

#include "apply/remote/far_table.h"
#include "base/text.h"
#include "pg/commands.h"
#include "pg/tokens.h"

namespace streams::apply::remote {
namespace {

using pg::as;

bool is_harmless(Node* node);

bool are_harmless(const List* nodes) { return std::ranges::all_of(pg::items<Node>(nodes), is_harmless); }

bool is_harmless_call(const FuncCall& call) {
  const auto name = pg::items<String>(call.funcname);
  const bool is_built_in = name.size() == 1 || (name.size() == 2 && std::string_view(name[0]->sval) == "pg_catalog");
  return is_built_in && call.agg_order == NIL && call.agg_filter == nullptr && call.over == nullptr &&
         queries::is_immutable_built_in(name.back()->sval) && are_harmless(call.args);
}

bool is_harmless(Node* node) {
  if (node == nullptr) return true;
  pg::call(check_stack_depth);
  switch (nodeTag(node)) {
    case T_A_Const:
    case T_ParamRef:
      return true;
    case T_List:
      return are_harmless(as<List>(node));
    case T_A_Expr:
      return is_harmless(as<A_Expr>(node)->lexpr) && is_harmless(as<A_Expr>(node)->rexpr);
    case T_BoolExpr:
      return are_harmless(as<BoolExpr>(node)->args);
    case T_A_ArrayExpr:
      return are_harmless(as<A_ArrayExpr>(node)->elements);
    case T_CoalesceExpr:
      return are_harmless(as<CoalesceExpr>(node)->args);
    case T_NullTest:
      return is_harmless(as<Node>(as<NullTest>(node)->arg));
    case T_BooleanTest:
      return is_harmless(as<Node>(as<BooleanTest>(node)->arg));
    case T_TypeCast:
      return is_harmless(as<TypeCast>(node)->arg);
    case T_CollateClause:
      return is_harmless(as<CollateClause>(node)->arg);
    case T_FuncCall:
      return is_harmless_call(*as<FuncCall>(node));
    default:
      return false;
  }
}

// Nothing in it may close the parenthesis that is put around it, or hide the one after it.
bool is_one_expression(const std::string& text, std::span<const pg::Token> tokens) {
  int depth = 0;
  for (const pg::Token& token : tokens) {
    depth += token.word == "(" ? 1 : 0;
    depth -= token.word == ")" ? 1 : 0;
    if (depth < 0 || token.word == ";") return false;
  }
  const std::string query = cat("SELECT (", text, "\n)");
  const List* parsed = pg::call([&] { return raw_parser(query.c_str(), RAW_PARSE_DEFAULT); });
  const List* results = as<SelectStmt>(as<RawStmt>(linitial(parsed))->stmt)->targetList;
  return is_harmless(as<ResTarget>(linitial(results))->val);
}

// A hash partition's condition names its parent, which must be partitioned in the same way there.
std::optional<std::string> sql_for(const format::RowCondition& condition, const format::TableName* parent) {
  const std::string& text = condition.text;
  const std::vector<pg::Token> tokens = pg::tokens_of(text);
  if (!is_one_expression(text, tokens)) return std::nullopt;
  std::string sql = "(";
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    const std::size_t end = i + 1 < tokens.size() ? tokens[i + 1].start : text.size();
    const std::string_view piece = std::string_view(text).substr(tokens[i].start, end - tokens[i].start);
    std::size_t number = 0;
    if (tokens[i].word == "$" && std::from_chars(piece.begin() + 1, piece.end(), number).ec == std::errc()) {
      if (number < 1 || number > condition.columns.size()) return std::nullopt;
      sql += cat(" t.", pg::quoted(condition.columns[number - 1]), " ");
    } else if (parent != nullptr && i >= 2 && tokens[i - 2].word == "satisfies_hash_partition") {
      const std::string name = quoted_name_of(*parent);
      sql += cat(pg::call([&] { return quote_literal_cstr(name.c_str()); }), "::pg_catalog.regclass ");
    } else {
      sql += piece;
    }
  }
  return sql + "\n)";
}

}  // namespace

std::optional<std::string> sql_for_bounds(const format::TruncatedRows& rows, std::span<const format::TableName> lineage,
                                          std::size_t level) {
  if (rows.bounds.size() < level) return std::nullopt;
  std::string all = "true";
  for (std::size_t i = 0; i < level; ++i) {
    const std::optional<std::string> term = sql_for(rows.bounds[i], &lineage[i + 1]);
    if (!term) return std::nullopt;
    all += cat(" AND ", *term);
  }
  return all;
}

std::optional<std::string> sql_for_subsets(const format::TruncatedRows& rows) {
  std::string all = "true";
  for (const format::RowCondition& subset : rows.subsets) {
    const std::optional<std::string> term = sql_for(subset, nullptr);
    if (!term) return std::nullopt;
    all += cat(" AND ", *term);
  }
  return all;
}

}  // namespace streams::apply::remote
