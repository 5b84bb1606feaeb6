#include "pg/server.h"

#include "apply/transaction/admission.h"

#include "apply/transaction/held_changes.h"
#include "apply/mapping/oracle_numbers.h"
#include "ddl/subject.h"
#include "messages/delivery.h"
#include "pg/names.h"
#include "pg/query.h"
#include "rules/load_rules.h"

namespace streams::apply {
namespace {

[[noreturn]] void refuse_overtaken_ddl(const core::TableName& table) {
  throw Failure(sqlstate::kNotReady,
                cat("DDL on table ", table, " had not been applied when resync_table replaced its rows"),
                "Give the table the source's definition, call resync_table again, and retry any queued transaction.",
                kNoInstantiationScn);
}

}  // namespace

void Admission::reload() {
  forget();
  evaluator_.forget();
  rules_ = rules::load_rules(apply_id_);
  reading_rules_.clear();
  for (const auto& [rule_id] : pg::query<std::int32_t>(
           R"(SELECT rule_id
              FROM streams_catalog.dated_rule,
                   unnest(condition_functions || (transform_function || '(streams.lcr)')) AS signature
              WHERE process_id = $1
                AND (SELECT provolatile FROM pg_proc WHERE oid = to_regprocedure(signature)) <> 'i')",
           apply_id_)) {
    reading_rules_.insert(rule_id);
  }
}

void Admission::forget() {
  verdicts_.clear();
  events_ = {};
  evaluator_.tidy();
}

Admission::Verdict& Admission::verdict_of(const core::Table& table) {
  if (const auto known = verdicts_.find(table.id()); known != verdicts_.end()) return known->second;
  Verdict verdict;
  verdict.is_beat = heartbeat::is_beat(table);
  verdict.is_ddl = table.is_ddl;
  verdict.lineage = pg::local_lineage(table);
  verdict.former_names = pg::local_names(table.former_names, pg::encoding_of(table));
  verdict.rules = rules::rules_for(rules_, table, lane_.source_database);
  const auto reads = [&](const core::Rule& rule) { return reading_rules_.contains(rule.id); };
  verdict.may_read_rows = verdict.rules.find(false, core::kNoScn, reads) != nullptr;
  return verdicts_[table.id()] = std::move(verdict);
}

bool Admission::may_read_rows(std::span<const core::Change> changes) {
  const auto reads = [&](const core::Change& change) { return verdict_of(*change.table).may_read_rows; };
  return !reading_rules_.empty() && std::ranges::any_of(changes, reads);
}

bool Admission::is_holding() const {
  return std::ranges::any_of(verdicts_, [](const auto& entry) { return entry.second.load_id > 0; });
}

void Admission::admit(core::Change& change, const core::Transaction& transaction, std::vector<Admitted>& admitted,
                      Uninstantiated uninstantiated) {
  const Scn commit_scn = transaction.commit_scn;
  Verdict& verdict = verdict_of(*change.table);
  if (verdict.is_beat) return heartbeat::record_arrival(apply_id_, lane_.source_database, change, transaction);
  if (out_of_step::is_table_event(change)) return take_event(verdict, change, transaction);
  const bool passes = verdict.rules.passes(!change.tag.empty());
  if (is_held(verdict, change, transaction)) {
    if (verdict.is_ddl && passes) events_.note_statement(change, commit_scn);
    return;
  }
  if (!passes) return;
  if (is_covered(verdict, commit_scn)) {
    if (!verdict.is_ddl || !has_scn_of_resync(apply_id_, verdict.lineage.back())) return;
    if (uninstantiated == Uninstantiated::Refuse) refuse_overtaken_ddl(verdict.lineage.back());
  }
  if (change.command == core::Command::Missed) {
    refuse_gap(verdict,
               cat("a transaction that had begun before the capture's rule changed it, and committed at ", commit_scn));
  }
  const auto results = evaluator_.pass(verdict.rules, change, {lane_.source_database, transaction});
  if (results.empty()) return;
  if (verdict.is_ddl) events_.note_statement(change, commit_scn);
  if (verdict.instantiation_scn || uninstantiated == Uninstantiated::Refuse) check_complete(verdict, *change.table);
  for (core::Change* result : results) {
    admitted.push_back(
        {result, result->table == change.table ? verdict.target_names : names_of(*result->table, verdict)});
  }
}

