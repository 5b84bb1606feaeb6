#pragma once

namespace streams::launcher {

void register_launcher();

// Makes commands that need a database to themselves, and DROP EXTENSION, stop our workers instead of waiting for them.
void install_database_hooks();

}  // namespace streams::launcher
