#pragma once

#include <utility>

namespace streams::ddl {

// While one exists, statements are the replay of another database's, and the rows that they need follow by themselves.
class ReplayScope {
 public:
  ReplayScope() : outer_(std::exchange(is_replaying_, true)) {}
  ReplayScope(const ReplayScope&) = delete;
  ReplayScope& operator=(const ReplayScope&) = delete;
  ~ReplayScope() { is_replaying_ = outer_; }

  static bool is_open() { return is_replaying_; }

 private:
  static inline bool is_replaying_ = false;
  bool outer_;
};

}  // namespace streams::ddl
