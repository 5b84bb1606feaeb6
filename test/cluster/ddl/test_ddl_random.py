"""Seeded random DDL, mixed with DML, rollbacks and crashes, leaves both databases the same."""

from contextlib import suppress

import psycopg
import pytest

from harness import Sandbox
from harness.faults import DESTINATION_POINTS, SOURCE_POINTS, fault
from harness.random_ddl import CREATIONS, SCHEMAS, RandomDdl
from harness.schemas import assert_converged, replicate_with_ddl


@pytest.mark.parametrize("seed, rounds", [pytest.param(1, 4, marks=pytest.mark.core),
                                          *(pytest.param(seed, 12, marks=pytest.mark.soak) for seed in range(2, 8))])
def test_random_ddl_with_dml_and_crashes(sandbox: Sandbox, seed: int, rounds: int) -> None:
    # So little memory has many transactions decoded while they are still open.
    stream = sandbox.own_stream({"logical_decoding_work_mem": "64kB"})
    stream.create_tables(SCHEMAS)
    replicate_with_ddl(stream, "global")
    workload = RandomDdl(stream.source, seed)
    for number in range(rounds):
        # A backlog, so that the crash comes while the round's statements are on their way.
        stream.stop("capture")
        for _ in range(20):
            workload.transaction()
        stream.source.execute(workload.statement(CREATIONS))
        database, points = ((stream.source, SOURCE_POINTS), (stream.destination, DESTINATION_POINTS))[number % 2]
        with fault(database, workload.random.choice(points), "kill" if number % 4 < 2 else "exit"):
            # The crash can come before the call has been answered.
            with suppress(psycopg.OperationalError):
                stream.start("capture")
    assert workload.successes > 30 * rounds
    assert_converged(stream, timeout=180)
