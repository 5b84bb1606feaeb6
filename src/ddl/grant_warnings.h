// Notices a GRANT or REVOKE that leaves something undone. For a role that is not the owner, the server only warns.
#pragma once

#include "pg/server.h"

namespace streams::ddl {

class GrantWarnings {
 public:
  GrantWarnings() { error_context_stack = &callback_; }
  GrantWarnings(const GrantWarnings&) = delete;
  GrantWarnings& operator=(const GrantWarnings&) = delete;
  ~GrantWarnings() { error_context_stack = callback_.previous; }

  bool any() const { return any_; }

 private:
  static void note(void* self) {
    if (geterrcode() == ERRCODE_WARNING_PRIVILEGE_NOT_GRANTED || geterrcode() == ERRCODE_WARNING_PRIVILEGE_NOT_REVOKED)
      static_cast<GrantWarnings*>(self)->any_ = true;
  }

  ErrorContextCallback callback_{error_context_stack, note, this};
  bool any_ = false;
};

}  // namespace streams::ddl
