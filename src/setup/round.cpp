#include "pg/server.h"

#include "setup/round.h"

#include "setup/copier.h"
#include "setup/dump.h"
#include "setup/two_way_resync.h"
#include "pg/query.h"
#include "propagation/handshake.h"
#include "runtime/fault_point.h"

namespace streams::instantiate {
namespace {

class Round {
 public:
  Round(SetUp& set_up, const Operation& operation) : set_up_(set_up), operation_(operation) {}

  void run() {
    await_old_transactions();
    create_definitions();
    if (operation_.mode == "RESYNC") await_destinations_writes(set_up_, operation_.id);
    const CopySnapshot snapshot([this](Scn scn) { survey(scn); });
    propagation::check_history_for_copy(set_up_.route().propagation_id, snapshot.scn());
    std::vector<TableCopy> copies = record_tables(snapshot.scn());
    define();
    if (is_first()) open_wider_scopes();
    runtime::reach(runtime::FaultPoint::CopyAfterDefinitions);
    Copier(set_up_, snapshot, operation_.parallelism).run(copies);
    CopySnapshot::release();
  }

 private:
  struct Load {
    std::string id;
    bool is_missing = false;
    std::string state;
    std::string done_scn;
  };

  struct Table {
    std::string schema;
    std::string name;
    Oid relation;
    Load load;
    TableReader reader;
  };

  bool is_first() const { return operation_.step == "DEFINE"; }

  // The slot would wait for them too, but could not say for whom.
  void await_old_transactions() {
    const Oid bound = ReadNextTransactionId();
    set_up_.await([&] {
      return pg::query_value<std::optional<std::string>>(
          "SELECT coalesce(streams_catalog.start_blocker(true), streams_catalog.transaction_before($1::text::xid))",
          bound);
    });
  }

  Load begin_load(const std::string& request) {
    const auto answer = set_up_.ask("SELECT streams_catalog.receiver_begin_load($1::jsonb)", {request});
    const auto [id, is_missing, state, done_scn] = pg::query<std::string, bool, std::string, std::string>(
        "SELECT * FROM jsonb_to_record($1::jsonb) AS (load_id text, is_missing boolean, state text, done_scn text)",
        answer)[0];
    return {id, is_missing, state, done_scn};
  }

  void close_empty_load(const Load& load, Scn scn) {
    while (load.state != "DONE" && set_up_.ask("SELECT streams_catalog.receiver_close_load($1::int, $2::pg_lsn, 0)",
                                               {load.id, cat(scn)}) != "t") {
    }
  }

  void survey(Scn scn) {
    runtime::reach(runtime::FaultPoint::CopyAfterSnapshot);
    bool needs_dump = is_first() && !wider_scopes().empty();
    for (const auto& [schema, name, relation, has_changed] : pg::query<std::string, std::string, Oid, bool>(
             "SELECT * FROM streams_catalog.tables_to_copy($1)", operation_.id)) {
      const Load load = begin_load(pg::query_value<std::string>(
          "SELECT streams_catalog.load_request($1, ($2, $3), $4, $5)", operation_.id, schema, name, relation, scn));
      needs_dump |= load.is_missing;
      tables_.push_back(
          {schema, name, relation, load, TableReader(operation_.mode == "DDL_ONLY" ? InvalidOid : relation)});
      if (is_one_by_one() && !is_first() && !has_changed) break;
    }
    if (needs_dump) dump_ = dump_definitions(operation_.id, set_up_.route().owner);
  }

  bool is_one_by_one() const { return operation_.mode == "ONE_BY_ONE"; }

  std::vector<TableCopy> record_tables(Scn scn) {
    for (const Table& table : tables_) {
      if (!OidIsValid(table.relation)) close_empty_load(table.load, scn);
    }
    std::vector<TableCopy> copies;
    pg::in_transaction([&] {
      for (Table& table : tables_) {
        const auto copy_id = pg::query_value<std::int32_t>(
            "SELECT streams_catalog.note_surveyed($1, ($2, $3), $4, $5, $6, $7)", operation_.id, table.schema,
            table.name, table.relation, table.reader.pages(), table.load.state, table.load.done_scn);
        if (copy_id == 0 || (is_one_by_one() && !copies.empty())) continue;
        copies.push_back({copy_id, table.load.id, std::move(table.reader)});
        if (operation_.mode == "DDL_ONLY") copies.back().stage = TableCopy::Stage::Closing;
      }
      pg::execute(
          R"(UPDATE streams_catalog.operation SET scn = coalesce(scn, $2), copy_began = coalesce(copy_began, now())
                     WHERE operation_id = $1)",
          operation_.id, scn);
    });
    return copies;
  }

  void define() {
    if (dump_.empty()) return;
    std::string relations;
    for (const Table& table : tables_) relations += cat(relations.empty() ? "" : ",", table.relation);
    const auto request =
        pg::query_value<std::string>("SELECT streams_catalog.definitions_request($1, $2::jsonb, $3::oid[])",
                                     operation_.id, dump_, cat("{", relations, "}"));
    set_up_.ask("SELECT streams_catalog.receiver_owe_definitions($1::jsonb)", {request});
    const auto apply = pg::query_value<std::string>("SELECT streams_catalog.operation_request($1)", operation_.id);
    pg::execute("SELECT streams_catalog.note_sent_triggers($1::jsonb, $2::text[])", std::exchange(dump_, {}),
                set_up_.ask("SELECT streams_catalog.receiver_owed_triggers($1::jsonb)", {apply}));
    create_definitions();
  }

  // Also what an earlier round has left unmade.
  void create_definitions() {
    const auto request = pg::query_value<std::string>("SELECT streams_catalog.operation_request($1)", operation_.id);
    while (set_up_.ask("SELECT streams_catalog.receiver_create_definitions($1::jsonb)", {request}) == "t") {
    }
  }

  std::vector<std::tuple<std::string, Scn>> wider_scopes() const {
    return pg::query<std::string, Scn>(
        R"(SELECT streams_catalog.load_request($1, scope, NULL, scn), scn
           FROM streams_catalog.operation, unnest(scopes) AS scope WHERE operation_id = $1 AND object_name IS NULL)",
        operation_.id);
  }

  // Each known table now has a load of its own, so a schema's SCN counts only for what is created later.
  void open_wider_scopes() {
    for (const auto& [request, scn] : wider_scopes()) close_empty_load(begin_load(request), scn);
    pg::execute("UPDATE streams_catalog.operation SET step = 'COPY' WHERE operation_id = $1", operation_.id);
  }

  SetUp& set_up_;
  const Operation& operation_;
  std::vector<Table> tables_;
  std::string dump_;
};

}  // namespace

void run_round(SetUp& set_up, const Operation& operation) { Round(set_up, operation).run(); }

}  // namespace streams::instantiate
