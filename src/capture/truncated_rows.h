#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::capture {

// Why a table's rows are taken out of the stream.
enum class Emptying { Truncate, Reload, Resync };

// The description that a TRUNCATE of the table uses. `description` is the one that its rows use.
std::shared_ptr<const format::Table> describe_truncate(Relation table, const format::TableDefinition& description,
                                                       Emptying emptying);

}  // namespace streams::capture
