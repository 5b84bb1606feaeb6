#include "pg/server.h"

#include "apply/transaction/admission.h"

#include "apply/transaction/held_changes.h"
#include "apply/mapping/oracle_numbers.h"
#include "ddl/subject.h"
#include "messages/delivery.h"
#include "pg/names.h"
#include "rules/load_rules.h"
#include "apply/queries.h"

namespace streams::apply {
namespace {

[[noreturn]] void refuse_overtaken_ddl(const format::TableName& table) {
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
  std::vector<std::int32_t> reading;
  if (rules_.has_code()) reading = queries::rules_that_may_read(apply_id_);
  reading_rules_ = {reading.begin(), reading.end()};
}

void Admission::forget() {
  verdicts_.clear();
  postponed_claims_.clear();
  events_ = {};
  evaluator_.prune();
}

Admission::Verdict& Admission::verdict_of(const format::Table& table) {
  if (const auto known = verdicts_.find(table.id()); known != verdicts_.end()) return known->second;
  Verdict verdict;

  verdict.is_ddl = table.is_ddl;
  verdict.lineage = pg::local_lineage(table);
  verdict.former_names = pg::local_names(table.former_names, pg::encoding_of(table));
  verdict.rules = rules::rules_for(rules_, table, lane_.source_database);
  const auto reads = [&](const rules::Rule& rule) { return reading_rules_.contains(rule.id); };
  verdict.may_read_rows = verdict.rules.find(false, kNoScn, reads) != nullptr;
  return verdicts_[table.id()] = std::move(verdict);
}

bool Admission::may_read_rows(std::span<const format::Change> changes) {
  const auto reads = [&](const format::Change& change) { return verdict_of(*change.table).may_read_rows; };
  return !reading_rules_.empty() && std::ranges::any_of(changes, reads);
}

void Admission::deliver_messages(const format::Batch::Section& section) const {
  messages::deliver(apply_id_, lane_.source_database, section);
}

bool Admission::is_holding() const {
  return std::ranges::any_of(verdicts_, [](const auto& entry) { return entry.second.load_id > 0; });
}

void Admission::admit(format::Change& change, const format::Transaction& transaction, std::vector<Admitted>& admitted,
                      Uninstantiated uninstantiated) {
  const Scn commit_scn = transaction.commit_scn;
  Verdict& verdict = verdict_of(*change.table);

  if (is_table_event(change)) return take_event(verdict, change, transaction);
  const bool passes = verdict.rules.passes(!change.tag.empty());
  if (is_held(verdict, change, transaction)) {
    if (verdict.is_ddl && passes) events_.note_statement(change, commit_scn);
    return;
  }
  if (!passes) return;
  if (is_covered(verdict, commit_scn)) {
    if (!verdict.is_ddl || !queries::has_scn_of_resync(apply_id_, verdict.lineage.back())) return;
    if (uninstantiated == Uninstantiated::Refuse) refuse_overtaken_ddl(verdict.lineage.back());
  }
  if (change.command == format::Command::Missed) {
    refuse_gap(verdict,
               cat("a transaction that had begun before the capture's rule changed it, and committed at ", commit_scn));
  }
  const auto results = evaluator_.pass(verdict.rules, change, {lane_.source_database, transaction});
  if (results.empty()) return;
  if (verdict.is_ddl) events_.note_statement(change, commit_scn);
  if (verdict.instantiation_scn || uninstantiated == Uninstantiated::Refuse) check_complete(verdict, *change.table);
  admitted_count_ += std::ssize(results);
  for (format::Change* result : results) {
    admitted.push_back(
        {result, result->table == change.table ? verdict.target_names : names_of(*result->table, verdict)});
  }
}

// A table event is never held, since it is what starts or stops the holding of its table's changes.
void Admission::take_event(Verdict& verdict, format::Change& event, const format::Transaction& transaction) {
  if (!verdict.rules.passes(!event.tag.empty()) || is_covered(verdict, transaction.commit_scn)) return;
  for (const format::Change* result : evaluator_.pass(verdict.rules, event, {lane_.source_database, transaction})) {
    events_.take(apply_id_, *result, names_of(*result->table, verdict), transaction.commit_scn);
  }
  expire();
}

std::span<const format::TableName> Admission::names_of(const format::Table& transformed, Verdict& verdict) {
  std::vector<format::TableName>& names = verdict.transformed_names[transformed.id()];
  if (!names.empty()) return names;
  const std::vector<format::TableName> lineage = pg::local_lineage(transformed);
  if (lineage == verdict.lineage) return names = verdict.target_names;
  // A renamed table's rows must not fall back on a table that has one of the old names.
  std::copy_if(lineage.rbegin(), lineage.rend(), std::back_inserter(names),
               [&](const format::TableName& name) { return std::ranges::count(verdict.lineage, name) == 0; });
  if (names.empty()) names.push_back(lineage.back());
  return names;
}

std::span<const format::TableName> Admission::names_for_retry(const format::Table& source, Scn commit_scn) {
  Verdict& verdict = verdict_of(source);
  if (is_covered(verdict, commit_scn)) return {};
  if (!verdict.load_id) check_not_loading(apply_id_, verdict.lineage);
  verdict.load_id = 0;
  check_complete(verdict, source);
  return verdict.target_names;
}

bool Admission::is_held(Verdict& verdict, const format::Change& change, const format::Transaction& transaction) const {
  while (!takes_copied_rows_) {
    if (!verdict.load_id) verdict.load_id = load_of(apply_id_, verdict.lineage, released_load_);
    if (verdict.load_id == 0 || (verdict.is_ddl && queries::lets_ddl_pass(*verdict.load_id))) break;
    if (hold(*verdict.load_id, lane_, change, transaction)) return true;
    verdict.load_id.reset();
  }
  return false;
}

bool Admission::is_covered(Verdict& verdict, Scn commit_scn) const {
  if (verdict.target_names.empty()) load_instantiation(verdict);
  return !takes_copied_rows_ && verdict.instantiation_scn && commit_scn <= *verdict.instantiation_scn;
}

// The most specific instantiation SCN counts. Changes are written to the topmost table of the lineage that has an SCN
// of its own, or else to the topmost.
void Admission::load_instantiation(Verdict& verdict) const {
  std::vector<format::TableName> others;
  std::optional<queries::Instantiation> nearest;
  for (const format::TableName& name : verdict.lineage) {
    const auto found = queries::instantiation(apply_id_, name, verdict.is_ddl);
    if (found && (!nearest || found->distance < nearest->distance)) nearest = found;
    auto& list = found && found->distance == 0 ? verdict.target_names : others;
    list.insert(list.begin(), name);
  }
  // A partition that is being detached concurrently has left its parent before the statement arrives.
  for (const format::TableName& name : verdict.former_names) {
    if (!nearest) nearest = queries::instantiation(apply_id_, name, verdict.is_ddl);
  }
  verdict.target_names.insert(verdict.target_names.end(), others.begin(), others.end());
  if (nearest) verdict.instantiation_scn = nearest->scn;
}

// Every change after the instantiation SCN must arrive, and only once.
void Admission::check_complete(Verdict& verdict, const format::Table& table) {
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
  const format::TableName& name = verdict.lineage.front();
  if (!postpones_claims_) {
    claim_route(name);
  } else if (!queries::has_route(apply_id_, name, lane_.lane_id)) {
    postponed_claims_.push_back(name);
  }
  verdict.is_route_checked = true;
}

void Admission::make_postponed_claims() {
  for (const format::TableName& name : std::exchange(postponed_claims_, {})) claim_route(name);
}

void Admission::claim_route(const format::TableName& name) const {
  if (queries::claim_route(apply_id_, name, lane_.lane_id) == lane_.lane_id) return;
  throw Failure(sqlstate::kNotReady, cat("table ", name, " of ", lane_.source_database, " arrives by a second route"),
                "Its changes would be applied twice. Remove one of the routes. If a new capture has replaced the old, "
                "copy the table again and set its instantiation SCN.");
}

void Admission::refuse_gap(const Verdict& verdict, std::string_view cause) const {
  const std::string state = verdict.instantiation_scn ? cat("instantiation SCN ", *verdict.instantiation_scn, ", but ")
                                                      : "no instantiation SCN, and ";
  Failure failure =
      gap(cat("table ", verdict.target_names.front(), " of ", lane_.source_database, " has ", state, cause));
  failure.hint = cat(failure.hint,
                     " Or else take an SCN there with streams.get_system_change_number(), bring the table to that "
                     "state, set it as the table's instantiation SCN, and start the apply.");
  throw Failure(failure);
}

}  // namespace streams::apply
