// What the code for DDL asks of streams_catalog, on behalf of any user.
#pragma once

#include "pg/catalog_access.h"
#include "format/lcr.h"

namespace streams::ddl {

struct Subject;

using apply::with_catalog_rights;

// A plain server call. Null if the extension is not installed.
Relation open_own_table(const char* name, LOCKMODE lock);

// For the hooks, which also run where the extension is missing, is being dropped or is not yet updated.
bool has_own_table(const char* name);

// The table, then its partitions or children at every depth.
std::vector<Oid> descendants_of(Oid table, LOCKMODE lock);

// The text of an oid[].
std::string oid_array(std::span<const Oid> ids);

// All that follow answer as of now, whatever the transaction's snapshot.

// Whether the query has a row, and its first column. `sql` must be a literal, and call no volatile function that reads.
bool holds_now(const char* sql, std::initializer_list<pg::Argument> arguments = {});
std::vector<Oid> oids_now(const char* sql, std::initializer_list<pg::Argument> arguments);
std::string text_now(const char* sql, std::initializer_list<pg::Argument> arguments);

// A build counts, since a capture can be made from it.
bool has_captures();
// Whether a rule that is added later may hold for what happens now.
bool may_get_earlier_rules();

// A rule with a condition counts as if it might choose anything that it covers.
bool is_ddl_captured(const Subject& subject);
bool are_rows_captured(const Subject& subject);
bool has_ddl_rules();

}  // namespace streams::ddl
