#include "pg/server.h"

#include "capture/downstream/statement_text.h"

#include "pg/commands.h"
#include "pg/identity.h"
#include "pg/subtransaction.h"
#include "pg/compat.h"

namespace streams::capture::downstream {
namespace {

using pg::as;

// NIL if this server cannot parse it.
List* parse(const std::string& text, const queries::Entry& entry, const pg::Arena& memory) {
  List* statements = NIL;
  pg::in_subtransaction([&] {
    pg::run_as(GetUserId(), [&] {
      pg::set_in_scope("escape_string_warning", "off");
      for (std::size_t i = 0; i + 1 < entry.settings.size(); i += 2) {
        if (entry.settings[i] == "standard_conforming_strings" || entry.settings[i] == "backslash_quote")
          pg::set_in_scope(entry.settings[i].c_str(), entry.settings[i + 1].c_str());
      }
      const pg::MemoryScope scope(memory);
      statements = pg::call([&] { return raw_parser(text.c_str(), RAW_PARSE_DEFAULT); });
    });
  });
  return statements;
}

// It takes back the helper's count of statements.
bool resets_count(Node* command) {
  if (IsA(command, VariableSetStmt)) return as<VariableSetStmt>(command)->kind == VAR_RESET_ALL;
  if (!IsA(command, TransactionStmt)) return false;
  const TransactionStmtKind kind = as<TransactionStmt>(command)->kind;
  return kind == TRANS_STMT_ROLLBACK || kind == TRANS_STMT_ROLLBACK_TO;
}

// A statement on a database, a role or a tablespace has the tag of its kind, but fires no event trigger.
bool fires_trigger(Node* command) {
  if (IsA(command, GrantStmt)) return EventTriggerSupportsObjectType(as<GrantStmt>(command)->objtype);
  if (IsA(command, CommentStmt)) return EventTriggerSupportsObjectType(as<CommentStmt>(command)->objtype);
  return !IsA(command, SecLabelStmt) || EventTriggerSupportsObjectType(as<SecLabelStmt>(command)->objtype);
}

// `ordinal` counts the statements with the tag, from 1. Zero means that there must be only one.
FoundStatement choose(const std::string& text, const List* statements, const std::string& tag, std::int32_t ordinal) {
  if (statements == NIL) return {.text = {}, .refusal = "this version of PostgreSQL cannot parse its text"};
  std::vector<RawStmt*> candidates;
  bool is_reset = false;
  for (RawStmt* statement : pg::items<RawStmt>(statements)) {
    is_reset |= !candidates.empty() && resets_count(statement->stmt);
    if (tag != pg::call([&] { return CreateCommandName(statement->stmt); }) || !fires_trigger(statement->stmt))
      continue;
    if (is_reset) ordinal = 0;
    candidates.push_back(statement);
  }
  if (ordinal == 0 && candidates.size() == 1) ordinal = 1;
  if (ordinal < 1 || ordinal > std::ssize(candidates)) {
    return {.text = {}, .refusal = "it cannot be told from the other statements that were sent in one string with it"};
  }
  const RawStmt& chosen = *candidates[ordinal - 1];
  const std::string own = text.substr(chosen.stmt_location, chosen.stmt_len > 0 ? chosen.stmt_len : std::string::npos);
  return {chosen.stmt, own.substr(std::min(own.find_first_not_of(" \t\r\n"), own.size())), {}};
}

// The server quotes what PL/pgSQL runs, with no escapes.
FoundStatement choose_nested(const queries::Entry& entry, const std::string& context, const pg::Arena& memory) {
  constexpr std::string_view kOpening = "SQL statement \"";
  constexpr std::string_view kClosing = "\"\nPL/pgSQL function ";
  const std::size_t end = context.find(kClosing);
  if (!context.starts_with(kOpening) || end == std::string::npos || end < kOpening.size()) {
    return {.text = {}, .refusal = "it ran inside a routine, and the source does not tell its text"};
  }
  const std::string text = context.substr(kOpening.size(), end - kOpening.size());
  return choose(text, parse(text, entry, memory), entry.tag, 0);
}

// `context` is a vector for the names of the functions. It stops at what else may differ between the two ends.
bool has_unsteady_part(Node* node, void* context) {
  if (node == nullptr) return false;
  if (IsA(node, SQLValueFunction)) return as<SQLValueFunction>(node)->op >= SVFOP_CURRENT_ROLE;
  if (IsA(node, FuncCall)) {
    const List* name = as<FuncCall>(node)->funcname;
    if (list_length(name) > 1 && std::string_view(strVal(linitial(name))) != "pg_catalog") return true;
    static_cast<std::vector<std::string>*>(context)->emplace_back(strVal(llast(name)));
  }
  return pg::walk_raw_expression(node, has_unsteady_part, context);
}

bool is_steady(Node* expression) {
  std::vector<std::string> functions;
  return !pg::call([&] { return has_unsteady_part(expression, &functions); }) &&
         std::ranges::all_of(functions, queries::is_immutable_function);
}

// With no DEFAULT, the values are a sequence's or a domain's.
bool has_steady_default(const ColumnDef& column) {
  return std::ranges::any_of(pg::items<Constraint>(column.constraints), [](const Constraint* constraint) {
    return constraint->contype == CONSTR_DEFAULT && is_steady(constraint->raw_expr);
  });
}

}  // namespace

void ClientText::set(std::string text) {
  text_ = std::move(text);
  statements_.reset();
  memory_.reset();
}

FoundStatement ClientText::find(const queries::Entry& entry) {
  nested_memory_.reset();
  if (entry.context) return choose_nested(entry, *entry.context, nested_memory_);
  if (!statements_) statements_ = parse(text_, entry, memory_);
  return choose(text_, *statements_, entry.tag, std::max(entry.ordinal, 1));
}

std::string unsteady_values(Node* command, const std::set<std::string>& computed_columns) {
  if (!IsA(command, AlterTableStmt)) return "";
  for (const AlterTableCmd* step : pg::items<AlterTableCmd>(as<AlterTableStmt>(command)->cmds)) {
    const bool is_new = step->subtype == AT_AddColumn;
    if (!is_new && step->subtype != AT_AlterColumnType) continue;
    const ColumnDef& column = *as<ColumnDef>(step->def);
    const std::string name = is_new ? column.colname : step->name;
    if (computed_columns.contains(name) && !(is_new ? has_steady_default(column) : is_steady(column.raw_default)))
      return cat("the values that it computed for column ", name, " are not in WAL, and may come out otherwise here");
  }
  return "";
}

}  // namespace streams::capture::downstream
