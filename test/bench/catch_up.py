"""The main measure: how long a replicator takes to work off a backlog."""

import time
from contextlib import contextmanager
from typing import Iterator

from harness import Database

from .rig import Rig
from .workloads import Workload


def catch_up_seconds(rig: Rig, workload: Workload) -> float:
    """From the command that starts the replicator until the backlog's last row is visible at the destination."""
    rig.replicator.stop()
    with _asynchronous_commits(rig.source):
        workload.write_backlog(rig.source)
    marker = rig.mark()
    rig.checkpoint()

    started = time.perf_counter()
    rig.replicator.start()
    rig.wait_for(marker)
    seconds = time.perf_counter() - started

    rig.assert_same_contents()
    return seconds


@contextmanager
def _asynchronous_commits(database: Database) -> Iterator[None]:
    """Writing the backlog is not timed, so it need not wait for a flush at each commit."""
    database.server.reload({"synchronous_commit": "off"})
    yield
    database.server.reload({"synchronous_commit": "on"})
