#pragma once

#include "pg/server.h"

#include "format/lcr.h"
#include "link/copy_connection.h"

namespace streams::capture::downstream {

// What a source's values mean, where their bytes do not say: see values/meaning.h.
class SourceMeaning {
 public:
  explicit SourceMeaning(link::CopyConnection& connection);

  // The column has its type.
  void describe(format::Column& column) const;

 private:
  bool has_finite_intervals_;
  std::int8_t money_digits_;
};

// Invalid unless it is a built-in type that this server has too. Needs a transaction.
Oid built_in_type(const format::TableName& name);
// Whether its binary form means the same on every server. Needs a transaction.
bool has_binary_form(const format::TableName& type);

// The name of a source's built-in type, whose OID is the same in all versions. Needs a transaction.
format::TableName name_of_built_in_type(Oid type);

}  // namespace streams::capture::downstream
