#pragma once

#include "core/rule_book.h"
#include "queue/subscription.h"

namespace streams::apply {

// Decides which of a lane's changes an apply takes, by its rules and the instantiation SCNs. It asks the catalog once
// for each table, in the apply's transaction, so it must not outlive an abort.
class Admission {
 public:
  Admission(std::int32_t apply_id, queue::SubscriptionRow lane, std::shared_ptr<const core::RuleBook> rules)
      : apply_id_(apply_id), lane_(std::move(lane)), rules_(std::move(rules)) {}

  // The names under which the change's table may exist here, best first; none if the change is to be passed over.
  // Throws if the table's changes cannot be applied exactly.
  std::span<const core::TableName> admit(const core::Change& change, Scn commit_scn);

 private:
  struct Verdict {
    core::TableRules rules;
    std::vector<core::TableName> lineage;
    std::vector<core::TableName> target_names;
    std::optional<Scn> instantiation_scn;
    bool is_route_checked = false;
  };

  void load_instantiation(Verdict& verdict) const;
  void check_route(const Verdict& verdict, const core::Table& table) const;
  [[noreturn]] void refuse_gap(const Verdict& verdict, std::string_view cause) const;

  std::int32_t apply_id_;
  queue::SubscriptionRow lane_;
  std::shared_ptr<const core::RuleBook> rules_;
  std::unordered_map<std::uint32_t, Verdict> verdicts_;
};

}  // namespace streams::apply
