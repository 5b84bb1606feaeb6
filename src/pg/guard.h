// Where C++ and the server's error handling meet.
//
// A server error is a longjmp, which skips destructors, and an exception that reaches a C frame ends the server. So
// every server call that can raise runs inside call(), and everything that the server calls runs inside entry().
// Catching is not recovery: locks, pins and snapshots stay until a transaction or subtransaction aborts.
#pragma once

#include "pg/server.h"

#include "base/failure.h"
#include "base/scn.h"
#include "base/text.h"

namespace streams::pg {

// An error that the server raised. entry() raises it again unchanged.
class ServerError : public Failure {
 public:
  explicit ServerError(std::shared_ptr<ErrorData> original);
  std::shared_ptr<ErrorData> data;
};

// Restores the server's handler when a guarded body ends, however it ends.
class HandlerScope {
 public:
  HandlerScope() = default;
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope() { PG_exception_stack = handler_; }

  [[noreturn]] void throw_current_error() const;

 private:
  sigjmp_buf* handler_ = PG_exception_stack;
  ErrorContextCallback* error_context_ = error_context_stack;
  MemoryContext memory_ = CurrentMemoryContext;
};

// Runs server calls, turning their error into a ServerError. The body must own nothing that has a destructor.
template <typename Body>
__attribute__((noinline)) auto call(Body&& body) {
  const HandlerScope scope;
  sigjmp_buf handler;
  if (sigsetjmp(handler, 0) != 0) scope.throw_current_error();
  PG_exception_stack = &handler;
  return body();
}

// The two halves of entry(): one runs in the catch block, the other once nothing is left to unwind.
void keep_current_exception() noexcept;
[[noreturn]] void raise_kept_exception();

// Runs C++ on the server's behalf, turning any exception into a server error.
template <typename Body>
auto entry(Body&& body) {
  try {
    return body();
  } catch (...) {
    keep_current_exception();
  }
  raise_kept_exception();
}

// Sends a message below the level of an error.
void report(int level, const std::string& message, const std::string& hint = {});

inline void check_interrupts() {
  if (INTERRUPTS_PENDING_CONDITION()) call([] { CHECK_FOR_INTERRUPTS(); });
}

}  // namespace streams::pg
