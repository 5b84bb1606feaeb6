"""Fresh servers with a workload's tables and a replicator at work between them: where every measure starts."""

import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Iterator, Mapping

from harness import Cluster, Database, assert_same_contents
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
        for destination in self.destinations:
            assert_same_contents(self.source, destination, self.tables)


@contextmanager
def running_rig(replicator: type[Replicator], workload: Workload, is_set_up: bool = True) -> Iterator[Rig]:
    # The peers run on servers that have never seen pg_streams.
    plain = None if replicator.is_ours else stock_pg_config(replicator.major)
    with Cluster(plain, replicator.major, replicator.release) as cluster, ExitStack() as cleanup:
        settings = {**SETTINGS, **replicator.settings(cluster.installation)}
        names = ["source", *(f"destination{number}" for number in range(replicator.destination_count))]
        stock = cleanup.enter_context(Cluster(stock_pg_config(replicator.major))) if replicator.stock_ends else cluster
        servers = [(stock if name.rstrip("0123") in replicator.stock_ends else cluster).server(
            name, settings, own_identifier=True) for name in names]
        try:
            source, *destinations = (server.database() for server in servers)
            for database in (source, *destinations):
                database.execute("SET statement_timeout = 0")
                workload.load(database)
                database.run("CREATE TABLE marker (id int PRIMARY KEY)", "VACUUM ANALYZE")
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
