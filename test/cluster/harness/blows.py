"""Faults by name. Each returns once it has struck and its server is up again, and needs changes to be flowing."""

import random
from functools import partial
from typing import Callable, Sequence

from .database import Database
from .faults import STORE_POINTS, Action, fault
from .waiting import wait_until

Blows = dict[str, Callable[[], None]]

ACTIONS: tuple[Action, ...] = ("error", "exit", "kill")
SOURCE_ROLES = ("launcher", "manager", "capture", "propagation")
DESTINATION_ROLES = ("launcher", "manager", "receiver", "apply")


def terminate(database: Database, role: str) -> None:
    wait_until(lambda: bool(database.call("pg_terminate_backend", database.worker(role))), f"a {role} to terminate")


def kill(database: Database, role: str) -> None:
    wait_until(lambda: database.server.kill(database.worker(role)), f"a {role} to kill")


def trip(database: Database, point: str, action: Action, skip: int = 0) -> None:
    # Batches reach the queue table only while the apply leaves them waiting.
    if point in STORE_POINTS:
        database.call("apply_adm.stop_apply", "the_apply")
    with fault(database, point, action, skip):
        pass
    if point in STORE_POINTS:
        database.call("apply_adm.start_apply", "the_apply")


def process_blows(database: Database, roles: Sequence[str]) -> Blows:
    server = database.server
    blows: Blows = {f"immediate stop of the {server.name}": partial(server.restart, "immediate")}
    for role in roles:
        blows[f"terminate the {server.name}'s {role}"] = partial(terminate, database, role)
        blows[f"kill the {server.name}'s {role}"] = partial(kill, database, role)
    return blows


def stock_blows(database: Database) -> Blows:
    """For a downstream capture's source."""
    def sender() -> int:
        return int(database.wait_for("SELECT min(active_pid) FROM pg_replication_slots WHERE NOT temporary"))

    def kill_sender() -> None:
        wait_until(lambda: database.server.kill(sender()), "a WAL sender to kill")

    def terminate_sender() -> None:
        database.call("pg_terminate_backend", sender())

    return {"immediate stop of the stock source": partial(database.server.restart, "immediate"),
            "restart of the stock source": database.server.restart,
            "terminate its WAL sender": terminate_sender,
            "kill its WAL sender": kill_sender}


def far_end_blows(database: Database) -> Blows:
    """For the stock server that an apply writes to."""
    def backend() -> int:
        return int(
            database.wait_for("SELECT min(pid) FROM pg_stat_activity WHERE application_name ~ '^pgstreams_.* apply'"))

    def kill_backend() -> None:
        wait_until(lambda: database.server.kill(backend()), "the apply's backend to kill")

    def terminate_backend() -> None:
        database.call("pg_terminate_backend", backend())

    return {"immediate stop of the stock destination": partial(database.server.restart, "immediate"),
            "restart of the stock destination": database.server.restart,
            "terminate the apply's backend there": terminate_backend,
            "kill the apply's backend there": kill_backend}


def fault_point_blows(database: Database, points: Sequence[str], chance: random.Random) -> Blows:
    return {f"{action} at the {database.server.name}'s {point}":
            partial(trip, database, point, action, chance.randrange(2)) for point in points for action in ACTIONS}
