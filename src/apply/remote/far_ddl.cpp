#include "pg/server.h"

#include "apply/remote/far_ddl.h"

#include "apply/remote/queries.h"
#include "base/text.h"
#include "ddl/adaptation.h"
#include "ddl/chosen_names.h"
#include "ddl/named_roles.h"
#include "ddl/renames.h"
#include "ddl/settings.h"
#include "pg/commands.h"
#include "pg/identity.h"
#include "pg/settings.h"
#include "pg/tokens.h"

namespace streams::apply::remote {
namespace {

using pg::as;

// A text, and replacements for stretches of its tokens. Places count tokens.
class Wording {
 public:
  explicit Wording(std::string text) : text_(std::move(text)), tokens_(pg::tokens_of(text_)) {
    while (!tokens_.empty() && tokens_.back().word == ";") {
      text_.resize(tokens_.back().start);
      tokens_.pop_back();
    }
  }

  std::span<const pg::Token> tokens() const { return tokens_; }
  std::size_t end() const { return tokens_.size(); }
  std::string_view word(std::size_t place) const { return place < end() ? std::string_view(tokens_[place].word) : ""; }
  // These three give end() if there is none.
  std::size_t place_at(int location) const {
    return std::ranges::lower_bound(tokens_, static_cast<std::size_t>(location), {}, &pg::Token::start) -
           tokens_.begin();
  }
  std::size_t find(std::string_view wanted, std::size_t from = 0) const {
    while (from < end() && word(from) != wanted) ++from;
    return from;
  }
  std::size_t next_comma(std::size_t from) const {
    for (int depth = 0; from < end() && (depth > 0 || word(from) != ","); ++from) {
      depth += word(from) == "(" || word(from) == "[" ? 1 : 0;
      depth -= word(from) == ")" || word(from) == "]" ? 1 : 0;
    }
    return from;
  }
  std::size_t after_parentheses(std::size_t from) const {
    int depth = 0;
    for (from = find("(", from); from < end(); ++from) {
      depth += word(from) == "(" ? 1 : 0;
      if (word(from) == ")" && --depth == 0) return from + 1;
    }
    return end();
  }

  // It ends its line, since it may end in a comment.
  std::string between(std::size_t from, std::size_t to) const {
    return cat(text_.substr(offset(from), offset(to) - offset(from)), "\n");
  }
  void replace(std::size_t from, std::size_t to, const std::string& words) { replacements_[from] = {to, words}; }

  std::string text() const {
    std::string text;
    std::size_t done = 0;
    for (const auto& [from, replacement] : replacements_) {
      if (from < done) continue;
      text += cat(between(done, from), replacement.second, " ");
      done = replacement.first;
    }
    return done == 0 && text.empty() ? text_ : text + between(done, end());
  }

 private:
  std::size_t offset(std::size_t place) const { return place < end() ? tokens_[place].start : text_.size(); }

