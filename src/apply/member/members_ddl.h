#pragma once

#include <string>

#include "format/lcr.h"

namespace streams::apply::member {

// While one exists, the statements that run are another member's.
class MembersDdl {
 public:
  MembersDdl(std::string member, const format::Transaction& its_transaction)
      : origin(std::move(member)), transaction(its_transaction) {
    current_ = this;
  }
  MembersDdl(const MembersDdl&) = delete;
  MembersDdl& operator=(const MembersDdl&) = delete;
  ~MembersDdl() { current_ = nullptr; }

  // Null outside one.
  static const MembersDdl* current() { return current_; }

  const std::string origin;
  const format::Transaction transaction;

 private:
  static inline const MembersDdl* current_ = nullptr;
};

}  // namespace streams::apply::member
