// A DDL change as a streams.lcr, and back.
#pragma once

#include "lcr/from_sql.h"
#include "pg/datum.h"

namespace streams::lcr {

// Overwrites the fields in which a DDL LCR differs from a row's.
void fill_ddl_fields(const format::Change& change, std::span<Datum> values, std::span<bool> nulls);

struct DdlFields {
  std::string text;
  std::string current_schema;
};

// The statement keeps the role and the settings of the original, if that is DDL, and else has this connection's.
void make_ddl_change(OwnedChange& owned, const DdlFields& fields, const format::Change* original, SqlReader& reader);

}  // namespace streams::lcr
