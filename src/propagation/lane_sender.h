#pragma once

#include "propagation/batch_filter.h"
#include "propagation/handshake.h"
#include "queue/stopwatch.h"

namespace streams::propagation {

// Sends one lane, with a window of batches in flight, and turns the far side's acknowledgements into progress here.
class LaneSender {
 public:
  LaneSender(const runtime::Worker& worker, Destination& destination, queue::SubscriptionRow row, FarLane far);

  // The start of the source that the destination was told of.
  const std::string& token() const { return token_; }

  // Reads and sends what the window allows. Returns how many receipts that will bring. Unless it `may_begin`, it only
  // finishes the transaction that it is in.
  std::size_t pump(const std::shared_ptr<const rules::RuleBook>& rules, bool may_begin, bool may_send);

  // Whether pump() has left batches that only a full socket keeps back.
  bool has_more_to_send() const { return !is_refused_ && sent_ < window_.size(); }

  // Whether all that was begun is acknowledged and saved, so that closing the connection wastes nothing.
  bool is_settled() const;

  // Begins the counters anew unless they date from this time.
  void count_since(TimestampTz since);

  void take(const Receipt& receipt);

  // Stores the acknowledged position if it is time to.
  void save_progress();

  // When to pump again even if nothing happens.
  pg::Clock::time_point next_duty() const;

  // Whether the destination has taken a batch, has no room for one, or has had all that there is.
  bool is_working() const { return taken_ > 0 || is_refused_ || (is_drained_ && window_.empty()); }

 private:
  struct Outgoing {
    std::string bytes;
    format::BatchHeader header;
    std::int32_t uncompressed_length = 0;
  };

  void read(const std::shared_ptr<const rules::RuleBook>& rules, bool may_begin);
  void add_to_window(std::string batch, const format::BatchHeader& header);
  void send_window();
  void count_taken(const Outgoing& batch);
  void report();
  void remember(queue::Bookmark boundary);
  bool awaits_acknowledgement() const { return acknowledged_ < writer_.sent_position(); }
  Scn delivered_scn() const;
  bool has_unsaved_progress() const { return delivered_scn() > subscription_.committed_scn(); }

  const runtime::Worker& worker_;
  Destination& destination_;
  std::int32_t far_lane_;
  std::string token_;
  bool is_far_position_verified_;
  queue::Subscription subscription_;
  format::BatchWriter writer_;
  BatchFilter filter_;
  format::Batch batch_;
  // Set while batch_ waits for the rules to be read again.
  std::optional<format::StreamPosition::Fit> batch_fit_;
  bool is_drained_ = false;
  bool is_mid_transaction_ = false;
  pg::Clock::time_point next_mark_;

  // The batches not yet taken, of which the first `sent_` are in flight.
  std::deque<Outgoing> window_;
  std::size_t window_bytes_ = 0;
  std::size_t sent_ = 0;
  std::uint64_t taken_ = 0;
  std::size_t receipts_due_ = 0;
  // After a refusal, one batch at a time tries whether there is room again.
  bool is_refused_ = false;
  pg::Clock::time_point next_question_;
  pg::Milliseconds question_interval_{};

  Scn acknowledged_ = kNoScn;
  std::deque<queue::Bookmark> bookmarks_;
  std::uint64_t saved_offset_ = 0;
  pg::Clock::time_point next_save_;

  queue::SenderStatistics statistics_;
  queue::Stopwatch since_report_;
};

}  // namespace streams::propagation
