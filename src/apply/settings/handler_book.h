#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::apply {

struct Handler {
  // INSERT, UPDATE, DELETE, TRUNCATE, DEFAULT, DDL or PRECOMMIT.
  std::string operation;
  std::string schema;
  std::string name;
  // The function's owner when the handler was set.
  Oid owner = InvalidOid;
  bool is_error_handler = false;
  bool assembles_lobs = false;
  // False if it was set for every apply, by a role that cannot become this one's user.
  bool may_run = false;
};

// The handlers of one apply.
class HandlerBook {
 public:
  HandlerBook() = default;
  HandlerBook(std::int32_t apply_id, Oid apply_user);

  // Whom they run as, also when another role retries a transaction in its own name.
  Oid user() const { return user_; }

  const Handler* ddl() const { return ddl_ ? &*ddl_ : nullptr; }
  const Handler* precommit() const { return precommit_ ? &*precommit_ : nullptr; }

  // The DML or error handler of a change to the table with these names, if any.
  const Handler* find(core::Command command, std::span<const core::TableName> names) const;

  // Whether some change to the table is followed or replaced by a handler, even when nothing fails.
  bool observes(std::span<const core::TableName> names) const;

 private:
  Oid user_ = InvalidOid;
  std::optional<Handler> ddl_;
  std::optional<Handler> precommit_;
  // In order of precedence.
  std::map<core::TableName, std::vector<Handler>> by_table_;
};

}  // namespace streams::apply
