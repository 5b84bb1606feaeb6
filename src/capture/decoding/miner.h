#pragma once

#include "capture/source_tables.h"
#include "capture/spool.h"

namespace streams::capture {

// Turns what logical decoding delivers into committed transactions of LCRs. A small transaction arrives whole, at its
// commit. A large one arrives in blocks while it is still open, and waits in a spool until its commit is
// known to come next.
class Miner {
 public:
  Miner(SourceTables& tables, format::BatchWriter& writer) : tables_(tables), writer_(writer) {}

  void begin(const ReorderBufferTXN& transaction);
  void commit(const ReorderBufferTXN& transaction);

  void begin_block(const ReorderBufferTXN& transaction);
  void end_block();
  void abort_streamed(const ReorderBufferTXN& transaction);
  void commit_streamed(const ReorderBufferTXN& transaction);

  // Whether a block has been spooled since the last call.
  bool take_has_spooled() { return std::exchange(has_spooled_, false); }
  // Between blocks, given that no transaction of this database ends before this one commits. If it is a large one, its
  // changes are from now on sent as they are mined.
  void send_ahead(const format::Transaction& next);

  // Whether changes of this replication origin need not be decoded.
  bool passes_over(RepOriginId origin) const;

  // Inside either a transaction or a block.
  void change(Relation table, ReorderBufferChange& change);
  void truncate(std::span<Relation> tables, ReorderBufferChange& change);

  // Null unless the row change can be mined with no catalog and no transaction, by known_change().
  SourceTable* known_table_of(const ReorderBufferChange& change, Scn first_change);
  void known_change(SourceTable& source, ReorderBufferChange& change);

  // Of the transaction last mined.
  Scn first_change() const { return current_->first_change; }

 private:
  struct OpenTransaction {
    // The rules in force here judge the whole transaction.
    Scn first_change = kNoScn;
    // Whether to remember the tables that the rules have skipped. A rule that is added before the commit may choose
    // one, and the apply must then be told that it missed changes.
    bool notes_skipped_tables = false;
    std::set<std::shared_ptr<const format::Table>> skipped_tables;
    // Null if its changes go straight to the writer.
    std::unique_ptr<Spool> spool;
    // What the newest row of the tag table said.
    std::string tag{};
    // That of a tombstone that has just been written, in network order; else zero.
    std::uint64_t delete_stamp = 0;
  };

  void expect_nothing_sent_ahead() const;
  void mine_row(SourceTable& source, ReorderBufferChange& change);
  void note_tag(Relation table, ReorderBufferChange& change);
  void mine_statement(Relation journal, ReorderBufferChange& change);
  void mine_resent_row(Relation journal, ReorderBufferChange& change);
  void mine_table_event(Relation journal, ReorderBufferChange& change);
  std::string_view tag_of(const ReorderBufferChange& change) const;
  bool takes(SourceTable& table, const ReorderBufferChange& change);
  std::span<format::Change* const> judge(const rules::TableRules& rules, const ReorderBufferChange& origin,
                                         format::Change& change);
  void emit(ReorderBufferChange& origin, const format::Change& change);
  void emit(ReorderBufferChange& origin, const std::optional<format::ControlMessage>& message);
  Spool& spool_for(ReorderBufferChange& origin);
  void finish(const OpenTransaction& transaction, Scn commit_scn);

  SourceTables& tables_;
  format::BatchWriter& writer_;
  pg::Arena row_memory_{pg::Arena::Use::EachRow};
  OpenTransaction whole_;
  std::unordered_map<TransactionId, OpenTransaction> streamed_;
  OpenTransaction* current_ = nullptr;
  bool has_spooled_ = false;
  // The commit of the transaction that is being sent ahead.
  Scn sent_ahead_ = kNoScn;
};

// The output plugin serves only this miner.
void attach_output_plugin(Miner* attached);

}  // namespace streams::capture
