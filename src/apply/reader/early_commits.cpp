#include "pg/server.h"

#include "apply/reader/early_commits.h"

namespace streams::apply {

void EarlyCommits::load() { stretches_ = queries::early_commits(apply_id_, lane_id_); }

bool EarlyCommits::contains(Scn commit_scn) const {
  return std::ranges::any_of(
      stretches_, [&](const auto& stretch) { return stretch.follows < commit_scn && commit_scn <= stretch.end_scn; });
}

void EarlyCommits::record(Scn follows, Scn end_scn) const {
  queries::add_early_commit(apply_id_, lane_id_, {follows, end_scn});
}

void EarlyCommits::erase_up_to(Scn position) const { queries::erase_early_commits(apply_id_, lane_id_, position); }

}  // namespace streams::apply