// An event is never held, since it may begin or end a hold.
void Admission::take_event(Verdict& verdict, core::Change& event, const core::Transaction& transaction) {
  if (!verdict.rules.passes(!event.tag.empty()) || is_covered(verdict, transaction.commit_scn)) return;
  for (const core::Change* result : evaluator_.pass(verdict.rules, event, {lane_.source_database, transaction})) {
    events_.take(apply_id_, *result, names_of(*result->table, verdict), transaction.commit_scn);
  }
  expire();
}

std::span<const core::TableName> Admission::names_of(const core::Table& transformed, Verdict& verdict) {
  std::vector<core::TableName>& names = verdict.transformed_names[transformed.id()];
  if (!names.empty()) return names;
  const std::vector<core::TableName> lineage = pg::local_lineage(transformed);
  if (lineage == verdict.lineage) return names = verdict.target_names;
  // A renamed table's rows must not fall back on a table that has one of the old names.
  std::copy_if(lineage.rbegin(), lineage.rend(), std::back_inserter(names),
               [&](const core::TableName& name) { return std::ranges::count(verdict.lineage, name) == 0; });
  if (names.empty()) names.push_back(lineage.back());
  return names;
}

std::span<const core::TableName> Admission::names_for_retry(const core::Table& source, Scn commit_scn) {
  Verdict& verdict = verdict_of(source);
  if (is_covered(verdict, commit_scn)) return {};
  if (!verdict.load_id) check_not_loading(apply_id_, verdict.lineage);
  verdict.load_id = 0;
  check_complete(verdict, source);
  return verdict.target_names;
}

bool Admission::is_held(Verdict& verdict, const core::Change& change, const core::Transaction& transaction) const {
  while (!takes_copied_rows_) {
    if (!verdict.load_id) verdict.load_id = load_of(apply_id_, verdict.lineage, released_load_);
    if (verdict.load_id == 0 || (verdict.is_ddl && out_of_step::lets_ddl_pass(*verdict.load_id))) break;
    if (hold(*verdict.load_id, lane_, change, transaction)) return true;
    verdict.load_id.reset();
  }
  return false;
}

bool Admission::is_covered(Verdict& verdict, Scn commit_scn) const {
  if (verdict.target_names.empty()) load_instantiation(verdict);
  return !takes_copied_rows_ && verdict.instantiation_scn && commit_scn <= *verdict.instantiation_scn;
}

// The nearest SCN, and its distance. A schema's or the global one always governs DDL, but rows only if it is recursive.
// Each distance has a look-up of its own: joined by OR, they would read all the source's rows for each table.
std::optional<std::pair<std::int32_t, Scn>> Admission::find_instantiation(const core::TableName& name,
                                                                          bool is_ddl) const {
  const auto found = pg::query<std::int32_t, Scn>(
      R"(WITH own AS NOT MATERIALIZED (SELECT * FROM streams_catalog.instantiation WHERE source_database = $1)
         SELECT 0, scn FROM own WHERE schema_name = $2 AND object_name = $3
         UNION ALL
         SELECT 1, scn FROM own WHERE schema_name = $2 AND object_name IS NULL AND (is_recursive OR $4)
         UNION ALL
         SELECT 2, scn FROM own WHERE schema_name IS NULL AND object_name IS NULL AND (is_recursive OR $4)
         ORDER BY 1 LIMIT 1)",
      lane_.source_database, name.schema, name.name, is_ddl);
  if (found.empty()) return {};
  return std::make_from_tuple<std::pair<std::int32_t, Scn>>(found.front());
}

