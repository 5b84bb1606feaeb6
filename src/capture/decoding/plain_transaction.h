// The server replays each transaction inside a local one, with a historic snapshot, which for a small transaction costs
// more than all the rest. A plain transaction needs neither: it only changes rows, of tables that the miner knows. That
// knowledge ends with the same invalidations as the server's own caches, so the LCRs are the same either way.
#pragma once

#include "capture/decoding/miner.h"

namespace streams::capture {

// At a record that ends a transaction. If it returns true, the transaction is mined and the server must drop it.
bool mine_if_plain(LogicalDecodingContext* context, Miner& miner);

}  // namespace streams::capture
