#pragma once

#include "pg/guard.h"

namespace streams::pg {

// For work around a utility statement, whose concurrent forms must begin and may end with no snapshot of ours.
template <typename Body>
void with_snapshot(Body&& body) {
  call([] { PushActiveSnapshot(GetTransactionSnapshot()); });
  body();
  call([] { PopActiveSnapshot(); });
}

}  // namespace streams::pg
