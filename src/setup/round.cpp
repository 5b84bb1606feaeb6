#include "pg/server.h"

#include "setup/round.h"

#include "setup/copier.h"
#include "setup/downstream_snapshot.h"
#include "setup/dump.h"
#include "setup/local_snapshot.h"
#include "setup/two_way_resync.h"
#include "pg/query.h"
#include "propagation/handshake.h"
#include "runtime/fault_point.h"

namespace streams::setup {
namespace {

// Each may lock a table at the destination.
constexpr std::size_t kLoadsAtOnce = 100;

std::unique_ptr<CopySnapshot> snapshot_for(const Route& route, const Operation& operation) {
  if (route.is_downstream) return std::make_unique<DownstreamSnapshot>(route, operation.parallelism);
  return std::make_unique<LocalSnapshot>(route.owner);
}

class Round {
 public:
  Round(SetUp& set_up, const Operation& operation) : set_up_(set_up), operation_(operation) {}

  void run() {
    if (operation_.is_join) set_up_.await([&] { return queries::prepare_join(operation_.id); });
    await_old_transactions();
    create_definitions();
    if (operation_.mode == Mode::Resync) await_destinations_writes(set_up_, operation_.id);
    set_up_.note_waiting("the snapshot and the source's definitions");
    runtime::reach(runtime::FaultPoint::CopyBeforeSnapshot);
    snapshot_->take([this] { list_tables(); });
    propagation::check_history_for_copy(set_up_.route().propagation_id, snapshot_->scn());
    std::vector<TableCopy> copies = record_tables(snapshot_->scn());
    define();
    if (is_first()) open_wider_scopes();
    set_up_.note_waiting("");
    runtime::reach(runtime::FaultPoint::CopyAfterDefinitions);
    Copier(set_up_, *snapshot_, operation_.parallelism).run(copies);
    snapshot_->release();
  }

 private:
  using Load = queries::Load;

  struct Table {
    queries::TableToCopy source;
    Load load;
    std::unique_ptr<TableReader> reader;
  };

  bool is_first() const { return operation_.step == Step::Define; }

  // Creating the slot would wait for open transactions anyway. Waiting here lets dba_streams_instantiation show which.
  void await_old_transactions() {
    const TransactionId next = ReadNextTransactionId();
    const pg::Time since{GetCurrentTimestamp()};
    if (set_up_.route().is_downstream) queries::request_mark();
    set_up_.await([&] { return queries::snapshot_blocker(set_up_.route(), next, since); });
  }

  std::vector<Load> begin_loads(const std::string& requests) {
    return queries::parse_loads(set_up_.ask(queries::kBeginLoads, {requests}));
  }

  void close_empty_load(const Load& load, Scn scn) {
    while (load.state != LoadState::Done && set_up_.ask(queries::kCloseLoad, {load.id, cat(scn), "0"}) != "true") {
    }
  }

  void list_tables() {
    const std::string& exported = snapshot_->exported_name();
    runtime::reach(runtime::FaultPoint::CopyAfterSnapshot);
    bool needs_dump = is_first() && !queries::wider_scopes(operation_.id).empty();
    std::vector<queries::TableToCopy> open = queries::tables_to_copy(operation_.id, exported);
    if (is_one_by_one() && !is_first()) {
      const auto unchanged = std::ranges::find(open, false, &queries::TableToCopy::has_changed);
      if (unchanged != open.end()) open.erase(unchanged + 1, open.end());
    }
    while (tables_.size() < open.size()) {
      const auto some = std::span(open).subspan(tables_.size(), std::min(kLoadsAtOnce, open.size() - tables_.size()));
      const std::vector<Load> loads =
          begin_loads(queries::load_requests(operation_.id, exported, some, snapshot_->scn()));
      std::vector<Oid> read;
      for (const auto& table : some) read.push_back(operation_.mode == Mode::DdlOnly ? InvalidOid : table.relation);
      auto readers = snapshot_->readers_of(read);
      for (std::size_t i = 0; i < some.size(); ++i) {
        tables_.push_back({some[i], loads.at(i), std::move(readers.at(i))});
        needs_dump |= loads[i].is_missing;
      }
    }
    if (!needs_dump) return;
    definitions_ =
        queries::definitions_request(operation_.id, exported, dump_definitions(set_up_, operation_.id, exported), open);
  }

