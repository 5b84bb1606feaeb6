#include "pg/server.h"

#include "propagation/lane_sender.h"

#include "pg/query.h"
#include "runtime/fault_point.h"

namespace streams::propagation {
namespace {

using namespace std::chrono_literals;
using runtime::FaultPoint;

// Enough to keep 100 MB a second going over a round trip of 80 ms.
constexpr std::size_t kWindowBytes = std::size_t{8} << 20U;
constexpr std::size_t kWindowBatches = 4096;
constexpr std::size_t kBatchesAtOnce = 64;
constexpr auto kMarkInterval = 100ms;
constexpr auto kSaveInterval = 250ms;
constexpr pg::Milliseconds kFirstQuestion = 50ms;
constexpr pg::Milliseconds kRarestQuestion = 1s;
// Even with nothing to acknowledge, so that a connection that has silently died is noticed.
constexpr auto kIdleQuestion = 10s;

}  // namespace

LaneSender::LaneSender(const runtime::Worker& worker, Destination& destination, queue::SubscriptionRow row, FarLane far)
    : worker_(worker),
      destination_(destination),
      far_lane_(far.id),
      subscription_(worker, std::move(row)),
      writer_(far.position,
              [this](std::string& batch, const core::BatchHeader&) {
                window_bytes_ += batch.size();
                window_.push_back(std::exchange(batch, {}));
              }),
      filter_(subscription_.row().source_database, writer_) {
  subscription_.rewind(far.position);
}

void LaneSender::read(const std::shared_ptr<const core::RuleBook>& rules) {
  is_drained_ = false;
  for (std::size_t count = 0; window_bytes_ < kWindowBytes && window_.size() < kWindowBatches; ++count) {
    if (count == kBatchesAtOnce) return pg::wake(pg::this_process());
    if (!batch_fit_) batch_fit_ = subscription_.next(batch_.bytes, batch_.header);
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
    if (std::exchange(batch_fit_, std::nullopt) == core::StreamPosition::Fit::Restart) writer_.abandon();
    filter_.pass(batch_);
    remember(subscription_.boundary());
  }
}

// Close ones replace each other, so that a long wait for acknowledgement costs little memory.
void LaneSender::remember(core::Bookmark boundary) {
  const std::size_t count = bookmarks_.size();
  if (count > 0 && bookmarks_.back().offset == boundary.offset) return;
  if (count >= 2 && bookmarks_[count - 1].offset - bookmarks_[count - 2].offset < core::kPageBytes)
    bookmarks_.pop_back();
  bookmarks_.push_back(boundary);
}

std::size_t LaneSender::pump(const std::shared_ptr<const core::RuleBook>& rules) {
  read(rules);
  const auto now = pg::Clock::now();
  if (writer_.has_waiting_changes() ? is_drained_ : now >= next_mark_ && writer_.position() > writer_.sent_position()) {
    writer_.flush();
    next_mark_ = now + kMarkInterval;
  }

  const std::size_t due_before = receipts_due_;
  const bool may_ask = receipts_due_ == 0 && now >= next_question_;
  const std::size_t sendable = is_refused_ ? (may_ask ? 1 : 0) : window_.size();
  for (; sent_ < sendable; ++sent_, ++receipts_due_) {
    runtime::reach(FaultPoint::PropagationBeforeSend);
    destination_.send(far_lane_, taken_ + sent_, window_[sent_]);
    runtime::reach(FaultPoint::PropagationAfterSend);
  }
  if (may_ask && receipts_due_ == 0) {
    destination_.send(far_lane_, taken_, {});
    ++receipts_due_;
  }
  return receipts_due_ - due_before;
}

void LaneSender::take(const Receipt& receipt) {
  if (receipt.taken < taken_ || receipt.taken - taken_ > sent_) {
    throw Failure(sqlstate::kProtocolViolation, "the receiver has taken batches that were not sent");
  }
  const bool has_news = receipt.taken > taken_ || receipt.acknowledged > acknowledged_;
  for (; taken_ < receipt.taken; ++taken_, --sent_) {
    window_bytes_ -= window_.front().size();
    window_.pop_front();
    is_refused_ = false;
  }
  // More batches unanswered than receipts to come means that one was refused, and with it all that follow.
  if (sent_ > --receipts_due_) is_refused_ = true;
  if (receipts_due_ == 0) sent_ = 0;
  acknowledged_ = std::max(acknowledged_, std::min(receipt.acknowledged, writer_.sent_position()));
  question_interval_ = has_news ? kFirstQuestion : std::clamp(2 * question_interval_, kFirstQuestion, kRarestQuestion);
  next_question_ = pg::Clock::now() + (awaits_acknowledgement() || is_refused_ ? question_interval_ : kIdleQuestion);
}

void LaneSender::save_progress() {
  const bool has_moved = acknowledged_ > subscription_.committed_scn();
  if (has_moved && pg::Clock::now() < next_save_) return;
  core::Bookmark saved{std::max(acknowledged_, subscription_.committed_scn()), 0};
  for (; !bookmarks_.empty() && bookmarks_.front().scn <= saved.scn; bookmarks_.pop_front()) {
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
  if (acknowledged_ > subscription_.committed_scn()) next = std::min(next, next_save_);
  const bool has_mark = !writer_.is_inside_transaction() && !writer_.has_waiting_changes();
  if (has_mark && writer_.position() > writer_.sent_position()) next = std::min(next, next_mark_);
  return next;
}

}  // namespace streams::propagation
