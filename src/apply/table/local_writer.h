#pragma once

#include "pg/server.h"

#include "apply/settings/apply_context.h"
#include "apply/table/target.h"
#include "apply/table/writer.h"
#include "apply/member/late_changes.h"

namespace streams::apply {

// Writes to this database's tables, through the executor.
class LocalWriter final : public Writer {
 public:
  // It closes the tables whenever more than `most_indexes` are open.
  LocalWriter(OpenTables& tables, const ApplyContext& context, Pace pace, bool is_for_copy, std::size_t most_indexes)
      : tables_(tables), context_(context), pace_(pace), is_for_copy_(is_for_copy), most_indexes_(most_indexes) {}

  // The target lasts until the next call.
  Target& target_of(const format::Change& change, Names names);
  // Unlike close(), this may be called while earlier changes are outstanding.
  void close_targets();

  const Shortcuts* shortcuts_for(const format::Change& change, Names names) override;
  void write(const format::Change& change, Names names, const format::Transaction& transaction,
             std::uint64_t position) override;
  void prefetch(const format::Change& change, Names names, RowPage page) override;
  void truncate(Truncation& truncation) override { truncation.run(tables_, context_.policy()); }
  void execute(std::span<const ddl::Statement> statements) override;

  void flush() override { tables_.flush(); }
  void flush_if_full() override;
  void fire_deferred_triggers() override { tables_.fire_deferred_triggers(); }
  void end_source_transaction() override { tables_.end_source_transaction(); }
  void close() override;

  std::size_t locked_tables() const override { return tables_.locked_tables(); }
  bool keeps_order() const override { return keeps_order_; }

 private:
  member::LateChanges::Adapted adapt(const format::Change& change, Names names, Scn commit_scn);

  OpenTables& tables_;
  const ApplyContext& context_;
  Pace pace_;
  bool is_for_copy_;
  std::size_t most_indexes_;
  bool keeps_order_ = context_.is_passed_on();
  std::unordered_map<std::uint32_t, Target> targets_;
  member::LateChanges late_changes_{context_.id, pace_};
};

}  // namespace streams::apply
