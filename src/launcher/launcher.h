#pragma once

namespace streams::launcher {

void register_launcher();

// Makes DROP DATABASE and DROP EXTENSION stop our workers instead of waiting for them.
void install_drop_hook();

}  // namespace streams::launcher
