"""Two fresh servers with a workload's tables and a replicator at work between them: where every measure starts."""

import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from harness import Cluster, Database, assert_same_contents
from harness.installation import REPOSITORY

from .replicators import PgStreams, Replicator
from .workloads import Workload

SETTINGS: dict[str, str | int] = {"shared_buffers": "1GB", "fsync": "on", "autovacuum": "off"}

# The harness's waits back off to a step that is too coarse for a stopwatch.
_POLL_SECONDS = 0.005
_TIMEOUT_SECONDS = 600


@dataclass
class Rig:
    source: Database
    destination: Database
    replicator: Replicator
    tables: list[str]

    def mark(self) -> int:
        """Commit a marker at the source. Commits arrive in order, so once it is visible, all before it is."""
        return int(self.source.value("INSERT INTO marker SELECT count(*) + 1 FROM marker RETURNING id"))

    def wait_for(self, marker: int) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not self.destination.value("SELECT true FROM marker WHERE id = %s", marker):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.replicator.name} did not catch up in {_TIMEOUT_SECONDS} s")
            time.sleep(_POLL_SECONDS)

    def checkpoint(self) -> None:
        self.source.execute("CHECKPOINT")
        self.destination.execute("CHECKPOINT")

    def assert_same_contents(self) -> None:
        assert_same_contents(self.source, self.destination, self.tables)


def pg_config() -> Path:
    return Path(subprocess.check_output([REPOSITORY / "scripts" / "find-postgres"], text=True).strip())


@contextmanager
def running_rig(replicator: type[Replicator], workload: Workload) -> Iterator[Rig]:
    # The peers run on servers that have never seen pg_streams.
    with Cluster(None if replicator is PgStreams else pg_config()) as cluster:
        settings = {**SETTINGS, **replicator.settings(cluster.installation)}
        servers = [cluster.server(name, settings, own_identifier=True) for name in ("source", "destination")]
        try:
            source, destination = (server.database() for server in servers)
            for database in (source, destination):
                database.execute("SET statement_timeout = 0")
                workload.load(database)
                database.run("CREATE TABLE marker (id int PRIMARY KEY)", "VACUUM ANALYZE")
            rig = Rig(source, destination, replicator(source, destination), source.tables())
            rig.replicator.set_up(rig.tables)
            rig.wait_for(rig.mark())
            yield rig
        except Exception:
            for server in servers:
                print(f"--- log of the {server.name}\n{server.log.tail(30)}", file=sys.stderr)
            raise
