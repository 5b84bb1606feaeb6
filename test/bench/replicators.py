"""The replicators under comparison, each behind the same few steps."""

import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Sequence

from harness import Database, Stream, wait_until
from harness.installation import MAJOR, Installation
from harness.server import Settings


class Replicator(ABC):
    name: str
    destination_count = 1
    major = MAJOR
    # Whether the servers need the extension.
    is_ours = False
    # The ends that have no extension all the same.
    stock_ends: tuple[str, ...] = ()
    # An earlier release of it, in place of the present build.
    release: str | None = None

    def __init__(self, source: Database, destinations: Sequence[Database], cleanup: ExitStack) -> None:
        self._source = source
        self._destinations = destinations
        self._destination = destinations[0]
        self._cleanup = cleanup

    @classmethod
    def settings(cls, installation: Installation) -> Settings:
        """What both servers need beyond the benchmark's common settings."""
        return {}

    @abstractmethod
    def set_up(self, tables: Sequence[str]) -> None:
        """Replicate tables that are equal on both sides, copying nothing."""

    @abstractmethod
    def stop(self) -> None:
        """Stop at the first stage, and return when nothing reads the source's WAL."""

    @abstractmethod
    def start(self) -> None:
        """Undo `stop`, without waiting."""

    @abstractmethod
    def version(self) -> str:
        """A description for the report."""

    def settle(self) -> None:
        """Before the contents are compared: deliver what the destination has written."""

    def copy_database(self) -> None:
        """In place of `set_up`: give an empty destination the source's definitions and rows."""
        raise NotImplementedError

    def _pipe_dump(self, *options: str) -> None:
        programs = self._source.server.installation.bindir
        with subprocess.Popen([str(programs / "pg_dump"), *options, self._source.conninfo],
                              stdout=subprocess.PIPE) as dump:
            subprocess.run([programs / "psql", "-Xq", "--set=ON_ERROR_STOP=1", self._destination.conninfo],
                           stdin=dump.stdout, stdout=subprocess.DEVNULL, check=True)

    def _wait_for_idle_slots(self) -> None:
        self._source.wait_for("SELECT NOT bool_or(active) FROM pg_replication_slots")

    def _extension_version(self, extension: str) -> str:
        home = self._destination if "source" in self.stock_ends else self._source
        version = home.value("SELECT extversion FROM pg_extension WHERE extname = %s", extension)
        return f"{extension} {version}"


class PgStreams(Replicator):
    name = "pg_streams"
    is_ours = True

    def __init__(self, source: Database, destinations: Sequence[Database], cleanup: ExitStack) -> None:
        super().__init__(source, destinations, cleanup)
        self._stream = Stream(source, self._destination)

    def set_up(self, tables: Sequence[str]) -> None:
        self._stream.set_up(tables)

    def stop(self) -> None:
        self._stream.stop("capture")
        wait_until(lambda: not self._source.workers("capture"), "the capture to stop")

    def start(self) -> None:
        self._stream.start("capture")

    def copy_database(self) -> None:
        self._source.call("streams_adm.create_database_link", "new", self._destination.conninfo)
        self._source.call("streams_adm.maintain_global", destination_database="new", include_ddl=True)
        self._source.call("streams_adm.wait_for_sync", "new", "1 hour")

    def version(self) -> str:
        return f"{self._extension_version('pg_streams')} with its defaults"


class Native(Replicator):
    name = "native"

    @classmethod
    def settings(cls, installation: Installation) -> Settings:
        # The launcher starts a worker at most once in this interval: by default 5 s, which the clock would count.
        return {"wal_retrieve_retry_interval": "10ms"}

    def set_up(self, tables: Sequence[str]) -> None:
        self._source.execute(f"CREATE PUBLICATION bench FOR TABLE {', '.join(tables)}")
        for destination in self._destinations:
            destination.execute("""CREATE SUBSCRIPTION bench CONNECTION %s PUBLICATION bench
                                   WITH (binary = true, copy_data = false, slot_name = %s)""",
                                self._source.conninfo, destination.server.name)

    def stop(self) -> None:
        for destination in self._destinations:
            destination.execute("ALTER SUBSCRIPTION bench DISABLE")
        self._wait_for_idle_slots()

    def start(self) -> None:
        for destination in self._destinations:
            destination.execute("ALTER SUBSCRIPTION bench ENABLE")

    def copy_database(self) -> None:
        self._pipe_dump("--schema-only")
        self._source.execute("CREATE PUBLICATION bench FOR ALL TABLES")
        self._destination.execute("CREATE SUBSCRIPTION bench CONNECTION %s PUBLICATION bench WITH (binary = true)",
                                  self._source.conninfo)
        while not self._destination.value("SELECT bool_and(srsubstate IN ('f', 's', 'r')) FROM pg_subscription_rel"):
            time.sleep(0.02)

    def version(self) -> str:
        return "native logical replication with `binary = true`"


class Pglogical(Replicator):
    name = "pglogical"

    @classmethod
    def settings(cls, installation: Installation) -> Settings:
        # It writes inserts in batches only if conflicts are errors.
        settings = {"shared_preload_libraries": "pglogical", "pglogical.conflict_resolution": "error"}
        if installation.has_setting("output_plugin_libraries"):
            settings["output_plugin_libraries"] = "pglogical_output"
        return settings

    def set_up(self, tables: Sequence[str]) -> None:
        for database in (self._source, self._destination):
            database.execute("CREATE EXTENSION pglogical")
            database.call("pglogical.create_node", database.server.name, database.conninfo)
        for table in tables:
            # It knows only the partitions.
            leaves = self._source.column("SELECT relid::text FROM pg_partition_tree(%s) WHERE isleaf", table)
            for leaf in leaves or [table]:
                self._source.call("pglogical.replication_set_add_table", "default", leaf)
        self._destination.call("pglogical.create_subscription", "bench", self._source.conninfo, synchronize_data=False)
        self._destination.wait_for("SELECT status = 'replicating' FROM pglogical.show_subscription_status()")

    def stop(self) -> None:
        self._destination.call("pglogical.alter_subscription_disable", "bench", immediate=True)
        self._wait_for_idle_slots()

    def start(self) -> None:
        self._destination.call("pglogical.alter_subscription_enable", "bench", immediate=True)

    def version(self) -> str:
        return f"{self._extension_version('pglogical')} with `conflict_resolution = error`"
