// DISCARD ALL is how a pool readies a backend for its next client, so it must end our state of the session too.
#pragma once

namespace streams::pg {

// Has the next DISCARD ALL call the function, which must not throw.
void at_discard_all(void (*discard)());

// For the utility hook, after that statement.
void discard_session_state();

}  // namespace streams::pg
