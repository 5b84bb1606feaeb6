// A source's conditions on rows, as SQL over a row `t` at the far end.
//
// They come from a sender, and would run there with the rights of the link's user. So they may only compare, and call
// what is built in and immutable. Both functions give nothing for one that does more.
#pragma once

#include "pg/server.h"

#include "format/lcr.h"

namespace streams::apply::remote {

// That the row is of the lineage's first table, within the one that is `level` levels above it.
std::optional<std::string> sql_for_bounds(const format::TruncatedRows& rows, std::span<const format::TableName> lineage,
                                          std::size_t level);
std::optional<std::string> sql_for_subsets(const format::TruncatedRows& rows);

}  // namespace streams::apply::remote
