// A change as a streams.lcr. Everything here needs a transaction, and allocates in the current memory context.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::lcr {

struct Origin {
  std::string_view source_database;
  core::Transaction transaction;
};

// The attributes of streams.lcr, from zero.
enum Field : int {
  kSourceDatabase,
  kCommandType,
  kObjectOwner,
  kObjectName,
  kTag,
  kTransactionId,
  kScn,
  kCommitScn,
  kCommitTime,
  kOldValues,
  kNewValues,
  kDdlText,
  kObjectType,
  kCurrentSchema,
  kLogonUser,
  kFieldCount,
};

Oid sql_type();

// The name that users see, in this database's encoding. A partition's rows go by the topmost table's.
core::TableName shown_name(const core::Table& table, core::Command command);

// A present value's text in this database's encoding, as the current settings have its type print it.
std::string_view text_of(const core::Value& value, const core::Column& column, int source_encoding);

// A present value as a datum of the given type.
Datum datum_of(const core::Value& value, const core::Column& column, int source_encoding, Oid type);

// The rows cost most to build. One that is not wanted is NULL.
struct Rows {
  bool old_values = true;
  bool new_values = true;
};

// The old values of an update that kept its key are that key.
Datum to_sql(const core::Change& change, const Origin& origin, const core::TableName& name, Rows wanted = {});
inline Datum to_sql(const core::Change& change, const Origin& origin) {
  return to_sql(change, origin, shown_name(*change.table, change.command));
}

}  // namespace streams::lcr
