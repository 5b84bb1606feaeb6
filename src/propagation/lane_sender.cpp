#include "pg/server.h"

#include "propagation/lane_sender.h"

#include "format/compression.h"
#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::propagation {
namespace {

using namespace std::chrono_literals;
using runtime::FaultPoint;

// Enough to keep 100 MB a second going over a round trip of 160 ms.
constexpr std::size_t kWindowBytes = std::size_t{16} << 20U;
// A lane's turn on the connection.
constexpr std::size_t kBytesAtOnce = std::size_t{256} << 10U;
constexpr std::size_t kWindowBatches = 4096;
constexpr std::size_t kBatchesAtOnce = 64;
constexpr auto kMarkInterval = 100ms;
constexpr auto kSaveInterval = 250ms;
constexpr pg::Milliseconds kFirstQuestion = 50ms;
constexpr pg::Milliseconds kRarestQuestion = 1s;
// How often an idle sender asks for a receipt, so that it notices a dead connection.
constexpr pg::Milliseconds kIdleQuestion = 10s;

}  // namespace

LaneSender::LaneSender(const runtime::Worker& worker, Destination& destination, queue::SubscriptionRow row, FarLane far)
    : worker_(worker),
      destination_(destination),
      far_lane_(far.id),
      token_(std::move(far.token)),
      is_far_position_verified_(far.is_verified),
      subscription_(worker, std::move(row)),
      writer_(far.position,
              [this](std::string& batch, const format::BatchHeader& header) {
                add_to_window(std::exchange(batch, {}), header);
              }),
      filter_(subscription_.row().source_database, writer_) {
  subscription_.rewind(far.position);
  statistics_ = subscription_.sender_statistics();
  statistics_.is_sending = false;
}

void LaneSender::count_since(TimestampTz since) {
  if (statistics_.since != since) statistics_ = {.since = since};
}

void LaneSender::add_to_window(std::string batch, const format::BatchHeader& header) {
  queue::Stopwatch stopwatch;
  const auto length = static_cast<std::int32_t>(batch.size());
  const bool is_compressed = destination_.wants_compression() && format::compress_batch(batch);
  statistics_.traffic.pickle_time += stopwatch.lap();
  window_bytes_ += batch.size();
  window_.push_back({std::move(batch), header, is_compressed ? length : 0});
}

void LaneSender::read(const std::shared_ptr<const rules::RuleBook>& rules, bool may_begin) {
  is_drained_ = false;
  queue::Stopwatch stopwatch;
  for (std::size_t count = 0; window_bytes_ < kWindowBytes && window_.size() < kWindowBatches; ++count) {
    if (count == kBatchesAtOnce) return pg::wake(pg::this_process());
    if (!may_begin && !is_mid_transaction_) {
      is_drained_ = true;
      return;
    }
    if (!batch_fit_) batch_fit_ = subscription_.next(batch_.bytes, batch_.header);
    statistics_.dequeue_time += stopwatch.lap();
    if (!batch_fit_) {
      is_drained_ = true;
      remember(subscription_.boundary());
      return;
    }
    if (batch_.header.part == 0) {
      // A rule that committed before this transaction must judge it.
      if (worker_.is_stale()) return;
      filter_.set_rules(rules);
    }
    if (std::exchange(batch_fit_, std::nullopt) == format::StreamPosition::Fit::Restart) writer_.abandon();
    is_mid_transaction_ = batch_.header.is_continued;
    const std::int64_t pickled_before = statistics_.traffic.pickle_time;
    filter_.pass(batch_);
    statistics_.rule_time +=
        std::max<std::int64_t>(0, stopwatch.lap() - (statistics_.traffic.pickle_time - pickled_before));
    remember(subscription_.boundary());
  }
}

// Bookmarks within a page of each other are merged, so that a long wait for an acknowledgement costs little memory.
void LaneSender::remember(queue::Bookmark boundary) {
  const std::size_t count = bookmarks_.size();
  if (count > 0 && bookmarks_.back().offset == boundary.offset) return;
  if (count >= 2 && bookmarks_[count - 1].offset - bookmarks_[count - 2].offset < queue::kPageBytes)
    bookmarks_.pop_back();
  bookmarks_.push_back(boundary);
}

std::size_t LaneSender::pump(const std::shared_ptr<const rules::RuleBook>& rules, bool may_begin, bool may_send) {
  read(rules, may_begin);
  const auto now = pg::Clock::now();
  if (writer_.has_waiting_changes() ? is_drained_ : now >= next_mark_ && writer_.position() > writer_.sent_position()) {
    writer_.flush();
    next_mark_ = now + kMarkInterval;
  }

  const std::size_t due_before = receipts_due_;
  const bool may_ask = receipts_due_ == 0 && now >= next_question_;
  if (may_ask || (may_send && !is_refused_)) send_window();
  if (may_ask && receipts_due_ == 0) {
    destination_.send(far_lane_, taken_, {});
    ++receipts_due_;
  }
  if (receipts_due_ > 0) report();
  return receipts_due_ - due_before;
}

