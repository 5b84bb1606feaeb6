// The names that replicated tables and schemas had before they were renamed, moved or detached.
//
// They are rows of a table that decoding can read as of the past, and travel in each table's description. So every
// stage's rules go on matching, and no stage has to change its rules at some point of the stream.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::ddl {

// Those of the tables, and of the schemas of the names. It also works during decoding.
std::vector<format::TableName> former_names_of(std::span<const Oid> tables, std::span<const format::TableName> names);

}  // namespace streams::ddl
