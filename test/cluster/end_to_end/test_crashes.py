"""Exactly once through crashes: of each worker, of each server, and at each fault point, under pgbench."""

import random
from typing import Callable

import pytest

from harness import Pgbench, Sandbox, Stream, wait_until
from harness.blows import (ACTIONS, DESTINATION_ROLES, SOURCE_ROLES, Blows, far_end_blows, fault_point_blows,
                           process_blows, stock_blows, trip)
from harness.faults import DESTINATION_POINTS, LINK_POINTS, SOURCE_POINTS, STORE_POINTS
from harness.server import Settings

pytestmark = [pytest.mark.both_captures, pytest.mark.both_writers]

HISTORY = "SELECT count(*) FROM pgbench_history"


def pgbench_stream(sandbox: Sandbox, settings: Settings | None = None) -> Stream:
    stream = sandbox.own_stream(settings, settings)
    for database in (stream.source, stream.destination):
        Pgbench(database).initialize()
    stream.set_up(Pgbench.TABLES)
    return stream


def watch_it_catch_up(stream: Stream) -> None:
    """Wait for a transaction that the source has yet to commit, checking the balances at every look."""
    target = stream.source.value(HISTORY)

    def caught_up() -> bool:
        Pgbench.assert_balanced(stream.destination)
        assert "ABORTED" not in stream.statuses()
        return bool(stream.destination.value(HISTORY) > target)

    wait_until(caught_up, "the destination to catch up", timeout=120)


def assert_ends_equal(stream: Stream) -> None:
    stream.assert_in_sync()
    assert stream.statuses() == ["ENABLED"] * 3
    assert len(stream.source.slots()) == 1


def blows_to_processes(stream: Stream) -> Blows:
    if stream.is_remote:
        return process_blows(stream.hub, [*SOURCE_ROLES, "apply"]) | far_end_blows(stream.destination)
    blows = process_blows(stream.hub, SOURCE_ROLES) | process_blows(stream.destination, DESTINATION_ROLES)
    return blows | stock_blows(stream.source) if stream.is_downstream else blows


def blows_at_points(stream: Stream, chance: random.Random) -> Blows:
    points = DESTINATION_POINTS + STORE_POINTS + (LINK_POINTS if stream.is_remote else ())
    return fault_point_blows(stream.hub, SOURCE_POINTS, chance) | fault_point_blows(stream.applier, points, chance)


def endure(stream: Stream, seed: int, chance: random.Random, blows: list[tuple[str, Callable[[], None]]]) -> None:
    with Pgbench(stream.source, seed).running():
        watch_it_catch_up(stream)
        recovered = True
        for name, blow in blows:
            print(name)
            blow()
            Pgbench.assert_balanced(stream.destination)
            # Some blows land during the recovery from the last, but never so many that the retries back off far.
            recovered = not recovered or chance.random() < 0.6
            if recovered:
                watch_it_catch_up(stream)
        watch_it_catch_up(stream)
    assert_ends_equal(stream)


def test_pgbench_without_faults(stream: Stream) -> None:
    for database in (stream.source, stream.destination):
        Pgbench(database).initialize()
    stream.set_up(Pgbench.TABLES)
    stream.stop("capture")
    Pgbench(stream.source).run(transactions=2000)
    stream.start("capture")
    with Pgbench(stream.source, seed=2).running():
        watch_it_catch_up(stream)
    assert_ends_equal(stream)


@pytest.mark.slow
@pytest.mark.parametrize("point", SOURCE_POINTS + DESTINATION_POINTS + STORE_POINTS)
def test_fault_point(sandbox: Sandbox, point: str) -> None:
    stream = pgbench_stream(sandbox)
    with Pgbench(stream.source).running():
        # The long runs add "error", after which a worker ends just as it does after "exit".
        for action in ACTIONS[1:]:
            watch_it_catch_up(stream)
            trip(stream.hub if point in SOURCE_POINTS else stream.applier, point, action)
        watch_it_catch_up(stream)
    assert_ends_equal(stream)


@pytest.mark.parametrize("half", [pytest.param(0, marks=pytest.mark.core), 1])
def test_every_process_crashes_once(sandbox: Sandbox, half: int) -> None:
    seed = 1
    stream, chance = pgbench_stream(sandbox), random.Random(seed)
    blows = list(blows_to_processes(stream).items())
    chance.shuffle(blows)
    endure(stream, seed, chance, blows[half::2])


@pytest.mark.soak
@pytest.mark.parametrize("seed, settings", [(11, {}), (12, {"pg_streams.pool_size": "1MB"}), (13, {"fsync": "on"})],
                         ids=["defaults", "small_pool", "fsync"])
def test_everything_crashes_many_times(sandbox: Sandbox, seed: int, settings: Settings) -> None:
    stream, chance = pgbench_stream(sandbox, settings), random.Random(seed)
    blows = list(blows_to_processes(stream).items()) * 4 + list(blows_at_points(stream, chance).items()) * 2
    chance.shuffle(blows)
    endure(stream, seed, chance, blows)
