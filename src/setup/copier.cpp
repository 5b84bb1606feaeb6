#include "pg/server.h"

#include "setup/copier.h"

#include <poll.h>

#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::setup {
namespace {

using namespace std::chrono_literals;
using Stage = TableCopy::Stage;

// The snapshot holds vacuum back, so it does not wait for a link for ever.
constexpr auto kLongestOutage = 10min;
constexpr auto kReportInterval = 250ms;
// Below this, building the indexes afterwards is not worth dropping them.
constexpr std::int64_t kLargeTablePages = 128;
// The destination's load belongs to another snapshot, or has lost ranges.
constexpr std::string_view kAttemptLost = "55S04";

void prepare_steps(link::Session& connection) {
  const std::array<Oid, 4> types{TEXTOID, TEXTOID, TEXTOID, BYTEAOID};
  connection.prepare("whole", queries::kLoadWhole, types);
  connection.prepare("open", queries::kOpenLoad, types);
  connection.prepare("first", queries::kLoadFirstRange, types);
  connection.prepare("range", queries::kLoadRange, types);
  connection.prepare("sum", queries::kSumRows, types);
  connection.prepare("repair", queries::kCloseRepair, types);
  connection.prepare("list indexes", queries::kListIndexBuilds, types);
  connection.prepare("index", queries::kBuildIndex, types);
  connection.prepare("close", queries::kCloseLoad, types);
  connection.prepare("give up", queries::kGiveUpLoad, types);
}

bool is_large(const TableCopy& table) { return table.reader->pages() >= kLargeTablePages; }

}  // namespace

Copier::Copier(SetUp& set_up, const CopySnapshot& snapshot, int parallelism)
    : set_up_(set_up), snapshot_(snapshot), channels_(parallelism) {}

void Copier::run(std::vector<TableCopy>& tables) {
  for (TableCopy& table : tables) tables_.push_back(&table);
  while (true) {
    pg::check_interrupts();
    bool has_moved = false;
    for (Channel& channel : channels_) {
      try {
        has_moved |= collect(channel);
        if (!channel.step && !ready_.empty()) send(channel);
      } catch (const pg::ServerError&) {
        throw;
      } catch (const Failure& failure) {
        take_failure(channel, failure);
      }
    }
    if (!down_since_) set_up_.prepare_new_operations();
    if (ready_.empty()) has_moved |= plan_step();
    if (tables_.empty()) return;
    if (!has_moved) await_answers();
  }
}

// The first tables come first, so that their indexes are built while the next are read.
bool Copier::plan_step() {
  for (auto next = tables_.begin(); next != tables_.end();) {
    if ((*next)->stage == Stage::Over && (*next)->unanswered == 0) {
      (*next)->reader->stop();
      next = tables_.erase(next);
    } else if (plan_step(**next++)) {
      return true;
    }
  }
  return false;
}

bool Copier::plan_step(TableCopy& table) {
  if (table.stage == Stage::Whole) return table.unanswered == 0 && read_range(table);
  if (table.stage == Stage::Summing) return sum_rows(table);
  if (table.stage == Stage::Reading && !table.reader->is_at_end()) return read_range(table);
  if (table.stage == Stage::BuildingIndexes && !table.index_builds.empty()) {
    add_step(table, table.index_builds.front());
    table.index_builds.pop_front();
    return true;
  }
  if (table.unanswered > 0) return false;
  if (table.stage == Stage::Reading) table.stage = is_large(table) ? Stage::ListingIndexes : Stage::Closing;
  if (table.stage == Stage::BuildingIndexes) table.stage = Stage::Closing;
  if ((table.stage == Stage::ListingIndexes || table.stage == Stage::Closing) && table.waiting_for.empty()) {
    table.waiting_for = "its indexes, constraints and newest changes";
    record(table, CopyStatus::Copying);
  }
  add_step(table, 0, table.digest ? table.digest->terms().encode() : "");
  return true;
}

void Copier::add_step(TableCopy& table, std::int64_t number, std::string pack) {
  ++table.unanswered;
  ready_.push_back({&table, table.stage, number, std::move(pack)});
}

// Both ends sum at once, from when the first row has shown which columns travel.
bool Copier::sum_rows(TableCopy& table) {
  const bool knows_columns = !table.digest->terms().columns.empty() || table.reader->is_at_end();
  if (knows_columns && !table.destination_sums && table.unanswered == 0) {
    add_step(table, 0, table.digest->terms().encode());
    return true;
  }
  if (!table.reader->is_at_end()) return read_range(table);
  if (!table.destination_sums) return false;
  if (table.digest->compare(*std::exchange(table.destination_sums, std::nullopt))) table.reader->rewind();
  table.stage = Stage::Reading;
  return true;
}

bool Copier::read_range(TableCopy& table) {
  std::string pack;
  TableReader::Outcome outcome{};
  try {
    outcome = table.reader->read(set_up_.route(), table.digest ? &*table.digest : nullptr, pack);
  } catch (const Failure& failure) {
    if (failure.is_passing()) throw;
    pg::abort_transaction();
    table.error = failure.describe();
    table.stage = Stage::GivingUp;
    return true;
  }
  if (outcome == TableReader::Outcome::Changed) {
    table.stage = Stage::Over;
    record(table, CopyStatus::Pending);
    return true;
  }
  const bool is_locked = outcome == TableReader::Outcome::Locked;
  const std::string awaited = is_locked ? "an exclusive lock on the table to be released" : "";
  if (table.stage != Stage::Summing) table.bytes += std::ssize(pack);
  const bool is_due = !is_locked && table.stage != Stage::Whole && pg::Clock::now() >= table.next_report;
  if (std::exchange(table.waiting_for, awaited) != awaited || is_due) {
    record(table, CopyStatus::Copying);
  }
  if (is_locked) return false;
  runtime::reach(runtime::FaultPoint::CopyAfterRangeRead);
  if (table.stage != Stage::Summing) add_step(table, table.ranges++, std::move(pack));
  return true;
}

