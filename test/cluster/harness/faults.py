"""The extension's named fault points. Each is cluster-wide, fires once, and is cleared by a restart."""

from contextlib import contextmanager
from typing import Iterator, Literal

import psycopg

from .database import Database
from .waiting import wait_until

Action = Literal["error", "exit", "kill", "wait", "off"]

SOURCE_POINTS = (
    "capture_before_enqueue", "capture_after_enqueue", "capture_before_confirm",
    "propagation_before_send", "propagation_after_send", "propagation_before_acknowledge",
)
DESTINATION_POINTS = ("receiver_before_enqueue", "receiver_after_enqueue", "apply_before_commit", "apply_after_commit")
# Reached only by what writes over a link.
LINK_POINTS = ("link_before_commit", "link_after_commit")
# Reached only when received batches have to wait.
STORE_POINTS = ("queue_before_store_commit", "queue_after_store_commit")


@contextmanager
def _cut_off_by(action: Action) -> Iterator[None]:
    """A kill can bring the server down before a call has been answered."""
    try:
        yield
    except psycopg.OperationalError as error:
        if action != "kill" or (error.sqlstate and not error.sqlstate.startswith(("08", "57P"))):
            raise


@contextmanager
def fault(database: Database, point: str, action: Action, skip: int = 0) -> Iterator[None]:
    """Arm a point, run the block, then wait until the point has fired and the server is up."""
    server = database.server
    crashes = server.crash_count()
    with _cut_off_by(action):
        database.call("streams_catalog.set_fault_point", point, action, skip)
    with _cut_off_by(action):
        yield
    if action == "kill":
        # The restart wipes the record of the firing, so the log is the only witness.
        wait_until(lambda: server.crash_count() > crashes, f"{point} to bring {server.name} down")
        server.wait_until_ready()
    else:
        database.wait_for("SELECT streams_catalog.fault_point_fired(%s)", point)


def release(database: Database, point: str) -> None:
    """Let a process that waits at a point go on."""
    database.call("streams_catalog.set_fault_point", point, "off")
