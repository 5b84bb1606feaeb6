#pragma once

namespace streams::ddl {

void install_hooks();

}  // namespace streams::ddl