  bool is_one_by_one() const { return operation_.mode == Mode::OneByOne; }

  // Brings the table's status in line with its load at the destination. Returns the copy's id if there is one to make.
  std::optional<std::int32_t> record_table(const Table& table) const {
    if (!OidIsValid(table.source.relation)) {
      queries::forget_copy(operation_.id, table.source);
      return std::nullopt;
    }
    // The destination may have ended the load just before this end crashed.
    const bool is_done = table.load.state == LoadState::Done;
    if (is_done && table.load.done_scn != kNoScn &&
        queries::mark_copied(operation_.id, table.source, table.load.done_scn))
      return std::nullopt;
    const std::int32_t copy_id = queries::reset_copy(operation_.id, table.source, table.reader->pages());
    if (copy_id == 0) return std::nullopt;
    if (table.load.state == LoadState::Loading) return copy_id;
    const char* cause = is_done ? "it has taken the name of a table that was copied already; call resync_table for it"
                                : "its copy failed, and the cause was lost in a restart";
    queries::mark_failed(copy_id, table.load.failure.empty() ? cause : table.load.failure.c_str());
    return std::nullopt;
  }

  std::vector<TableCopy> record_tables(Scn scn) {
    for (const Table& table : tables_) {
      if (!OidIsValid(table.source.relation)) close_empty_load(table.load, scn);
    }
    std::vector<TableCopy> copies;
    pg::in_transaction([&] {
      for (Table& table : tables_) {
        const std::optional<std::int32_t> copy_id = record_table(table);
        if (!copy_id || table.load.is_late || (is_one_by_one() && !copies.empty())) continue;
        copies.push_back({*copy_id, table.load.id, std::move(table.reader)});
        if (operation_.is_repair) copies.back().digest.emplace(raw(scn), copies.back().reader->pages());
        if (copies.back().reader->is_small() && !operation_.is_repair) copies.back().stage = TableCopy::Stage::Whole;
        if (operation_.mode == Mode::DdlOnly) copies.back().stage = TableCopy::Stage::Closing;
      }
      queries::note_snapshot(operation_.id, scn);
    });
    return copies;
  }

  void define() {
    if (definitions_.empty()) return;
    set_up_.note_waiting("the destination to create the definitions");
    set_up_.ask(queries::kSendDefinitions, {definitions_});
    const std::string sent = std::exchange(definitions_, {});
    if (!set_up_.route().is_downstream) {
      queries::note_sent_triggers(sent,
                                  set_up_.ask(queries::kListNewTriggers, {queries::operation_request(operation_.id)}));
    }
    create_definitions();
  }

  // Also what an earlier round has left unmade.
  void create_definitions() {
    const std::string request = queries::operation_request(operation_.id);
    while (set_up_.ask(queries::kCreateDefinitions, {request}) == "t") {
    }
  }

  // Every table that exists now has a load of its own. So the schema's or global load can end, and its SCN then applies
  // only to tables that are created later.
  void open_wider_scopes() {
    for (const auto& [request, scn] : queries::wider_scopes(operation_.id))
      close_empty_load(begin_loads(request).at(0), scn);
    queries::set_step(operation_.id, Step::Copy);
  }

  SetUp& set_up_;
  const Operation& operation_;
  std::unique_ptr<CopySnapshot> snapshot_ = snapshot_for(set_up_.route(), operation_);
  std::vector<Table> tables_;
  std::string definitions_;
};

}  // namespace

void run_round(SetUp& set_up, const Operation& operation) { Round(set_up, operation).run(); }

}  // namespace streams::setup
