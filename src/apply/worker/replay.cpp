#include "pg/server.h"

#include "apply/worker/replay.h"

#include "apply/error_queue/attempt.h"
#include "apply/error_queue/error_writer.h"
#include "pg/query.h"
#include "pg/wait.h"
#include "apply/queries.h"

namespace streams::apply {

void Replay::step() {
  context_ = ApplyContext(worker_.id());
  cause_.reset();
  do {
    try {
      replay_batch();
    } catch (const Cause& cause) {
      start_over();
      if (waits_for_causes()) return pause();
      // What it lacked may have been applied just now.
      if (context_.members > 0 && std::exchange(complete_scn_, cause.commit_scn) != cause.commit_scn) return;
      cause_ = cause;
      if (may_be_of_deleted_rows(cause)) {
        outlast_older_snapshots();
        retried_scn_ = cause.commit_scn;
        cause_.reset();
      }
    } catch (const Failure& failure) {
      if (failure.sqlstate != sqlstate::kTryAgain) throw;
      start_over();
      return pause();
    }
  } while (cause_ && reader_.peek() != nullptr && !worker_.is_stale());
}

void Replay::start_over() {
  pg::abort_transaction();
  admission_.forget();
  reader_.rewind();
}

pg::Clock::duration Replay::time_waited() {
  const Scn position = reader_.subscription().committed_scn();
  if (std::exchange(waiting_scn_, position) != position) waiting_since_ = pg::Clock::now();
  return pg::Clock::now() - waiting_since_;
}

// If a third member is away, the transaction goes on waiting in the error queue, so that the others can flow.
bool Replay::waits_for_causes() {
  constexpr std::chrono::seconds kPatience{10};
  if (!reader_.is_early()) return false;
  if (pg::Clock::now() >= impatient_until_ && time_waited() < kPatience) return true;
  impatient_until_ = pg::Clock::now() + kPatience;
  return false;
}

// The longer a transaction has had to wait, the less often it is tried.
void Replay::pause() {
  const auto waited = std::chrono::duration_cast<pg::Milliseconds>(time_waited());
  const auto end = pg::Clock::now() + std::clamp(waited / 4, pg::Milliseconds(1), pg::Milliseconds(500));
  while (pg::Clock::now() < end) pg::wait(pg::until(end));
}

// An index build also computes its expressions for deleted rows that an old snapshot can still see. It may fail on one
// of those, although the source's build never saw it. Such a failure gets a second try.
bool Replay::may_be_of_deleted_rows(const Cause& cause) const {
  return ddl_scn_ == cause.commit_scn && retried_scn_ != cause.commit_scn &&
         cause.is_among({"22", "38", "54", "P0", "XX"});
}

void Replay::outlast_older_snapshots() {
  constexpr std::chrono::seconds kLongestWait{30};
  pg::report(LOG, cat(worker_.name(), " tries a failed statement again once older snapshots have ended"));
  const std::string next_id = queries::next_transaction_id();
  const auto deadline = pg::Clock::now() + kLongestWait;
  while (!worker_.is_stale() && pg::Clock::now() < deadline && !queries::is_horizon_past(next_id))
    pg::wait(pg::Milliseconds(50));
}

Replay::Part Replay::part_of(const LaneReader::Arrival& arrival) {
  const format::Batch& batch = arrival.batch;
  return {batch.sections.empty() ? nullptr : &batch.sections.back(), batch.header.is_continued, arrival.boundary,
          batch.header.last_commit_time};
}

void Replay::replay_batch() {
  const LaneReader::Arrival& arrival = reader_.take();
  const Part last = part_of(arrival);
  for (const Section& section : arrival.batch.sections) {
    const format::Transaction& transaction = section.transaction;
    if (&section == last.section) break;
    if (!replay({&section, false, {transaction.commit_scn, 0}, transaction.commit_time})) return;
  }
  if (last.is_continued || reader_.subscription().committed_scn() < last.boundary.scn) replay(last);
}

// These three return false if they have stopped short, leaving the reader at what is committed.
bool Replay::replay(Part part) {
  if (worker_.is_stale()) {
    reader_.rewind();
    return false;
  }
  admission_.set_written_scn(reader_.begin());
  const bool has_failed =
      part.section != nullptr && cause_ && cause_->commit_scn == part.section->transaction.commit_scn;
  if (has_failed ? queue(part) : try_to_apply(part)) return true;
  pg::abort_transaction();
  admission_.forget();
  return false;
}

bool Replay::try_to_apply(Part part) {
  const auto commit = [&] { reader_.commit(part.boundary, part.commit_time); };
  std::optional<Attempt> attempt;
  if (part.section != nullptr) attempt.emplace(admission_, context_, part.section->transaction);
  const auto add = [&](const Section& section) {
    const auto is_ddl = [](const format::Change& change) { return change.command == format::Command::Ddl; };
    if (std::ranges::any_of(section.changes, is_ddl)) ddl_scn_ = section.transaction.commit_scn;
    attempt.value().add(section.changes);
  };
  if (!read_to_end(part, add)) return false;
  attempt ? attempt->finish(commit) : commit();
  return true;
}

bool Replay::queue(Part part) {
  ErrorWriter writer(context_.id, part.section->transaction);
  std::vector<Admitted> admitted;
  const bool is_whole = read_to_end(part, [&](const Section& section) {
    admission_.release();
    for (format::Change& change : section.changes) {
      const format::Table& source = *change.table;
      admitted.clear();
      admission_.admit(change, section.transaction, admitted, Uninstantiated::Admit);
      for (const auto& [taken, names] : admitted) writer.add(source, *taken, names);
    }
  });
  if (!is_whole) return false;
  const std::int64_t id = writer.finish(admission_.lane(), *cause_, context_.parameters.flag("DISABLE_ON_ERROR"));
  reader_.commit(part.boundary, part.commit_time);
  admission_.forget();
  ++worker_.state().apply.errors;
  pg::report(WARNING, cat(worker_.name(), " moved transaction ", id, " to the error queue: ", cause_->describe()));
  cause_.reset();
  return true;
}

// Leaves `part` at the transaction's last.
bool Replay::read_to_end(Part& part, const std::function<void(const Section&)>& take) {
  for (;; part = part_of(reader_.take())) {
    if (part.section != nullptr) {
      admission_.deliver_messages(*part.section);
      take(*part.section);
    }
    if (!part.is_continued) return true;
    if (!reader_.await_next_part()) return false;
  }
}

}  // namespace streams::apply
