"""Fresh servers with a workload's tables and a replicator at work between them: where every measure starts."""

import atexit
import functools
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Callable, Iterator, Mapping, Sequence, TypeVar

from harness import Cluster, Database
from harness.contents import digest_query
from harness.downstream import stock_pg_config

from .replicators import Replicator
from .workloads import Workload

SETTINGS: dict[str, str | int] = {"shared_buffers": "1GB", "fsync": "on", "autovacuum": "off"}

# What one run measured, by name.
Figures = Mapping[str, float]
# Of the replicators and servers that have run.
versions_seen: set[str] = set()

# The harness's waits back off to a step that is too coarse for a stopwatch.
_POLL_SECONDS = 0.005
_TIMEOUT_SECONDS = 600

_Result = TypeVar("_Result")


@dataclass
class Rig:
    source: Database
    destinations: list[Database]
    replicator: Replicator
    tables: list[str]

    def mark(self) -> int:
        """Commit a marker at the source. Commits arrive in order, so once it is visible, all before it is."""
        return int(self.source.value("INSERT INTO marker SELECT count(*) + 1 FROM marker RETURNING id"))

    def wait_for(self, marker: int, poll_seconds: float = _POLL_SECONDS) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not all(each.value("SELECT true FROM marker WHERE id = %s", marker) for each in self.destinations):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.replicator.name} did not catch up in {_TIMEOUT_SECONDS} s")
            time.sleep(poll_seconds)

    def checkpoint(self) -> None:
        for database in (self.source, *self.destinations):
            database.execute("CHECKPOINT")

    def assert_same_contents(self) -> None:
        self.replicator.settle()
        assert self.tables, "no table to compare"
        for table in self.tables:
            query = digest_query(self.source, table)
            expected, *found = _at_each([self.source, *self.destinations], lambda database: database.rows(query))
            assert all(each == expected for each in found), f"{table} differs after {self.replicator.name}"


def _at_each(databases: Sequence[Database], work: Callable[[Database], _Result]) -> list[_Result]:
    with ThreadPoolExecutor() as threads:
        return list(threads.map(work, databases))


@functools.cache
def _cluster(has_extension: bool, major: int, release: str | None) -> Cluster:
    """Its servers are copies of one initdb, which spares each run several seconds."""
    cluster = Cluster(None if has_extension else stock_pg_config(major), major, release)
    atexit.register(cluster.close)
    return cluster


@contextmanager
def running_rig(replicator: type[Replicator], workload: Workload, is_set_up: bool = True) -> Iterator[Rig]:
    def load(database: Database) -> None:
        database.execute("SET statement_timeout = 0")
        workload.load(database)
        database.run("CREATE TABLE marker (id int PRIMARY KEY)", "VACUUM ANALYZE")

    with ExitStack() as cleanup:
        servers = []
        for name in ["source", *(f"destination{number}" for number in range(replicator.destination_count))]:
            # The peers run on servers that have never seen pg_streams.
            has_extension = replicator.is_ours and name.rstrip("0123") not in replicator.stock_ends
            cluster = _cluster(has_extension, replicator.major, replicator.release)
            servers.append(cluster.server(name, {**SETTINGS, **replicator.settings(cluster.installation)}))
            cleanup.callback(servers[-1].destroy)
        try:
            source, *destinations = (server.database() for server in servers)
            _at_each([source, *destinations], load)
            rig = Rig(source, destinations, replicator(source, destinations, cleanup), source.tables())
            if is_set_up:
                rig.replicator.set_up(rig.tables)
                rig.wait_for(rig.mark())
            versions_seen.update([rig.replicator.version(), f"PostgreSQL {source.value('SHOW server_version')}"])
            yield rig
        except Exception:
            for server in servers:
                print(f"--- log of the {server.name}\n{server.log.tail(30)}", file=sys.stderr)
            raise