// The SCN nearest to the table counts. The target is the topmost name with an SCN of its own, else the topmost.
void Admission::load_instantiation(Verdict& verdict) const {
  std::vector<core::TableName> others;
  std::optional<std::pair<std::int32_t, Scn>> nearest;
  for (const core::TableName& name : verdict.lineage) {
    const auto found = find_instantiation(name, verdict.is_ddl);
    if (found && (!nearest || found->first < nearest->first)) nearest = found;
    auto& list = found && found->first == 0 ? verdict.target_names : others;
    list.insert(list.begin(), name);
  }
  // A partition that is being detached concurrently has left its parent before the statement arrives.
  for (const core::TableName& name : verdict.former_names) {
    if (!nearest) nearest = find_instantiation(name, verdict.is_ddl);
  }
  verdict.target_names.insert(verdict.target_names.end(), others.begin(), others.end());
  if (nearest) verdict.instantiation_scn = nearest->second;
}

// Every change after the instantiation SCN must arrive, and only once.
void Admission::check_complete(Verdict& verdict, const core::Table& table) const {
  if (verdict.is_route_checked || takes_copied_rows_ || (verdict.is_ddl && verdict.instantiation_scn)) return;
  if (verdict.is_ddl) {
    throw Failure(sqlstate::kNotReady,
                  cat("DDL on ", ddl::label_of(verdict.lineage.front()), " of ", lane_.source_database,
                      " has no instantiation SCN"),
                  "Set one with apply_adm.set_schema_instantiation_scn or set_global_instantiation_scn, and retry the "
                  "transaction with apply_adm.execute_error.",
                  kNoInstantiationScn);
  }
  if (!verdict.instantiation_scn) {
    throw Failure(sqlstate::kNotReady,
                  cat("table ", verdict.lineage.back(), " of ", lane_.source_database, " has no instantiation SCN"),
                  "Set it with apply_adm.set_table_instantiation_scn, and retry the transaction with "
                  "apply_adm.execute_error.",
                  kNoInstantiationScn);
  }
  const Scn complete_from = std::max(table.captured_from, lane_.start_scn);
  if (*verdict.instantiation_scn < complete_from)
    refuse_gap(verdict, cat("its changes arrive only from ", complete_from));
  check_route(verdict);
  verdict.is_route_checked = true;
}

void Admission::check_route(const Verdict& verdict) const {
  const core::TableName& name = verdict.lineage.front();
  const auto lane_id = pg::query_value<std::int32_t>(
      R"(WITH added AS (INSERT INTO streams_catalog.table_route VALUES ($1, $2, $3, $4)
                        ON CONFLICT DO NOTHING RETURNING lane_id)
         SELECT coalesce((TABLE added), (SELECT lane_id FROM streams_catalog.table_route
                                         WHERE (process_id, schema_name, object_name) = ($1, $2, $3)), $4))",
      apply_id_, name.schema, name.name, lane_.lane_id);
  if (lane_id == lane_.lane_id) return;
  throw Failure(sqlstate::kNotReady, cat("table ", name, " of ", lane_.source_database, " arrives by a second route"),
                "Its changes would be applied twice. Remove one of the routes. If a new capture has replaced the old, "
                "copy the table again and set its instantiation SCN.");
}

void Admission::refuse_gap(const Verdict& verdict, std::string_view cause) const {
  const std::string state = verdict.instantiation_scn ? cat("instantiation SCN ", *verdict.instantiation_scn, ", but ")
                                                      : "no instantiation SCN, and ";
  Failure failure =
      core::gap(cat("table ", verdict.target_names.front(), " of ", lane_.source_database, " has ", state, cause));
  failure.hint =
      "Take an SCN at the source with streams.get_system_change_number(), bring the table to that state, set it as the "
      "table's instantiation SCN, and start the apply.";
  throw Failure(failure);
}

}  // namespace streams::apply