void Copier::send(Channel& channel) {
  if (!channel.connection) {
    if (pg::Clock::now() < next_connection_) return;
    channel.connection = set_up_.connect();
    prepare_steps(*channel.connection);
  }
  const Step& step = channel.step.emplace(std::move(ready_.front()));
  ready_.pop_front();
  const auto start = [&](const char* name, const std::string& argument) {
    const std::string scn = cat(snapshot_.scn());
    channel.connection->send(name, std::array<std::string_view, 4>{step.table->load_id, scn, argument, step.pack});
  };
  switch (step.stage) {
    case Stage::Whole:
      // It may have grown since it was measured, or have large values.
      return step.table->reader->is_at_end() ? start("whole", "") : start("first", "");
    case Stage::Opening:
      return start("open", is_large(*step.table) ? "true" : "false");
    case Stage::Summing:
      return start("sum", "");
    case Stage::Reading:
      return start("range", cat(step.number));
    case Stage::ListingIndexes:
      return start("list indexes", cat(kLargeTablePages));
    case Stage::BuildingIndexes:
      return start("index", cat(step.number));
    case Stage::Closing:
      return start(step.table->digest ? "repair" : "close", cat(step.table->ranges));
    default:
      return start("give up", "");
  }
}

bool Copier::collect(Channel& channel) {
  if (!channel.step) return false;
  channel.connection->set_silence_limit(set_up_.network_timeout());
  const auto rows = channel.connection->poll();
  if (!rows) return false;
  if (std::exchange(down_since_, std::nullopt)) set_up_.note_waiting("");
  const Step step = *std::exchange(channel.step, std::nullopt);
  take_answer(step, rows->at(0).at(0));
  return true;
}

void Copier::take_answer(const Step& step, const std::optional<std::string>& answer) {
  const bool is_done = answer == "true";
  TableCopy& table = *step.table;
  --table.unanswered;
  if (step.stage != table.stage) return;
  if (step.stage == Stage::Opening || (step.stage == Stage::Whole && !is_done)) {
    table.stage = table.digest ? Stage::Summing : Stage::Reading;
  } else if (step.stage == Stage::Summing) {
    table.destination_sums = answer;
    table.bytes += std::ssize(step.pack) + (answer ? std::ssize(*answer) : 0);
  } else if (step.stage == Stage::ListingIndexes) {
    const std::vector<std::int64_t> builds = queries::parse_index_builds(answer);
    table.index_builds.assign(builds.begin(), builds.end());
    table.stage = Stage::BuildingIndexes;
  } else if (step.stage == Stage::GivingUp) {
    table.stage = Stage::Over;
    record(table, CopyStatus::Error);
  } else if (step.stage != Stage::Reading && is_done) {
    runtime::reach(runtime::FaultPoint::CopyAfterTableClosed);
    set_up_.await_standbys_of_destination();
    table.stage = Stage::Over;
    record(table, CopyStatus::Done);
  }
}

void Copier::take_failure(Channel& channel, const Failure& failure) {
  pg::abort_transaction();
  channel.connection.reset();
  std::optional<Step> step = std::exchange(channel.step, std::nullopt);
  if (failure.is_passing()) {
    if (step) ready_.push_front(std::move(*step));
    next_connection_ = pg::Clock::now() + 500ms;
    if (!down_since_) down_since_ = pg::Clock::now();
    if (pg::Clock::now() - *down_since_ > kLongestOutage) throw failure;
    return set_up_.note_waiting(cat("another try after: ", failure.message));
  }
  if (!step || step->stage == Stage::GivingUp) throw failure;
  TableCopy& table = *step->table;
  --table.unanswered;
  if (table.stage == Stage::GivingUp || table.stage == Stage::Over) return;
  if (failure.sqlstate == kAttemptLost) {
    table.stage = Stage::Over;
    record(table, CopyStatus::Pending);
  } else {
    table.stage = Stage::GivingUp;
    table.error = failure.describe();
  }
}

void Copier::record(TableCopy& table, CopyStatus status) const {
  table.next_report = pg::Clock::now() + kReportInterval;
  if (table.stage == Stage::Over) table.waiting_for.clear();
  queries::save_progress(table.copy_id, {status, table.reader->rows(), table.bytes, table.reader->pages_read(),
                                         table.reader->pages(), snapshot_.scn(), table.waiting_for, table.error});
}

// The server's own waits take one socket. A signal ends this one too.
void Copier::await_answers() const {
  std::vector<pollfd> sockets;
  for (const Channel& channel : channels_) {
    if (!channel.step) continue;
    const short events = channel.connection->is_congested() ? POLLIN | POLLOUT : POLLIN;
    sockets.push_back({channel.connection->socket(), events, 0});
  }
  poll(sockets.data(), sockets.size(), 50);
  pg::wait(0ms);
}

}  // namespace streams::setup
