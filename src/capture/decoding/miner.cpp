#include "pg/server.h"

#include "capture/decoding/miner.h"

#include "capture/decoding/prefilter.h"
#include "capture/truncated_rows.h"
#include "ddl/journal.h"
#include "ddl/table_events/row_reports.h"
#include "pg/compat.h"
#include "pg/query.h"
#include "tag/session_tag.h"
#include "messages/delivery.h"
#include "stamps/tombstones.h"

namespace streams::capture {
namespace {

format::Transaction header_of(const ReorderBufferTXN& transaction) {
  return {transaction.xid, Scn{transaction.end_lsn}, transaction.xact_time.commit_time};
}

// A delete has no new row, so its stamp takes the place of the old row's.
void give_stamp(const format::Change& change, const std::uint64_t& stamp) {
  for (std::size_t i = 0; i < change.old_row.size(); ++i) {
    if (change.table->columns[i].name != stamps::kStampColumn || change.old_row[i].size != sizeof stamp) continue;
    change.old_row[i] = format::Value::present({reinterpret_cast<const char*>(&stamp), sizeof stamp});
  }
}

}  // namespace

void Miner::begin(const ReorderBufferTXN& transaction) {
  expect_nothing_sent_ahead();
  whole_.first_change = Scn{transaction.first_lsn};
  whole_.notes_skipped_tables = tables_.rules().changes_between(whole_.first_change, Scn{transaction.end_lsn});
  whole_.skipped_tables.clear();
  whole_.tag.clear();
  whole_.delete_stamp = 0;
  current_ = &whole_;
  writer_.begin(header_of(transaction));
}

void Miner::commit(const ReorderBufferTXN& transaction) {
  finish(whole_, Scn{transaction.end_lsn});
  tables_.prune();
}

void Miner::begin_block(const ReorderBufferTXN& transaction) {
  const auto [entry, is_new] = streamed_.try_emplace(transaction.xid);
  current_ = &entry->second;
  if (is_new) *current_ = {Scn{transaction.first_lsn}, true, {}, std::make_unique<Spool>()};
}

void Miner::end_block() {
  if (!current_->spool) return;
  current_->spool->park();
  has_spooled_ = true;
}

void Miner::send_ahead(const format::Transaction& next) {
  const auto open = streamed_.find(next.xid);
  if (open == streamed_.end() || !open->second.spool) return;
  writer_.flush();
  writer_.begin(next);
  open->second.spool->replay(writer_);
  open->second.spool.reset();
  sent_ahead_ = next.commit_scn;
}

// The failure restarts the capture, which makes readers discard the parts that were sent ahead.
void Miner::expect_nothing_sent_ahead() const {
  if (sent_ahead_ == kNoScn) return;
  throw Failure(sqlstate::kInternal, cat("the transaction that commits at ", sent_ahead_, " was not the next to end"));
}

void Miner::abort_streamed(const ReorderBufferTXN& transaction) {
  const auto top = streamed_.find((transaction.toptxn != nullptr ? transaction.toptxn : &transaction)->xid);
  if (top == streamed_.end()) return;
  if (!top->second.spool) expect_nothing_sent_ahead();
  if (transaction.toptxn == nullptr) {
    streamed_.erase(top);
  } else {
    top->second.spool->roll_back(transaction.xid);
  }
}

void Miner::commit_streamed(const ReorderBufferTXN& transaction) {
  const auto open = streamed_.extract(transaction.xid);
  if (open.empty()) return;
  if (sent_ahead_ == Scn{transaction.end_lsn}) {
    sent_ahead_ = kNoScn;
  } else {
    expect_nothing_sent_ahead();
    writer_.begin(header_of(transaction));
    open.mapped().spool->replay(writer_);
  }
  finish(open.mapped(), Scn{transaction.end_lsn});
}

void Miner::finish(const OpenTransaction& transaction, Scn commit_scn) {
  for (const auto& table : transaction.skipped_tables) {
    const rules::TableRules rules = tables_.rules_for(*table);
    if (!rules.passes(false, commit_scn)) continue;
    // It must reach the apply under the name that the table's changes will have.
    writer_.add({.command = format::Command::Missed,
                 .table = &tables_.evaluator().shape_of(rules, *table, commit_scn),
                 .scn = commit_scn});
  }
  writer_.commit();
}

bool Miner::passes_over(RepOriginId origin) const { return origin == tag::kTaggedOrigin && !tables_.may_take_tagged(); }

void Miner::note_tag(Relation table, ReorderBufferChange& change) {
  pg::read_column(pg::new_tuple_of(&change), RelationGetDescr(table), 1, current_->tag);
}

std::string_view Miner::tag_of(const ReorderBufferChange& change) const {
  if (change.origin_id == InvalidRepOriginId) return {};
  // The row is missing if a trigger set the tag in a subtransaction that failed, and its statement went on.
  if (change.origin_id == tag::kTaggedOrigin && current_->tag.empty()) return {"\0", 1};
  return current_->tag;
}

bool Miner::takes(SourceTable& table, const ReorderBufferChange& change) {
  if (!table.description || tag_of(change) == ddl::kScriptTag) return false;
  const bool is_tagged = !tag_of(change).empty();
  if (table.rules.passes(is_tagged, current_->first_change)) {
    tables_.check_readable(table, Scn{change.lsn});
    return true;
  }
  if (current_->notes_skipped_tables && !is_tagged) current_->skipped_tables.insert(table.description);
  return false;
}

// Rules never see the commit SCN or time, since a large transaction is judged before those are known.
std::span<format::Change* const> Miner::judge(const rules::TableRules& rules, const ReorderBufferChange& origin,
                                              format::Change& change) {
  const TransactionId xid = (origin.txn->toptxn != nullptr ? origin.txn->toptxn : origin.txn)->xid;
  tables_.evaluator().release();
  return tables_.evaluator().pass(rules, change, {tables_.source_database(), {.xid = xid}}, current_->first_change);
}

void Miner::emit(ReorderBufferChange& origin, const format::Change& change) {
  current_->spool ? spool_for(origin).add(origin.txn->xid, change) : writer_.add(change);
}

void Miner::emit(ReorderBufferChange& origin, const std::optional<format::ControlMessage>& message) {
  if (message) current_->spool ? spool_for(origin).add(origin.txn->xid, *message) : writer_.add(*message);
}

Spool& Miner::spool_for(ReorderBufferChange& origin) {
  // The server reports the abort only of subtransactions with this flag, and sets it by what is left in memory after
  // a block, which need not include one that it had spilled.
  if (origin.txn->toptxn != nullptr) origin.txn->txn_flags |= RBTXN_IS_STREAMED;
  return *current_->spool;
}

void Miner::change(Relation table, ReorderBufferChange& change) {
  row_memory_.reset();
  const pg::MemoryScope scope(row_memory_);
  SourceTable& source = tables_.find(table, pg::storage_of(change));
  if (source.description) return mine_row(source, change);
  if (change.action != REORDER_BUFFER_CHANGE_INSERT) return;
  if (source.own_name == "tag") return note_tag(table, change);
  if (source.own_name == ddl::kStatementJournal) return mine_statement(table, change);
  if (source.own_name == ddl::kRowJournal) return mine_resent_row(table, change);
  if (source.own_name == ddl::kEventJournal) return mine_table_event(table, change);
  HeapTuple row = pg::new_tuple_of(&change);
  TupleDesc shape = RelationGetDescr(table);
  if (source.own_name == messages::kMessageJournal) emit(change, messages::message_in(row, shape, own_stream_id()));
  if (source.own_name == messages::kWriterJournal)
    emit(change, messages::writer_message_in(row, shape, own_stream_id()));
  if (source.own_name == stamps::kTombstoneTable)
    current_->delete_stamp = pg_hton64(stamps::stamp_of_tombstone(row, shape));
}

void Miner::mine_table_event(Relation journal, ReorderBufferChange& change) {
  bool is_null = false;
  const Datum encoded =
      pg::call([&] { return heap_getattr(pg::new_tuple_of(&change), 1, RelationGetDescr(journal), &is_null); });
  const auto description = format::Table::decode(pg::bytes_of(encoded));
  format::Change event{.command = format::Command::TableEvent,
                       .table = description.get(),
                       .scn = Scn{change.lsn},
                       .tag = tag_of(change)};
  for (const format::Change* result : judge(tables_.rules_for(*description), change, event)) emit(change, *result);
}

SourceTable* Miner::known_table_of(const ReorderBufferChange& change, Scn first_change) {
  SourceTable* source = tables_.known_table_in(pg::storage_of(change));
  if (source == nullptr || !source->description || change.origin_id != InvalidRepOriginId) return nullptr;
  const rules::Decision decision = source->rules.decide(false, first_change);
  if (decision == rules::Decision::Discard) return source;
  const bool is_known_readable = Scn{change.lsn} < source->readable_until;
  return decision == rules::Decision::Pass && is_known_readable && !source->encoder->reads_catalog() ? source : nullptr;
}

void Miner::known_change(SourceTable& source, ReorderBufferChange& change) {
  row_memory_.reset();
  const pg::MemoryScope scope(row_memory_);
  mine_row(source, change);
}

void Miner::mine_row(SourceTable& source, ReorderBufferChange& change) {
  const std::uint64_t delete_stamp = std::exchange(current_->delete_stamp, 0);
  if (!takes(source, change)) return;
  format::Change lcr{.command = change.action == REORDER_BUFFER_CHANGE_INSERT   ? format::Command::Insert
                                : change.action == REORDER_BUFFER_CHANGE_UPDATE ? format::Command::Update
                                                                                : format::Command::Delete,
                     .table = source.description.get(),
                     .scn = Scn{change.lsn},
                     .tag = tag_of(change)};
  pg::call([&] {
    lcr.old_row = source.encoder->encode(pg::old_tuple_of(&change), RowEncoder::Columns::Key);
    lcr.new_row = source.encoder->encode(pg::new_tuple_of(&change), RowEncoder::Columns::All);
  });
  if (delete_stamp != 0 && lcr.command == format::Command::Delete) give_stamp(lcr, delete_stamp);
  for (const format::Change* result : judge(source.rules, change, lcr)) emit(change, *result);
}

void Miner::truncate(std::span<Relation> tables, ReorderBufferChange& change) {
  row_memory_.reset();
  const pg::MemoryScope scope(row_memory_);
  const auto command =
      change.data.truncate.restart_seqs ? format::Command::TruncateRestartingIdentity : format::Command::Truncate;
  for (Relation table : tables) {
    SourceTable& source = tables_.find(table);
    if (!takes(source, change)) continue;
    const auto description = describe_truncate(table, *source.description, Emptying::Truncate);
    format::Change lcr{.command = command, .table = description.get(), .scn = Scn{change.lsn}, .tag = tag_of(change)};
    for (const format::Change* result : judge(source.rules, change, lcr)) emit(change, *result);
  }
}

}  // namespace streams::capture
