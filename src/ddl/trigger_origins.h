#pragma once

namespace streams::triggers {

// Has streams_catalog.trigger_property follow the triggers that are created, renamed and dropped.
void install_origin_hook();

}  // namespace streams::triggers
