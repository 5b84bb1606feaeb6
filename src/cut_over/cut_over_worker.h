// cut_over: moving an application's writes from a source to its destination.
//
// Two databases must change together, and neither may lose a commit or take writes while the other does. So this is a
// two-phase commit, which the source decides:
//
//   source        PREPARING ----------------> OPENING --> CUT OVER        or  PREPARING --> UNDOING --> FAILED
//   destination      ARRIVING (fenced) ---------> ARRIVED                        ARRIVING ------> FAILED
//
// While PREPARING, the source's writers are only paused, by the gate of fence.h. The commit that makes it OPENING
// raises its fence, and comes only after the destination has flushed everything. From then on the only way is forward.
//
// A function cannot commit, so a worker takes the steps while the caller waits. A time-out, a cancel or a crash just
// ends that worker. The manager then starts another, which undoes a cut-over that is not decided, and finishes one that
// is. Every call at the destination may be repeated.
//
// If an end has no pg_streams, this database takes that end's steps for it: see bare_ends.sql.
#pragma once

#include "runtime/background.h"

namespace streams::cut_over {

// The manager's job, inside a transaction. Returns whether a cut-over is unsettled, and so must be looked at again
// soon.
bool watch_unsettled();

}  // namespace streams::cut_over