  std::string text_;
  std::vector<pg::Token> tokens_;
  std::map<std::size_t, std::pair<std::size_t, std::string>> replacements_;
};

// The statement must commit together with the apply's position.
void drop_concurrently(Wording& wording, Node* command) {
  const AlterTableCmd* detach = ddl::step_of(command, AT_DetachPartition);
  const bool is_concurrent = (IsA(command, IndexStmt) && as<IndexStmt>(command)->concurrent) ||
                             (IsA(command, DropStmt) && as<DropStmt>(command)->concurrent) ||
                             (IsA(command, RefreshMatViewStmt) && as<RefreshMatViewStmt>(command)->concurrent);
  if (is_concurrent) wording.replace(wording.find("concurrently"), wording.find("concurrently") + 1, "");
  if (ddl::step_of(command, AT_DetachPartitionFinalize) != nullptr ||
      (detach != nullptr && as<PartitionCmd>(detach->def)->concurrent)) {
    wording.replace(wording.end() - 1, wording.end(), "");
  }
}

void name_far_database(Wording& wording, Node* command, link::JoinedTransaction& far) {
  if (!pg::call([&] { return ddl::is_about_database(command); })) return;
  const std::size_t name = wording.find("database") + 1;
  wording.replace(name, name + 1, far.ask(queries::kDatabaseName).value_or(""));
}

void name_session_user(Wording& wording, Node* command, const format::DdlRecord& record) {
  for (const RoleSpec* role : pg::items<RoleSpec>(pg::call([&] { return ddl::roles_named_in(command); }))) {
    if (role->roletype != ROLESPEC_SESSION_USER || record.logon_user.empty()) continue;
    wording.replace(wording.place_at(role->location), wording.place_at(role->location) + 1,
                    pg::quoted(record.logon_user));
  }
}

void give_partition_bound(Wording& wording, Node* command, const format::DdlRecord& record) {
  PartitionBoundSpec** bound = ddl::partition_clause_of(command).bound;
  if (bound == nullptr || (*bound)->is_default || !record.partition_bound || record.is_users_text) return;
  // The location is that of the word after FOR VALUES.
  const std::size_t kind = wording.place_at((*bound)->location);
  std::size_t end = wording.after_parentheses(kind);
  if (wording.word(kind) == "from") end = wording.after_parentheses(end);
  wording.replace(kind - 2, end, *record.partition_bound);
}

// Has the column added with the literal as its default, and returns the step that gives it the real one.
std::string backfill(Wording& wording, const ColumnDef& column, const std::string& literal) {
  std::size_t end = wording.next_comma(wording.place_at(column.location));
  const auto constraints = pg::items<Constraint>(column.constraints);
  const auto own = std::ranges::find(constraints, CONSTR_DEFAULT, &Constraint::contype);
  if (own == constraints.end()) {
    wording.replace(end, end, cat("DEFAULT (", literal, ")"));
    return "DROP DEFAULT";
  }
  if (own + 1 != constraints.end()) end = wording.place_at(own[1]->location);
  if (column.collClause != nullptr && column.collClause->location > (*own)->location) {
    end = std::min(end, wording.place_at(column.collClause->location));
  }
  const std::size_t start = wording.find("default", wording.place_at((*own)->location)) + 1;
  wording.replace(start, end, cat("(", literal, ")"));
  return cat("SET DEFAULT ", wording.between(start, end));
}

// The source sends the values that a function of the time gives, but takes such a literal for a constant.
bool conversion_reads_clock(const Wording& wording, const ColumnDef& column) {
  constexpr auto kWords = std::to_array<std::string_view>({"now", "today", "tomorrow", "yesterday"});
  const std::size_t start = wording.place_at(column.location);
  for (std::size_t i = wording.find("using", start); i < wording.next_comma(start); ++i) {
    const std::string literal = wording.tokens()[i].literal.value_or("");
    const auto is_it = [&](std::string_view word) { return pg_strcasecmp(word.data(), literal.c_str()) == 0; };
    if (std::ranges::any_of(kWords, is_it)) return true;
  }
  return false;
}

// Returns the statements to run right after it.
std::vector<std::string> adapt_steps(Wording& wording, const AlterTableStmt& command, const ddl::Statement& statement) {
  const format::DdlRecord& record = statement.record;
  if (!record.local_conversions.empty() && !record.is_users_text) {
    ddl::refuse_inexact(statement, "its USING clause calls a temporary function of the source");
  }
  for (std::size_t i = 0; record.is_optional && i < wording.end(); ++i) {
    if (wording.word(i) == "drop" && wording.word(i + 1) == "constraint" && wording.word(i + 3) != "exists") {
      wording.replace(i + 2, i + 2, "IF EXISTS");
    }
  }
  const RangeVar& table = *command.relation;
  std::vector<std::string> sequels;
  for (const AlterTableCmd* step : pg::items<AlterTableCmd>(command.cmds)) {
    if (step->subtype == AT_AlterColumnType && !record.is_users_text &&
        conversion_reads_clock(wording, *as<ColumnDef>(step->def))) {
      ddl::refuse_inexact(statement, "its USING clause reads the clock, which a link cannot set back");
    }
    if (step->subtype != AT_AddColumn) continue;
    for (const auto& [column, literal] : record.backfills) {
      if (column != as<ColumnDef>(step->def)->colname) continue;
      const std::string restore = backfill(wording, *as<ColumnDef>(step->def), literal);
      if (ddl::sets_default(command, column)) continue;
      sequels.push_back(cat("ALTER TABLE IF EXISTS ",
                            table.schemaname != nullptr ? pg::quoted(table.schemaname) + "." : "",
                            pg::quoted(table.relname), " ALTER COLUMN ", pg::quoted(column), " ", restore));
    }
  }
  return sequels;
}

// Each part of a DROP is its command's words, perhaps IF EXISTS, one object, and perhaps CASCADE.
std::string joined_drop(std::span<const ddl::Statement> parts) {
  const format::DdlRecord& first = parts.front().record;
  const auto command_words = static_cast<std::size_t>(std::ranges::count(first.command_type, ' ')) + 1;
  const bool cascades = first.text.ends_with(" CASCADE");
  bool may_be_missing = false;
  std::string objects;
  for (const ddl::Statement& part : parts) {
    Node* command = ddl::parse_replayable(part)->stmt;
    if (!IsA(command, DropStmt)) throw damaged_batch("a DROP has the text of another statement");
    const Wording wording(part.record.text);
    const bool has_if_exists = as<DropStmt>(command)->missing_ok;
    may_be_missing |= has_if_exists;
    objects += cat(objects.empty() ? "" : ", ",
                   wording.between(command_words + (has_if_exists ? 2 : 0), wording.end() - (cascades ? 1 : 0)));
  }
  return cat(first.command_type, may_be_missing ? " IF EXISTS " : " ", objects, cascades ? "CASCADE" : "");
}

std::vector<std::string> texts_for(std::span<const ddl::Statement> statements, link::JoinedTransaction& far,
                                   bool& may_be_absent) {
  const ddl::Statement& statement = statements.front();
  Node* command = ddl::parse_replayable(statement)->stmt;
  Wording wording(statements.size() > 1 ? joined_drop(statements) : statement.record.text);
  std::vector<std::string> texts;
  if (statements.size() == 1) drop_concurrently(wording, command);
  name_far_database(wording, command, far);
  name_session_user(wording, command, statement.record);
  give_partition_bound(wording, command, statement.record);
  if (IsA(command, AlterTableStmt)) texts = adapt_steps(wording, *as<AlterTableStmt>(command), statement);
  texts.insert(texts.begin(), wording.text());
  may_be_absent =
      statement.record.is_optional && !IsA(command, DropStmt) && ddl::step_of(command, AT_DropConstraint) == nullptr;
  // The pieces came from a sender. Together they must still be single statements of the kinds that travel.
  ddl::Statement adapted = statement;
  for (const std::string& text : texts) {
    adapted.record.text = text;
    ddl::parse_replayable(adapted);
  }
  return texts;
}

}  // namespace

void execute_at_far_end(std::int32_t apply_id, link::JoinedTransaction& far,
                        std::span<const ddl::Statement> statements) {
  const format::DdlRecord& record = statements.front().record;
  const format::DdlRecord::Pairs settings = ddl::settings_for(record, "");
  std::vector<std::string> texts;
  bool may_be_absent = false;
  pg::run_as(GetUserId(), [&] {
    for (const auto& [name, value] : settings) {
      if (name == "standard_conforming_strings" || name == "backslash_quote")
        pg::set_in_scope(name.c_str(), value.c_str());
    }
    texts = texts_for(statements, far, may_be_absent);
  });
  std::vector<ddl::queries::NamedPart> made = queries::run_ddl(apply_id, record, texts, settings, may_be_absent);
  const std::vector<std::string> renames = ddl::ChosenNames::renames(std::move(made), record.chosen_names);
  if (renames.empty() || record.is_users_text) return;
  format::DdlRecord renaming;
  renaming.role = record.role;
  renaming.is_by_superuser = record.is_by_superuser;
  queries::run_ddl(apply_id, renaming, renames, {}, false);
}

}  // namespace streams::apply::remote
