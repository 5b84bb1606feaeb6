// The token of this start of the server. propagation/history.sql says what it is for.
#pragma once

namespace streams::runtime {

// In the postmaster, each time that it makes shared memory: its children inherit the token.
void draw_start_token();

}  // namespace streams::runtime
