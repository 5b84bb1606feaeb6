#include "pg/server.h"

#include "apply/replay.h"

#include "pg/query.h"

namespace streams::apply {

void Replay::step() {
  if (reader_.peek()->batch.header.is_whole()) return replay_batch();
  apply_large_transaction(reader_, admission_, worker_.user(), Pace::Careful);
}

void Replay::replay_batch() {
  const LaneReader::Arrival& arrival = reader_.take();
  const std::span<const Section> sections = arrival.batch.sections;
  for (std::size_t done = 0; reader_.subscription().committed_scn() < arrival.boundary.scn; ++done) {
    if (worker_.is_stale()) return reader_.rewind();
    const auto one = sections.subspan(done).first(done < sections.size() ? 1 : 0);
    pg::begin_transaction();
    Applier applier(admission_, worker_.user(), Pace::Careful);
    applier.apply(one, false);
    applier.finish();
    const bool is_last = done + 1 >= sections.size();
    reader_.commit(is_last ? arrival.boundary : core::Bookmark{one.front().transaction.commit_scn, 0},
                   one.empty() ? 0 : one.front().transaction.commit_time);
  }
}

void apply_large_transaction(LaneReader& reader, Admission& admission, Oid user, Pace pace) {
  pg::begin_transaction();
  Applier applier(admission, user, pace);
  do {
    const LaneReader::Arrival& part = reader.take();
    const core::BatchHeader& header = part.batch.header;
    applier.apply(part.batch.sections, header.is_continued);
    if (header.is_continued) continue;
    applier.finish();
    return reader.commit(part.boundary, header.last_commit_time);
  } while (reader.await_next_part());
  pg::abort_transaction();
  admission.forget();
}

}  // namespace streams::apply
