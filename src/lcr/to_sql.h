// A change as the SQL value streams.lcr, for rule conditions, transformations and handlers.
//
// Users' code cannot read the batch format, so it gets a composite with each row as a jsonb object of texts. Building
// one costs far more than applying the change, so only the parts that the code reads are built. from_sql.h converts
// back.
//
// Everything here needs a transaction, and allocates in the current memory context.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::lcr {

struct Origin {
  std::string_view source_database;
  format::Transaction transaction;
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
format::TableName shown_name(const format::Table& table, format::Command command);

// A present value's text in this database's encoding, as the current settings have its type print it.
std::string_view text_of(const format::Value& value, const format::Column& column, int source_encoding);

// A present value as a datum of the given type.
Datum datum_of(const format::Value& value, const format::Column& column, int source_encoding, Oid type);

// The rows cost most to build. One that is not wanted is NULL.
struct Rows {
  bool old_values = true;
  bool new_values = true;
};

// The old values of an update that kept its key are that key.
Datum to_sql(const format::Change& change, const Origin& origin, const format::TableName& name, Rows wanted = {});
inline Datum to_sql(const format::Change& change, const Origin& origin) {
  return to_sql(change, origin, shown_name(*change.table, change.command));
}

}  // namespace streams::lcr
