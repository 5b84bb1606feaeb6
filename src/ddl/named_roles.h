#pragma once

#include "pg/server.h"

namespace streams::ddl {

// Every place at which a statement that can travel names a role, as a list of RoleSpec. Use it inside pg::call.
List* roles_named_in(Node* command);

}  // namespace streams::ddl
