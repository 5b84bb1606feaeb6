#pragma once

#include "apply/table/out_of_step.h"
#include "queue/subscription.h"
#include "rules/evaluator.h"

namespace streams::apply {

// A change to apply, and the names under which its table may exist here, best first.
struct Admitted {
  core::Change* change;
  std::span<const core::TableName> names;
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

  // It asks the catalog once for each table, in the apply's transaction, so it must forget after an abort.
  void forget();

  // For a copy. Its rows are older than any instantiation SCN, and what a load has held back is not held by it again.
  void take_copied_rows() { takes_copied_rows_ = true; }
  void take_changes_held_by(std::int32_t load_id) { released_load_ = load_id; }

  // A copy is newer than every queued change to its table, so it waits behind none.
  bool is_for_copy() const { return takes_copied_rows_ || released_load_ != 0; }

  // Adds what the change becomes, if anything. Throws if the table's changes cannot be applied exactly.
  // A table event is taken here, so all that precedes it must have been written.
  void admit(core::Change& change, const core::Transaction& transaction, std::vector<Admitted>& admitted,
             Uninstantiated uninstantiated = Uninstantiated::Refuse);

  // Whether a rule of one of the changes calls a function that may read tables, and so must see all earlier
  // transactions applied.
  bool may_read_rows(std::span<const core::Change> changes);

  // Whether admit() may have held changes back for a copy.
  bool is_holding() const;

  // As admit(), but with no rule: the names of the source's table here, or none if its instantiation SCN covers the
  // commit. Needs no reload().
  std::span<const core::TableName> names_for_retry(const core::Table& source, Scn commit_scn);

  // What admit() has given is no longer needed.
  void let_go() {
    evaluator_.let_go();
    expired_.clear();
  }

  // Forgets after DDL, but what admit() has given stays valid until let_go().
  void expire() { expired_.push_back(std::exchange(verdicts_, {})); }

 private:
  struct Verdict {
    core::TableRules rules;
    std::vector<core::TableName> lineage;
    std::vector<core::TableName> target_names;
    // By the id of each description that transformations have made of the table's.
    std::map<std::uint32_t, std::vector<core::TableName>> transformed_names;
    std::optional<Scn> instantiation_scn;
    // The load that holds the table's changes back; zero for none.
    std::optional<std::int32_t> load_id;
    bool is_route_checked = false;
    bool is_beat = false;
    bool may_read_rows = false;
    bool is_ddl = false;
    std::vector<core::TableName> former_names;
  };

  Verdict& verdict_of(const core::Table& table);
  static std::span<const core::TableName> names_of(const core::Table& transformed, Verdict& verdict);
  void take_event(Verdict& verdict, core::Change& event, const core::Transaction& transaction);
  bool is_held(Verdict& verdict, const core::Change& change, const core::Transaction& transaction) const;
  bool is_covered(Verdict& verdict, Scn commit_scn) const;
  std::optional<std::pair<std::int32_t, Scn>> find_instantiation(const core::TableName& name, bool is_ddl) const;
  void load_instantiation(Verdict& verdict) const;
  void check_complete(Verdict& verdict, const core::Table& table) const;
  void check_route(const Verdict& verdict) const;
  [[noreturn]] void refuse_gap(const Verdict& verdict, std::string_view cause) const;

  std::int32_t apply_id_;
  queue::SubscriptionRow lane_;
  bool takes_copied_rows_ = false;
  std::int32_t released_load_ = 0;
  core::RuleBook rules_;
  // The ids of those that call a function that is not IMMUTABLE.
  std::set<std::int32_t> reading_rules_;
  rules::Evaluator evaluator_;
  out_of_step::TableEvents events_;
  std::unordered_map<std::uint32_t, Verdict> verdicts_;
  std::deque<std::unordered_map<std::uint32_t, Verdict>> expired_;
};

}  // namespace streams::apply
