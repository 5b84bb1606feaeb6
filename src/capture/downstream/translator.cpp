#include "pg/server.h"

#include "capture/downstream/translator.h"

#include "capture/decoding/prefilter.h"
#include "capture/downstream/journal.h"
#include "pg/query.h"
#include "rules/load_rules.h"

namespace streams::capture::downstream {
namespace {

using format::Command;
namespace pgoutput = format::pgoutput;

void need_transaction() {
  if (!IsTransactionState()) pg::begin_transaction();
}

}  // namespace

Translator::Translator(Source source, format::BatchWriter& writer)
    : source_(std::move(source)), writer_(writer), catalog_(queries::facts_at(source_.capture_id, writer.position())) {
  load_rules();
}

void Translator::load_rules() {
  evaluator_.forget();
  rules_ = rules::load_rules(source_.capture_id);
  ++rules_version_;
}

void Translator::begin(const format::Transaction& transaction) {
  whole_.header = transaction;
  whole_.judged_at = transaction.commit_scn;
  whole_.has_changes = false;
  whole_.refilled_table = InvalidOid;
  current_ = &whole_;
  writer_.begin(transaction);
}

bool Translator::commit() {
  finish(whole_);
  return whole_.has_changes;
}

// The facts must be on disk before the slot can pass the transaction.
void Translator::finish(OpenTransaction& transaction) {
  if (!transaction.catalog_changes.empty()) {
    need_transaction();
    for (const SourceCatalog::Change& change : transaction.catalog_changes)
      queries::store_facts(source_.capture_id, transaction.header.commit_scn, *change.facts);
    pg::commit_transaction();
    catalog_.commit(std::exchange(transaction.catalog_changes, {}));
    evaluator_.prune();
  }
  transaction.client_text.reset();
  current_ = nullptr;
  writer_.commit();
}

void Translator::begin_block(TransactionId xid) {
  const auto [entry, is_new] = streamed_.try_emplace(xid);
  current_ = &entry->second;
  if (is_new) {
    current_->header.xid = xid;
    current_->judged_at = writer_.position();
    current_->spool = std::make_unique<Spool>();
  }
  catalog_.see_as(current_->catalog_changes);
}

void Translator::end_block() {
  std::exchange(current_, nullptr)->spool->park();
  catalog_.see_as({});
}

void Translator::abort_streamed(TransactionId xid, TransactionId subtransaction) {
  const auto open = streamed_.find(xid);
  if (open == streamed_.end()) return;
  if (subtransaction == xid) {
    streamed_.erase(open);
    return;
  }
  open->second.spool->roll_back(subtransaction);
  SourceCatalog::Changes& changes = open->second.catalog_changes;
  changes.erase(std::ranges::find(changes, subtransaction, &SourceCatalog::Change::subtransaction), changes.end());
}

bool Translator::commit_streamed(const format::Transaction& transaction) {
  const auto entry = streamed_.extract(transaction.xid);
  if (entry.empty()) return true;
  OpenTransaction& open = entry.mapped();
  if (rules_.changes_between(open.judged_at, transaction.commit_scn)) return false;
  for (auto& [id, relation] : open.relations) {
    std::shared_ptr<SourceRelation>& known = relations_[id];
    if (!known || known->number() < relation->number()) known = std::move(relation);
  }
  open.header = transaction;
  writer_.begin(transaction);
  open.spool->replay(writer_);
  finish(open);
  return true;
}

Scn Translator::oldest_judgement() const {
  Scn oldest = writer_.position();
  for (const auto& entry : streamed_) oldest = std::min(oldest, entry.second.judged_at);
  return oldest;
}

void Translator::take(pgoutput::Type& type) { types_[type.id] = std::move(type.name); }

bool Translator::take(pgoutput::Relation& relation) {
  need_transaction();
  auto made =
      std::make_shared<SourceRelation>(std::move(relation), ++described_, types_, source_.meaning, source_.is_binary);
  std::shared_ptr<SourceRelation>& known = (current_->spool ? current_->relations : relations_)[made->id()];
  // Most invalidations change nothing that travels, and the caches downstream go by the description.
  if (known) made->description = known->description;
  known = std::move(made);
  return known->is_readable();
}

SourceRelation& Translator::relation(Oid id) {
  const Relations& relations = current_->spool && current_->relations.contains(id) ? current_->relations : relations_;
  const auto found = relations.find(id);
  if (found == relations.end())
    throw Failure(sqlstate::kProtocolViolation, "the source has sent a change of a table that it has not described");
  SourceRelation& relation = *found->second;
  if (const std::pair versions{catalog_.version(), rules_version_}; relation.described_for != versions) {
    need_transaction();
    relation.describe(catalog_, rules_, source_.database, source_.encoding);
    relation.described_for = versions;
  }
  return relation;
}

void Translator::emit(const rules::TableRules& rules, format::Change& change) {
  const auto add = [&](const format::Change& result) {
    current_->spool ? current_->spool->add(subtransaction_, result) : writer_.add(result);
  };
  const rules::Decision decision = rules.decide(false, current_->judged_at);
  if (decision == rules::Decision::Discard) return;
  if (decision == rules::Decision::Pass && !change.table->is_ddl) return add(change);
  need_transaction();
  evaluator_.release();
  // Rules never see the commit SCN or time, since a large transaction is judged before those are known.
  const lcr::Origin origin{source_.database, {.xid = current_->header.xid}};
  for (const format::Change* result : evaluator_.pass(rules, change, origin, current_->judged_at)) add(*result);
}

void Translator::emit(Command command, const Description& table, std::span<format::Value> row) {
  format::Change change{.command = command, .table = table.get(), .scn = scn_, .new_row = row};
  emit(rules::rules_for(rules_, *table, source_.database), change);
}

void Translator::take(pgoutput::Row& row) {
  current_->has_changes = true;
  if (!passes_prefilter(current_->header.xid, current_->header.commit_time)) return;
  SourceRelation& table = relation(row.relation_id);
  if (!table.description) {
    const bool is_entry = table.name().schema == source_.object_name && row.command == Command::Insert;
    if (is_entry && row.new_row.size() == 1) take_entry(row.new_row.front().bytes());
    return;
  }
  if (row.relation_id == current_->refilled_table) {
    if (row.command == Command::Delete) return;
    current_->refilled_table = InvalidOid;
  }
  table.convert(row.old_row, true);
  table.convert(row.new_row, false);
  format::Change change{row.command, table.description.get(), scn_, {}, row.old_row, row.new_row};
  emit(table.rules, change);
}

void Translator::take(pgoutput::Truncate& truncate) {
  current_->has_changes = true;
  if (!passes_prefilter(current_->header.xid, current_->header.commit_time)) return;
  need_transaction();
  const Command command = truncate.restarts_identity ? Command::TruncateRestartingIdentity : Command::Truncate;
  for (const Facts* parent : wholly_truncated(catalog_, truncate.relation_ids))
    emit(command, describe_truncate(catalog_, *parent, catalog_.describe(*parent)));
  for (const Oid id : truncate.relation_ids) {
    if (const Description& table = relation(id).description)
      emit(command, describe_truncate(catalog_, *catalog_.find(id), *table));
  }
}

void Translator::take_entry(std::string_view entry) {
  need_transaction();
  const pg::Arena memory;
  const pg::MemoryScope scope(memory);
  const std::string sent(entry);
  const std::string json = pg::call([&] {
    return pg_any_to_server(sent.c_str(), static_cast<int>(sent.size()), pg_char_to_encoding(source_.encoding.c_str()));
  });
  if (!current_->client_text) current_->client_text = std::make_unique<ClientText>();
  Journaled journaled(source_.capture_id, json, catalog_, *current_->client_text);
  if (journaled.has_failed()) queries::require_inspection(source_.capture_id);
  bool is_replicated = false;
  for (const Statement& statement : journaled.statements()) {
    if (!rules::rules_for(rules_, *statement.subject, source_.database).passes(false, current_->judged_at)) continue;
    is_replicated = true;
    take_schema_name(catalog_, current_->catalog_changes, subtransaction_, statement.record);
  }
  const TableChanges changes = take_facts(source_.capture_id, catalog_, current_->catalog_changes, subtransaction_,
                                          journaled.tables(), scn_, is_replicated);
  journaled.complete(changes);
  if (OidIsValid(journaled.refilled_table())) current_->refilled_table = journaled.refilled_table();
  for (const Statement& statement : journaled.statements()) {
    const std::string record = statement.record.encode();
    auto row = format::ddl_row(record);
    emit(Command::Ddl, statement.subject, row);
  }
  for (const Description& event : changes.events) emit(Command::TableEvent, event);
}

bool Translator::add_transaction(const format::Transaction& transaction, bool is_inspection,
                                 std::span<const format::ControlMessage> messages) {
  begin(transaction);
  enter(InvalidTransactionId, transaction.commit_scn);
  TableChanges changes;
  if (is_inspection) {
    need_transaction();
    changes = take_facts(source_.capture_id, catalog_, whole_.catalog_changes, InvalidTransactionId,
                         queries::inspected_facts(source_.capture_id, scn_), scn_, false);
  }
  for (const Description& event : changes.events) emit(Command::TableEvent, event);
  for (const format::ControlMessage& message : messages) writer_.add(message);
  finish(whole_);
  return changes.is_visible;
}

}  // namespace streams::capture::downstream
