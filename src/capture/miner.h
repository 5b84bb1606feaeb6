#pragma once

#include "capture/source_tables.h"
#include "capture/spool.h"

namespace streams::capture {

// Turns what logical decoding delivers into committed transactions of LCRs. A small transaction arrives whole, at its
// commit. A large one arrives in blocks while it is still open, and waits in a spool.
class Miner {
 public:
  Miner(SourceTables& tables, core::BatchWriter& writer) : tables_(tables), writer_(writer) {}

  void begin(const ReorderBufferTXN& transaction);
  void commit(const ReorderBufferTXN& transaction);

  void begin_block(const ReorderBufferTXN& transaction);
  void end_block();
  void abort_streamed(const ReorderBufferTXN& transaction);
  void commit_streamed(const ReorderBufferTXN& transaction);

  // Whether changes of this replication origin need not be decoded.
  bool passes_over(RepOriginId origin) const;

  // Inside either a transaction or a block.
  void change(Relation table, ReorderBufferChange& change);
  void truncate(std::span<Relation> tables, ReorderBufferChange& change);

  // Of the transaction last mined.
  Scn first_change() const { return current_->first_change; }

 private:
  struct OpenTransaction {
    // The rules in force here judge the whole transaction.
    Scn first_change = core::kNoScn;
    // Kept while a newer rule might choose one of them before the commit.
    bool notes_skipped_tables = false;
    std::set<std::shared_ptr<const core::Table>> skipped_tables;
    std::unique_ptr<Spool> spool;
    // What the newest row of the tag table said.
    std::string tag{};
  };

  void note_tag(Relation table, ReorderBufferChange& change);
  void mine_statement(Relation journal, ReorderBufferChange& change);
  void mine_resent_row(Relation journal, ReorderBufferChange& change);
  std::string_view tag_of(const ReorderBufferChange& change) const;
  bool takes(SourceTable& table, const ReorderBufferChange& change);
  std::span<core::Change* const> judge(const core::TableRules& rules, const ReorderBufferChange& origin,
                                       core::Change& change);
  void emit(ReorderBufferChange& origin, const core::Change& change);
  void finish(const OpenTransaction& transaction, Scn commit_scn);

  SourceTables& tables_;
  core::BatchWriter& writer_;
  pg::Arena row_memory_;
  OpenTransaction whole_;
  std::unordered_map<TransactionId, OpenTransaction> streamed_;
  OpenTransaction* current_ = nullptr;
};

// The output plugin serves only this miner.
void attach_output_plugin(Miner* attached);

}  // namespace streams::capture
