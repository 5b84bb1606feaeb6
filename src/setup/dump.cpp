// pg_dump makes an archive, and pg_restore turns it into a script whose comments say what each statement is part of.
#include "pg/server.h"

#include "setup/dump.h"

#include "setup/program.h"
#include "link/connection.h"
#include "pg/function.h"
#include "pg/memory.h"
#include "pg/query.h"
#include "setup/own_login.h"

extern "C" {
#include "parser/parser.h"
#include "utils/json.h"
}

namespace streams::setup {
namespace {

std::string conninfo_item(const std::string& keyword, const std::string& value) {
  std::string item = keyword + "='";
  for (const char letter : value) {
    if (letter == '\'' || letter == '\\') item += '\\';
    item += letter;
  }
  return item + "' ";
}

// What to dump: an exported snapshot, and patterns for the tables to leave out.
struct Extent {
  std::string snapshot;
  std::vector<std::string> unwanted_tables;
};

std::string archive_of(const Extent& extent, const link::LinkOptions& login, pg::Milliseconds network_timeout) {
  std::vector<std::string> environment{"LC_ALL=C",
                                       "PGOPTIONS=-c standard_conforming_strings=on -c quote_all_identifiers=off"};
  std::string conninfo;
  for (const auto& [keyword, value] : login.keywords) {
    if (keyword == "password") environment.push_back("PGPASSWORD=" + value);
    // Anybody can read a command line.
    const bool is_secret = keyword.ends_with("password") || keyword.ends_with("_secret") || keyword.ends_with("_key");
    if (!is_secret && keyword != "application_name") conninfo += conninfo_item(keyword, value);
  }
  std::vector<std::string> arguments{
      "--format=custom",
      "--schema-only",
      "--no-password",
      "--no-privileges",
      "--no-subscriptions",
      "--no-publications",
      cat("--encoding=", GetDatabaseEncodingName()),
      "--snapshot=" + extent.snapshot,
      "--dbname=" + conninfo,
  };
  for (const std::string& pattern : extent.unwanted_tables) arguments.push_back("--exclude-table=" + pattern);
  return run_client("pg_dump", std::move(arguments), std::move(environment), network_timeout);
}

// The script may be bracketed by psql's \restrict and \unrestrict, with a random key that no user's text can hold.
void remove_psql_commands(std::string& script) {
  const std::size_t start = script.find("\n\\restrict ");
  if (start == std::string::npos || start > script.find("\nSET ")) return;
  const std::string line = script.substr(start + 2, script.find('\n', start + 1) - start - 2);
  for (const std::string& command : {"\\" + line, "\\un" + line}) {
    for (std::size_t at = 0; (at = script.find(command, at)) != std::string::npos;) script.erase(at, command.size());
  }
}

struct Entry {
  int id = 0;
  Oid class_id = InvalidOid;
  Oid object_id = InvalidOid;
  std::string kind;
  std::string dependencies;
  std::string statements;
};

// Reads the comments before a statement, which only pg_restore can have written, and returns the statement.
std::string_view read_heading(std::string_view text, std::vector<Entry>& entries) {
  constexpr std::string_view kDependencies = "-- Dependencies: ";
  constexpr std::string_view kType = "; Type: ";
  while (text.starts_with('\n') || text.starts_with("--")) {
    const std::string line(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    Entry next;
    // NOLINTNEXTLINE(cert-err34-c): the numbers are the program's own
    if (sscanf(line.c_str(), "-- TOC entry %d (class %u OID %u)", &next.id, &next.class_id, &next.object_id) == 3) {
      entries.push_back(next);
    } else if (!entries.empty() && line.starts_with(kDependencies)) {
      entries.back().dependencies = line.substr(kDependencies.size());
      std::ranges::replace(entries.back().dependencies, ' ', ',');
    } else if (const std::size_t type = line.rfind(kType); !entries.empty() && type != std::string::npos) {
      const std::string rest = line.substr(type + kType.size());
      entries.back().kind = rest.substr(0, rest.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ "));
    }
  }
  return text;
}

std::string json_string(const std::string& text) {
  return pg::call([&] {
    StringInfoData out;
    initStringInfo(&out);
    escape_json(&out, text.c_str());
    return out.data;
  });
}

// The server's parser finds where statements end, so a function's body cannot pose as a heading.
std::string entries_of(const std::string& script) {
  const pg::Arena parse_memory;
  const pg::MemoryScope scope(parse_memory);
  const List* parsed = pg::call([&] { return raw_parser(script.c_str(), RAW_PARSE_DEFAULT); });
  std::vector<Entry> entries;
  std::size_t start = 0;
  for (int i = 0; i < list_length(parsed); ++i) {
    const auto* statement = static_cast<const RawStmt*>(list_nth(parsed, i));
    const std::size_t end = statement->stmt_location + statement->stmt_len;
    const std::string text(read_heading(std::string_view(script).substr(start, end - start), entries));
    start = end + 1;
    if (entries.empty() || IsA(statement->stmt, VariableSetStmt)) continue;
    std::string& statements = entries.back().statements;
    statements += cat(statements.empty() ? "" : ",", json_string(text));
  }
  std::string json;
  for (const Entry& entry : entries) {
    // It holds a password.
    if (entry.kind == "USER MAPPING") continue;
    json += cat(json.empty() ? "" : ",", R"({"id":)", entry.id, R"(,"class":)", entry.class_id, R"(,"object":)",
                entry.object_id, R"(,"kind":")", entry.kind, R"(","dependencies":[)", entry.dependencies,
                R"(],"statements":[)", entry.statements, "]}");
  }
  return cat("[", json, "]");
}

// Owners and privileges are left to access_of.
std::string dump(const Extent& extent, const link::LinkOptions& login, pg::Milliseconds timeout) {
  std::string archive;
  try {
    archive = archive_of(extent, login, timeout);
  } catch (const ProgramFailure&) {
    // Its exit status does not tell a lost connection from a cause that lasts.
    archive = archive_of(extent, login, timeout);
  }
  std::string script =
      run_program("pg_restore", {"--verbose", "--no-owner", "--no-tablespaces", "--no-table-access-method", "--file=-"},
                  {"LC_ALL=C"}, archive);
  remove_psql_commands(script);
  return entries_of(script);
}

// Another server's backend cannot be seen from here, so one that waits for a lock would count as silent.
std::string dump_elsewhere(const Extent& extent, const link::LinkOptions& login) {
  constexpr int kPatience = 20;
  return dump(extent, login, kPatience * login.network_timeout);
}

}  // namespace

std::string dump_definitions(SetUp& set_up, std::int32_t operation_id, const std::string& snapshot) {
  const Route& route = set_up.route();
  const Oid own_link = queries::link_to_source(operation_id);
  if (route.is_downstream)
    return dump_elsewhere({snapshot, queries::unwanted_tables(operation_id, snapshot)},
                          link::options_of(own_link, route.owner));
  const link::LinkOptions login = own_login(route.owner, own_link);
  const Extent extent{queries::export_snapshot(), queries::unwanted_tables(operation_id, snapshot)};
  const std::optional<Failure> failure = login_failure(login);
  if (!failure) return dump(extent, login, set_up.network_timeout());
  if (!OidIsValid(own_link)) {
    auto entries = set_up.ask(queries::kDump,
                              {route.source_database, extent.snapshot, queries::array_literal(extent.unwanted_tables)});
    if (entries) return std::move(*entries);
  }
  throw Failure(*failure);
}

// dump_over_link(server, role, snapshot, unwanted_tables)
STREAMS_FUNCTION(dump_over_link) {
  Extent extent{.snapshot = std::string(pg::text_argument(fcinfo, 2)), .unwanted_tables = {}};
  pg::read_datum(PG_GETARG_DATUM(3), TEXTARRAYOID, extent.unwanted_tables);
  return pg::result(fcinfo, dump_elsewhere(extent, link::options_of(PG_GETARG_OID(0), PG_GETARG_OID(1))));
}

}  // namespace streams::setup
