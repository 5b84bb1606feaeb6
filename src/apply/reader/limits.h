#pragma once

#include "runtime/worker.h"

namespace streams::apply {

// The parameters that end an apply's run. Transactions and time count from the worker's start.
class Limits {
 public:
  explicit Limits(const runtime::Worker& worker) : worker_(worker) { reload(); }

  void reload() {
    last_scn_ = Scn{std::max<std::uint64_t>(raw(worker_.parameters().scn("MAXIMUM_SCN")), 1) - 1};
    transactions_ = worker_.parameters().number("TRANSACTION_LIMIT");
    seconds_ = worker_.parameters().number("TIME_LIMIT");
  }

  // Nothing that commits after this may be applied.
  Scn last_scn() const { return last_scn_; }

  // Whether this many transactions may be committed besides those that have been.
  bool allows(std::uint64_t transactions) const {
    return static_cast<double>(worker_.state().apply.taken + transactions) <= transactions_;
  }

  // At most `patience`, and not above zero once the time is up.
  pg::Milliseconds time_left(std::chrono::seconds patience) const {
    using Seconds = std::chrono::duration<double>;
    return std::chrono::ceil<pg::Milliseconds>(
        std::min<Seconds>(patience, Seconds(seconds_) - (pg::Clock::now() - start_)));
  }
  bool has_time() const { return time_left(std::chrono::seconds(1)).count() > 0; }

  // Exits if the transactions or the time are used up.
  void enforce() const {
    if (allows(1) && has_time()) return;
    worker_.stop_at_limit(allows(1) ? "time_limit" : "transaction_limit",
                          worker_.parameters().flag("DISABLE_ON_LIMIT"));
  }

 private:
  const runtime::Worker& worker_;
  pg::Clock::time_point start_ = pg::Clock::now();
  Scn last_scn_ = kNoScn;
  double transactions_ = 0;
  double seconds_ = 0;
};

}  // namespace streams::apply
