#pragma once

#include "apply/table/out_of_step.h"
#include "queue/subscription.h"
#include "rules/evaluator.h"
#include "format/batch_decoder.h"

namespace streams::apply {

// A change to apply, and the names under which its table may exist here, best first.
struct Admitted {
  format::Change* change;
  std::span<const format::TableName> names;
};

// What to do with the changes of a table that has no instantiation SCN.
enum class Uninstantiated { Refuse, Admit };

// Decides which of a lane's changes an apply takes, by its rules and the instantiation SCNs.
class Admission {
 public:
  Admission(std::int32_t apply_id, queue::SubscriptionRow lane) : apply_id_(apply_id), lane_(std::move(lane)) {}

  std::int32_t apply_id() const { return apply_id_; }
  const queue::SubscriptionRow& lane() const { return lane_; }

  // Reads the rules again. Call it between transactions, before the first use too.
  void reload();

  // Drops what it has cached for each table. That was read in the apply's transaction, so call this after an abort.
  void forget();

  // For a copy. Copied rows are taken whatever the instantiation SCN, and changes that a load has held are not held by
  // it again.
  void take_copied_rows() { takes_copied_rows_ = true; }
  void take_changes_held_by(std::int32_t load_id) { released_load_ = load_id; }

  // A copy replaces the effect of every queued change to its table, so the error queue does not block it.
  bool is_for_copy() const { return takes_copied_rows_ || released_load_ != 0; }

  // A link's far end has the transactions up to here already: see remote/position.h. They are admitted as before, but
  // not written.
  void set_written_scn(Scn scn) { written_scn_ = scn; }
  bool is_written(const format::Transaction& transaction) const {
    return transaction.commit_scn <= written_scn_ && written_scn_ != kNoScn;
  }

  // Adds what the change becomes, if anything. Throws if the table's changes cannot be applied exactly.
  // A table event is taken here, so all that precedes it must have been written.
  void admit(format::Change& change, const format::Transaction& transaction, std::vector<Admitted>& admitted,
             Uninstantiated uninstantiated = Uninstantiated::Refuse);

  // Gives effect to the section's control messages, which no rule judges.
  void deliver_messages(const format::Batch::Section& section) const;

  // Whether a rule of one of the changes calls a function that may read tables, and so must see all earlier
  // transactions applied.
  bool may_read_rows(std::span<const format::Change> changes);

  // A table's first change claims the table for its lane, with a row. A group that ran beside earlier ones would keep
  // them waiting for that row, so a server leaves its claims until they have committed.
  void postpone_route_claims() { postpones_claims_ = true; }
  bool has_postponed_claims() const { return !postponed_claims_.empty(); }
  void make_postponed_claims();

  // Whether admit() may have held changes back for a copy.
  bool is_holding() const;

  // As admit(), but with no rule: the names of the source's table here, or none if its instantiation SCN covers the
  // commit. Needs no reload().
  std::span<const format::TableName> names_for_retry(const format::Table& source, Scn commit_scn);

  std::int64_t admitted_count() const { return admitted_count_; }

  // Frees what admit() has returned.
  void release() {
    evaluator_.release();
    expired_.clear();
  }

  // Like forget(), for use after DDL: what admit() has returned stays valid until release().
  void expire() { expired_.push_back(std::exchange(verdicts_, {})); }

 private:
  struct Verdict {
    rules::TableRules rules;
    std::vector<format::TableName> lineage;
    std::vector<format::TableName> target_names;
    // By the id of each description that transformations have made of the table's.
    std::map<std::uint32_t, std::vector<format::TableName>> transformed_names;
    std::optional<Scn> instantiation_scn;
    // The load that holds the table's changes back; zero for none.
    std::optional<std::int32_t> load_id;
    bool is_route_checked = false;

    bool may_read_rows = false;
    bool is_ddl = false;
    std::vector<format::TableName> former_names;
  };

  Verdict& verdict_of(const format::Table& table);
  static std::span<const format::TableName> names_of(const format::Table& transformed, Verdict& verdict);
  void take_event(Verdict& verdict, format::Change& event, const format::Transaction& transaction);
  bool is_held(Verdict& verdict, const format::Change& change, const format::Transaction& transaction) const;
  bool is_covered(Verdict& verdict, Scn commit_scn) const;

  void load_instantiation(Verdict& verdict) const;
  void check_complete(Verdict& verdict, const format::Table& table);
  void claim_route(const format::TableName& name) const;
  [[noreturn]] void refuse_gap(const Verdict& verdict, std::string_view cause) const;

  std::int32_t apply_id_;
  queue::SubscriptionRow lane_;
  bool takes_copied_rows_ = false;
  std::int32_t released_load_ = 0;
  bool postpones_claims_ = false;
  std::vector<format::TableName> postponed_claims_;
  Scn written_scn_ = kNoScn;
  std::int64_t admitted_count_ = 0;
  rules::RuleBook rules_;
  // The ids of those that call a function that is not IMMUTABLE.
  std::set<std::int32_t> reading_rules_;
  rules::Evaluator evaluator_;
  TableEvents events_;
  std::unordered_map<std::uint32_t, Verdict> verdicts_;
  std::deque<std::unordered_map<std::uint32_t, Verdict>> expired_;
};

}  // namespace streams::apply
