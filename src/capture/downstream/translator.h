#pragma once

#include "pg/server.h"

#include "capture/downstream/relation.h"
#include "capture/downstream/statement_text.h"
#include "capture/downstream/table_changes.h"
#include "capture/spool.h"
#include "rules/evaluator.h"

namespace streams::capture::downstream {

// Turns the messages of one replication connection into committed transactions of LCRs. A small transaction arrives
// whole, at its commit. A large one arrives in blocks while it is still open, and waits in a spool.
//
// The source publishes a table by the catalog of each change's own time, so a transaction can be judged by the rules in
// force at its commit. One that comes in blocks is judged by those at its first, and must be read again if they differ.
//
// It begins a local transaction whenever it needs one, and leaves that open.
class Translator {
 public:
  struct Source {
    std::int32_t capture_id;
    std::string database;
    std::string object_name;
    std::string encoding;
    SourceMeaning meaning;
    bool is_binary;
  };

  Translator(Source source, format::BatchWriter& writer);

  void load_rules();
  const rules::Evaluator& evaluator() const { return evaluator_; }

  void begin(const format::Transaction& transaction);
  // Returns whether the source sent any change in it.
  bool commit();
  void begin_block(TransactionId xid);
  void end_block();
  void abort_streamed(TransactionId xid, TransactionId subtransaction);
  // False if it must be read again.
  bool commit_streamed(const format::Transaction& transaction);
  bool is_between_transactions() const { return current_ == nullptr; }
  // The oldest position by which an open transaction has been judged.
  Scn oldest_judgement() const;

  // Inside either a transaction or a block.
  void enter(TransactionId subtransaction, Scn scn) {
    subtransaction_ = subtransaction;
    scn_ = scn;
  }
  // False if the table's rows cannot be read in binary mode.
  bool take(format::pgoutput::Relation& relation);
  void take(format::pgoutput::Type& type);
  void take(format::pgoutput::Row& row);
  void take(format::pgoutput::Truncate& truncate);

  // Between transactions: sends one of our own, with the table events of an inspection and these messages. Returns
  // whether the inspection has found something that the stream shows.
  bool add_transaction(const format::Transaction& transaction, bool is_inspection,
                       std::span<const format::ControlMessage> messages);

 private:
  using Relations = std::unordered_map<Oid, std::shared_ptr<SourceRelation>>;

  struct OpenTransaction {
    format::Transaction header;
    Scn judged_at = kNoScn;
    // Null if its changes go straight to the writer.
    std::unique_ptr<Spool> spool;
    // Those described in its blocks, which hold for the others only once it commits.
    Relations relations;
    SourceCatalog::Changes catalog_changes;
    std::unique_ptr<ClientText> client_text;
    // Until its first insert, this table's deletes are the helper's, of rows that were never sent.
    Oid refilled_table = InvalidOid;
    bool has_changes = false;
  };

  void finish(OpenTransaction& transaction);
  SourceRelation& relation(Oid id);
  void take_entry(std::string_view entry);
  void emit(const rules::TableRules& rules, format::Change& change);
  void emit(format::Command command, const Description& table, std::span<format::Value> row = {});

  Source source_;
  format::BatchWriter& writer_;
  SourceCatalog catalog_;
  rules::RuleBook rules_;
  std::uint64_t rules_version_ = 0;
  rules::Evaluator evaluator_;
  SourceRelation::TypeNames types_;
  Relations relations_;
  std::uint64_t described_ = 0;
  OpenTransaction whole_;
  std::unordered_map<TransactionId, OpenTransaction> streamed_;
  OpenTransaction* current_ = nullptr;
  TransactionId subtransaction_ = InvalidTransactionId;
  Scn scn_ = kNoScn;
};

}  // namespace streams::capture::downstream
