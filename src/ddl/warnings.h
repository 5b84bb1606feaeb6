// Telling the user, as a statement runs, that a destination will not end up the same.
#pragma once

#include "ddl/subject.h"

namespace streams::ddl {

// Whether statements of this kind can change replicated objects, but never travel. It looks only at the node's type.
bool is_unreplicable(const Node* command);

void warn_of_unreplicable(Node* command);

// For a statement that travels.
void warn_of_local_input(Node* command, const Subject& subject);

// For what a statement that did not travel has dropped.
void warn_of_dropped(std::span<const Subject> dropped);

// For a statement that does not travel, but changes its table's partitions or children, whose DDL may be replicated.
void warn_of_descendants(Node* command, const Subject& subject);

}  // namespace streams::ddl
