#pragma once

namespace streams::admin {

// Whether a function of the streams_admin language is running, at any depth.
bool is_in_admin_call();

}  // namespace streams::admin
