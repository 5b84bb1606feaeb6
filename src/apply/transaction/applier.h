// Applying source transactions inside one local transaction.
//
// Most of an apply's time would go on work that a group of transactions can share. So the Applier first plans a list of
// steps, and then runs them. At the fast pace, planning merges the updates of one row and sorts changes by table and
// key. Row by row, it keeps the source's order.
//
// The two paces must give the same rows. So a change is merged or moved only where no trigger, handler, constraint or
// onward stream could tell. The caller commits, together with its position.
#pragma once

#include "apply/transaction/admission.h"
#include "apply/settings/apply_context.h"
#include "apply/transaction/ddl_run.h"
#include "apply/handlers/handlers.h"
#include "apply/transaction/lock_share.h"
#include "apply/table/target.h"
#include "apply/table/truncation.h"
#include "format/batch_decoder.h"
#include "apply/transaction/net_effect.h"
#include "apply/transaction/blocked_rows.h"
#include "tag/session_tag.h"
#include "table_code/fire_once.h"
#include "apply/table/local_writer.h"

namespace streams::apply {

using Section = format::Batch::Section;

// What a failure says was being done.
std::string activity_of(const format::Transaction& transaction, const format::Change* change = nullptr,
                        std::span<const format::TableName> names = {});

// Writes source transactions in the current local transaction. After an exception it may only be destroyed.
class Applier {
 public:
  struct Step {
    bool is_truncate() const { return change != nullptr && format::is_truncate(change->command); }

    // Null for the step that ends a source transaction. That step is left out if all the transaction's changes may be
    // sorted, since nothing can then be deferred.
    const format::Change* change;
    std::span<const format::TableName> names;
    const format::Transaction* transaction;
    // The table and the key's sort prefix, if the step may be sorted.
    std::pair<Oid, std::uint64_t> place{};
    // Among its transaction's messages, for a caller that counts them.
    std::int64_t number = 0;
    // Rises in the source's order.
    std::uint64_t position = 0;
  };

  // The context must outlive this.
  Applier(Admission& admission, const ApplyContext& context, Pace pace, std::size_t lock_share = lock_share_among(1));

  // The last section may be a part of a transaction that goes on. At the fast pace the sections' rows are overwritten.
  void apply(std::span<const Section> sections, bool is_continued);

  // The two halves of apply(), for a caller that takes the steps in an order of its own. They handle neither DDL nor
  // control messages.
  std::span<const Step> plan(std::span<const Section> sections, bool is_continued);
  void run(std::span<const Step> steps);
  void run(const Step& step);

  // The parts of a TRUNCATE or a DROP are collected, and run when another kind of step comes. run() does that by
  // itself. A caller that must know which of the two has failed calls this first.
  void run_truncation_before(const Step& step);

  // The handler that takes the step's change, or null. With one, the table need not exist here.
  const Handler* handler_of(const Step& step) const;

  // Not for an apply over a link. The target lasts until the next call.
  Target& target_of(const format::Change& change, std::span<const format::TableName> names);

  // Whether the steps must be taken in their order, even where no code or constraint here could tell.
  bool keeps_order() const { return keeps_order_; }

  // Returns once the steps so far have been written.
  void flush() { writer_->flush(); }
  // After a failure: the number of the step that it belongs to, if that was an earlier one.
  std::optional<std::int64_t> failed_number() const;

  // Before a wait for earlier changes: writes all that does not depend on them. Not for an apply over a link.
  void pause();
  // Before the commit.
  void finish();

 private:
  template <typename Work>
  void with_activity(const format::Transaction& transaction, const format::Change* change,
                     std::span<const format::TableName> names, Work&& work) const;
  void plan(const Section& section);
  void add(format::Change& change, std::span<const format::TableName> names, const format::Transaction& transaction);
  const Shortcuts* shortcuts_for(const format::Change& change, std::span<const format::TableName> names);
  void add_in_order(const Step& step);
  void sort_steps();
  void prefetch(const Step& step, RowPage page);
  void take(const Step& step);
  void take_ddl(const Step& step, const Handler* handler);
  void run_ddl();
  void clear_the_way_for_ddl();
  void check_locks_of_group() const;

  Admission& admission_;
  const ApplyContext& context_;
  Pace pace_;
  std::size_t lock_share_;
  std::size_t statement_locks_ = 0;
  // Of the first source transaction that was planned, and whether another has followed at the fast pace.
  Scn first_scn_ = kNoScn;
  bool is_group_ = false;
  tag::Scope tag_{context_.tag};
  table_code::ApplyScope fire_once_{context_.source_database};
  BlockedRows blocked_{context_.id};
  OpenTables tables_;
  Handlers handlers_{context_, tables_};
  std::unique_ptr<Writer> writer_;
  bool keeps_order_ = writer_->keeps_order();
  Truncation truncation_;
  DdlRun ddl_;
  bool is_ddl_written_ = false;
  NetEffect net_effect_;
  // Whether the source transaction being planned runs code, which may leave some for its end.
  bool may_have_deferred_ = false;
  bool needs_end_ = false;
  std::vector<Admitted> admitted_;
  std::vector<Step> steps_;
  // How many steps are in their final order. Sorting moves only those after them.
  std::size_t settled_steps_ = 0;
  std::uint64_t planned_changes_ = 0;
  pg::Arena row_memory_{pg::Arena::Use::EachRow};
};

}  // namespace streams::apply
