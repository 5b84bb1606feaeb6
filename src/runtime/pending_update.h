// What a sender gets from a database whose library is new, but whose extension has not been updated yet.
//
// A sender of release 1.0 gives up after a number of failures, and the update may take any time. So the handshake
// succeeds, and the receiver then has no room for any batch, which is no failure. The sender's status still shows the
// cause, since asking for it raises. That error is of a class which a sender takes for a server that is starting up.
#pragma once

#include "pg/guard.h"

namespace streams::runtime {

// As check_version(), for a call of the given routine.
void check_version_for(Oid routine);

}  // namespace streams::runtime
