#include "pg/server.h"

#include "apply/remote/cascades.h"

namespace streams::apply::remote {
namespace {

bool has_any(const std::set<Oid>& tables, std::span<const Oid> wanted) {
  return std::ranges::any_of(wanted, [&](Oid id) { return tables.contains(id); });
}

}  // namespace

bool Cascades::starts_counting(const queries::TableFacts& table, format::Command command) {
  if (counts_ || !table.acts_on_others || command == format::Command::Insert) return false;
  counts_ = Counts{};
  return true;
}

void Cascades::note(const queries::TableFacts& table, Scn commit_scn, Shape& shape) {
  shape.may_be_gone = shape.may_be_updated = false;
  if (!counts_) return;
  const bool is_acted_on = !table.deleting_parents.empty() || !table.updating_parents.empty();
  if (shape.command == format::Command::Insert) {
    counts_->removed -= is_acted_on ? 1 : 0;
    return;
  }
  if (std::exchange(commit_scn_, commit_scn) != commit_scn) {
    deleted_in_.clear();
    changed_in_.clear();
  }
  shape.may_be_gone = has_any(deleted_in_, table.deleting_parents);
  shape.may_be_updated = has_any(changed_in_, table.updating_parents);
  const bool is_delete = shape.command == format::Command::Delete;
  if (is_delete) deleted_in_.insert(table.root);
  changed_in_.insert(table.root);
  if (is_acted_on) ++(is_delete ? counts_->removed : counts_->updated);
  counts_->updated += shape.may_be_updated ? 1 : 0;
}

}  // namespace streams::apply::remote
