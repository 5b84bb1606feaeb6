// The names that replicated tables and schemas had before they were renamed, moved or detached.
//
// They are rows of a table that decoding can read as of the past, and travel in each table's description. So every
// stage's rules go on matching, and no stage has to change its rules at some point of the stream.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::ddl {

// Those of the tables, and of the schemas of the names. It also works during decoding.
std::vector<core::TableName> former_names_of(std::span<const Oid> tables, std::span<const core::TableName> names);

void add_former_name(Oid table, const core::TableName& name);
void add_former_schema_name(Oid schema, const std::string& name);

// For every rename of a schema, replicated or not, since its former names are kept under its present one.
void follow_schema_rename(const std::string& name, const std::string& new_name);

}  // namespace streams::ddl
