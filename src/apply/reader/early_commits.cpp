#include "pg/server.h"

#include "apply/reader/early_commits.h"

#include "pg/query.h"

namespace streams::apply {

void EarlyCommits::load() {
  stretches_ = pg::query<Scn, Scn>(
      "SELECT follows, end_scn FROM streams_catalog.early_commit WHERE lane_id = $1 AND process_id = $2", lane_id_,
      apply_id_);
}

bool EarlyCommits::contains(Scn commit_scn) const {
  return std::ranges::any_of(stretches_, [&](const auto& stretch) {
    return std::get<0>(stretch) < commit_scn && commit_scn <= std::get<1>(stretch);
  });
}

void EarlyCommits::record(Scn follows, Scn end_scn) const {
  pg::execute("INSERT INTO streams_catalog.early_commit VALUES ($1, $2, coalesce($3, '0/0'), $4)", lane_id_, apply_id_,
              follows, end_scn);
}

void EarlyCommits::erase_up_to(Scn position) const {
  pg::execute("DELETE FROM streams_catalog.early_commit WHERE lane_id = $1 AND process_id = $2 AND end_scn <= $3",
              lane_id_, apply_id_, position);
}

}  // namespace streams::apply
