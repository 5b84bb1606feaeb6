// DISCARD ALL is how a pool readies a backend for its next client, so it must end our state of the session too.
#pragma once

#include "pg/hooks.h"

namespace streams::pg {

// Has the next DISCARD ALL call the function, which must not throw.
void at_discard_all(void (*discard)());

// The utility step that calls those functions.
void discard_session_state(const UtilityCall& utility);

}  // namespace streams::pg