void LaneSender::send_window() {
  const std::size_t sendable = is_refused_ ? 1 : window_.size();
  for (std::size_t bytes = 0; sent_ < sendable && bytes < kBytesAtOnce; ++sent_, ++receipts_due_) {
    const Outgoing& batch = window_[sent_];
    runtime::reach(FaultPoint::PropagationBeforeSend);
    destination_.send(far_lane_, taken_ + sent_, {batch.bytes, batch.uncompressed_length});
    runtime::reach(FaultPoint::PropagationAfterSend);
    bytes += batch.bytes.size();
  }
}

void LaneSender::take(const Receipt& receipt) {
  if (receipt.taken < taken_ || receipt.taken - taken_ > sent_) {
    throw Failure(sqlstate::kProtocolViolation, "the receiver has taken batches that were not sent");
  }
  const bool has_progress = receipt.taken > taken_ || receipt.acknowledged > acknowledged_;
  for (; taken_ < receipt.taken; ++taken_, --sent_) {
    count_taken(window_.front());
    window_bytes_ -= window_.front().bytes.size();
    window_.pop_front();
    is_refused_ = false;
  }
  // More batches unanswered than receipts to come means that one was refused, and with it all that follow.
  if (sent_ > --receipts_due_) is_refused_ = true;
  if (receipts_due_ == 0) sent_ = 0;
  acknowledged_ = std::max(acknowledged_, std::min(receipt.acknowledged, writer_.sent_position()));
  question_interval_ =
      has_progress ? kFirstQuestion : std::clamp(2 * question_interval_, kFirstQuestion, kRarestQuestion);
  const pg::Milliseconds idle_interval = std::min(kIdleQuestion, network_timeout(worker_.parameters()) / 3);
  next_question_ = pg::Clock::now() + (awaits_acknowledgement() || is_refused_ ? question_interval_ : idle_interval);
  if (receipts_due_ == 0) report();
}

void LaneSender::count_taken(const Outgoing& batch) {
  queue::Traffic& traffic = statistics_.traffic;
  const std::uint64_t bytes = batch.uncompressed_length != 0 ? batch.uncompressed_length : batch.bytes.size();
  traffic.messages += batch.header.change_count;
  traffic.bytes += bytes;
  traffic.wire_bytes += batch.bytes.size();
  statistics_.max_batch_bytes = std::max(statistics_.max_batch_bytes, bytes);
  statistics_.high_water_mark = batch.header.boundary();
  if (batch.header.change_count == 0 || batch.header.last_commit_time == 0) return;
  traffic.last_commit_time = batch.header.last_commit_time;
  traffic.last_transfer_time = GetCurrentTimestamp();
}

void LaneSender::report() {
  const std::int64_t elapsed = since_report_.lap();
  if (statistics_.is_sending) statistics_.propagation_time += elapsed;
  statistics_.is_refused = is_refused_;
  statistics_.is_sending = !window_.empty() && !is_refused_;
  subscription_.report(statistics_);
}

// What may be saved. A hub's destination can be ahead of it in a history that is lost. Saving that position would make
// the hub claim changes that it never had.
Scn LaneSender::delivered_scn() const {
  return is_far_position_verified_ ? acknowledged_ : std::min(acknowledged_, subscription_.seen_scn());
}

bool LaneSender::is_settled() const {
  return !is_mid_transaction_ && !writer_.has_waiting_changes() && window_.empty() && receipts_due_ == 0 &&
         !awaits_acknowledgement() && !has_unsaved_progress();
}

void LaneSender::save_progress() {
  const bool has_moved = has_unsaved_progress();
  if (has_moved && pg::Clock::now() < next_save_) return;
  queue::Bookmark saved{std::max(delivered_scn(), subscription_.committed_scn()), 0};
  // A batch that was passed over as a duplicate has the destination's position in its bookmark.
  const Scn done = std::max(acknowledged_, saved.scn);
  for (; !bookmarks_.empty() && bookmarks_.front().scn <= done; bookmarks_.pop_front()) {
    saved.offset = bookmarks_.front().offset;
  }
  if (has_moved) {
    runtime::reach(FaultPoint::PropagationBeforeAcknowledge);
    pg::in_transaction([&] { subscription_.save(saved.scn, 0); });
    next_save_ = pg::Clock::now() + kSaveInterval;
  }
  if (has_moved || saved.offset > saved_offset_) subscription_.publish(saved);
  saved_offset_ = std::max(saved_offset_, saved.offset);
}

pg::Clock::time_point LaneSender::next_duty() const {
  auto next = receipts_due_ == 0 ? next_question_ : pg::Clock::now() + kRarestQuestion;
  if (has_unsaved_progress()) next = std::min(next, next_save_);
  const bool has_mark = !writer_.is_inside_transaction() && !writer_.has_waiting_changes();
  if (has_mark && writer_.position() > writer_.sent_position()) next = std::min(next, next_mark_);
  return next;
}

}  // namespace streams::propagation
