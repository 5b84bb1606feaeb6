// An apply's configuration, read once and then used for many transactions.
//
// Workers load it again whenever the configuration's generation has moved. A user's backend loads one too, to execute a
// queued error or to write copied rows just as the apply would.
#pragma once

#include "apply/settings/handler_book.h"
#include "apply/settings/write_policy.h"
#include "runtime/parameters.h"

namespace streams::apply {

// Where an apply over a link writes, and as whom.
struct FarEnd {
  std::string link_name;
  Oid server = InvalidOid;
  Oid role = InvalidOid;
  // Of its schema there, and of its connections.
  std::string name;
};

// Loading one needs the right to read the catalog.
struct ApplyContext {
  ApplyContext() = default;
  explicit ApplyContext(std::int32_t apply_id);

  // Whether what the apply writes may be decoded from WAL and passed on, to where its order could matter.
  bool is_passed_on() const;

  // It borrows from this.
  WritePolicy policy() const {
    return {user, id, source_database, allows_duplicate_rows, compares_key_only, members > 0};
  }

  std::int32_t id = 0;
  Oid user = InvalidOid;
  std::string source_database;
  // What its instantiation SCNs are stored under.
  std::string instantiation_key;
  std::optional<FarEnd> far_end;
  // Empty for none.
  std::string tag;
  runtime::Parameters parameters;
  bool allows_duplicate_rows = false;
  bool compares_key_only = false;
  bool may_be_captured = false;
  // Of this database's group, if the source is one of them; else zero.
  std::int32_t members = 0;
  HandlerBook handlers;
};

}  // namespace streams::apply
