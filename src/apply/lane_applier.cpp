#include "pg/server.h"

#include "apply/lane_applier.h"

#include "pg/query.h"

namespace streams::apply {
namespace {

constexpr std::size_t kGroupBytes = std::size_t{2} << 20U;
constexpr std::size_t kGroupBatches = 256;

}  // namespace

bool LaneApplier::step() {
  const LaneReader::Arrival* first = reader_.peek();
  if (first == nullptr) return false;
  // Whatever was configured before this batch arrived must apply to it.
  if (worker_.is_stale()) return true;
  if (reader_.decoder().has_too_many_tables()) {
    TablePlans::forget();
    admission_.forget();
    reader_.decoder().forget_tables();
  }
  if (reader_.subscription().committed_scn() < careful_until_) {
    replay_.step();
  } else {
    try_fast_path(first->batch.header);
  }
  reader_.let_go();
  return true;
}

void LaneApplier::try_fast_path(core::BatchHeader first) {
  try {
    if (first.is_whole()) return apply_group();
    apply_large_transaction(reader_, admission_, worker_.user(), Pace::Fast);
  } catch (const Failure& failure) {
    if (!IsTransactionOrTransactionBlock() || failure.sqlstate.starts_with("57")) throw;
    careful_until_ = std::max(first.end_scn, reader_.subscription().boundary().scn);
    pg::abort_transaction();
    reader_.rewind();
    admission_.forget();
  }
}

void LaneApplier::apply_group() {
  pg::begin_transaction();
  std::vector<Section> sections;
  core::Bookmark boundary;
  TimestampTz commit_time = 0;
  std::size_t bytes = 0;
  for (std::size_t count = 1;; ++count) {
    const LaneReader::Arrival& arrival = reader_.take();
    sections.insert(sections.end(), arrival.batch.sections.begin(), arrival.batch.sections.end());
    bytes += arrival.batch.bytes.size();
    boundary = arrival.boundary;
    commit_time = std::max(commit_time, arrival.batch.header.last_commit_time);
    const LaneReader::Arrival* next = bytes < kGroupBytes && count < kGroupBatches ? reader_.peek() : nullptr;
    if (next == nullptr || !next->batch.header.is_whole() || worker_.is_stale()) break;
  }
  Applier applier(admission_, worker_.user(), Pace::Fast);
  applier.apply(sections, false);
  applier.finish();
  reader_.commit(boundary, commit_time);
}

}  // namespace streams::apply
