// Names on their way between this database and a stream.
#pragma once

#include "format/lcr.h"
#include "pg/guard.h"

namespace streams::pg {

format::TableName name_of_table(Oid table);

// The table's name, then those of the tables that it is a partition of. `ids` gets their OIDs.
std::vector<format::TableName> lineage_of(Relation table, std::vector<Oid>& ids);

// A checksum of a partition's bound; zero for any other table.
std::uint32_t bound_checksum_of(Relation table);

// The encoding's number. Throws if this server does not know it.
int encoding_of(const format::Table& table);

// A name of the source in this database's encoding. What cannot be converted becomes a question mark, so that such a
// name can still be filtered out and reported. Needs a transaction unless the encodings are the same.
std::string local_name(const std::string& name, int encoding);
std::vector<format::TableName> local_names(std::span<const format::TableName> names, int encoding);
std::vector<format::TableName> local_lineage(const format::Table& table);

}  // namespace streams::pg
