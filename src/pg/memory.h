#pragma once

#include "pg/guard.h"

namespace streams::pg {

// A memory context that lives as long as this object, whatever happens to transactions.
class Arena {
 public:
  // One that is reset after every row keeps room for a row, or each would cost a malloc and a free.
  enum class Use { Lasting, EachRow };

  explicit Arena(Use use = Use::Lasting)
      : context_(call([&] {
          return use == Use::EachRow
                     ? AllocSetContextCreate(TopMemoryContext, "pg_streams", ALLOCSET_DEFAULT_SIZES)
                     : AllocSetContextCreate(TopMemoryContext, "pg_streams", ALLOCSET_START_SMALL_SIZES);
        })) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { MemoryContextDelete(context_); }

  MemoryContext context() const { return context_; }
  void reset() const { MemoryContextReset(context_); }

 private:
  MemoryContext context_;
};

// Makes a context the current one for a while.
class MemoryScope {
 public:
  explicit MemoryScope(MemoryContext context) : outer_(MemoryContextSwitchTo(context)) {}
  explicit MemoryScope(const Arena& arena) : MemoryScope(arena.context()) {}
  MemoryScope(const MemoryScope&) = delete;
  MemoryScope& operator=(const MemoryScope&) = delete;
  ~MemoryScope() { MemoryContextSwitchTo(outer_); }

 private:
  MemoryContext outer_;
};

}  // namespace streams::pg
