// A copy leaves some objects out on purpose, and later DDL on them must not stop the stream. The source marks such a
// statement as optional, and a destination that lacks the object passes over it.
//
// They are: foreign tables and what depends on them, foreign keys (whose other table may not be replicated), and
// built-in objects (which differ between versions).
#pragma once

#include "ddl/subject.h"

namespace streams::ddl {

// Call these before the statement runs.
bool is_about_optional_object(Node* command, const Subject& subject);
// Whether that can be told only from what the statement makes.
bool may_make_optional_object(Node* command);

// At the destination: whether an optional statement that failed in this way is to be passed over.
bool is_absence(const Failure& failure, Node* command);

}  // namespace streams::ddl
