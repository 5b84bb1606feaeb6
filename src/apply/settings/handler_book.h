#pragma once

#include "format/lcr.h"
#include "pg/guard.h"
#include "apply/queries.h"

namespace streams::apply {

using Handler = queries::HandlerRow;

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
  const Handler* find(format::Command command, std::span<const format::TableName> names) const;

  // Whether some change to the table is followed or replaced by a handler, even when nothing fails.
  bool observes(std::span<const format::TableName> names) const;

 private:
  Oid user_ = InvalidOid;
  std::optional<Handler> ddl_;
  std::optional<Handler> precommit_;
  // In order of precedence.
  std::map<format::TableName, std::vector<Handler>> by_table_;
};

}  // namespace streams::apply
