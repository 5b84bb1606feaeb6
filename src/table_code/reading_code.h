// Finding the code of a table that may read rows, and so must find all earlier changes applied.
#pragma once

#include "pg/guard.h"

namespace streams::table_code {

// Whether the expression calls a user's function that is not IMMUTABLE. For use inside pg::call.
bool may_read_rows(Node* expression);

bool has_check_that_reads_rows(Relation table);

// The same of its columns' domains, however deep in other types. Call it as the owner, since it folds constants.
bool has_domain_that_reads_rows(Relation table);

bool has_any_domain(Relation table);

// The type itself if it is a domain, and all the domains that it is made of.
std::vector<Oid> domains_in(Oid type);

}  // namespace streams::table_code
