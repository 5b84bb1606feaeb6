// The fence, which keeps applications from writing to a database that has been cut over.
//
// No privilege can do that, since superusers and owners pass them, and no setting, since any connection can change its
// own. So hooks refuse every write while streams_catalog.fence has a row. The extension's own work goes on.
//
// Every writing transaction holds a weak lock, the *gate*, and reads the fence only after taking it. Whoever raises the
// fence holds the gate exclusively. That waits for the open writers, and makes new ones wait until the outcome is
// known: they then fail, or go on as if nothing had happened. The fence is a committed row, so it outlasts a crash, and
// the gate is not.
#pragma once

#include "pg/hooks.h"

namespace streams::cut_over {

void install_fence();
void fence_utility(const pg::UtilityCall& utility);

// Holds the gate across commits, until open_gate() or an abort. It needs a transaction.
void close_gate();
void open_gate();

}  // namespace streams::cut_over
