// The values of kResultSettings that a new connection to this database would have, whatever this process has set.
#pragma once

#include "pg/server_settings.h"

namespace streams::pg {

// With a role, its own search_path counts too. They are read once for each statement or worker's transaction, so call
// these in a transaction, and outside decoding. The reference lasts until the next call.
const SettingValues& default_settings(Oid role = InvalidOid);
std::string default_setting(std::string_view name, Oid role = InvalidOid);

}  // namespace streams::pg
