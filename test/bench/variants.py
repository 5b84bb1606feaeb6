"""Replicators in other than their plain set-up."""

import os
import subprocess
import tempfile
from contextlib import ExitStack
from typing import Sequence

from harness import Database, Proxy, wait_until
from harness.database import LOOPBACK, SUPERUSER
from harness.installation import NEWEST_MAJOR, Installation
from harness.remote import RemoteStream
from harness.server import Settings

from .replicators import Native, PgStreams


class LastRelease(PgStreams):
    name = "pg_streams 1.0"
    release = "1.0"


class PgDump(Native):
    """Only for copying a database."""

    name = "pg_dump into psql"

    def copy_database(self) -> None:
        self._pipe_dump()

    def version(self) -> str:
        return "pg_dump of the same version"


class Pgcopydb(Native):
    """Only for copying a database."""

    name = "pgcopydb"

    def copy_database(self) -> None:
        source, target = (f"postgres://{SUPERUSER}@{LOOPBACK}:{each.server.port}/{each.name}"
                          for each in (self._source, self._destination))
        programs = self._source.server.installation.bindir
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["pgcopydb", "clone", "--source", source, "--target", target, "--dir", f"{folder}/work"],
                           env={"PATH": f"{programs}:{os.environ['PATH']}", "HOME": folder}, capture_output=True,
                           check=True)

    def version(self) -> str:
        said = subprocess.run(["pgcopydb", "--version"], capture_output=True, text=True, check=True).stdout
        return f"{said.splitlines()[0]} with its defaults"


class OneApplyServer(PgStreams):
    name = "apply parallelism 1"

    def set_up(self, tables: Sequence[str]) -> None:
        super().set_up(tables)
        self._destination.call("apply_adm.set_parameter", "the_apply", "parallelism", "1")


class FourApplyServers(PgStreams):
    name = "apply parallelism 4"

    @classmethod
    def settings(cls, installation: Installation) -> Settings:
        # The default leaves room for three.
        return {"max_worker_processes": 9}


class Near(PgStreams):
    name = "no delay"
    _one_way_seconds = 0.0

    def set_up(self, tables: Sequence[str]) -> None:
        proxy = self._cleanup.enter_context(Proxy(self._destination, self._one_way_seconds))
        self._stream.link_conninfo = proxy.conninfo
        super().set_up(tables)


class Distant(Near):
    name = "50 ms round trip"
    _one_way_seconds = 0.025


class ManyRules(PgStreams):
    name = "10,000 table rules"

    def set_up(self, tables: Sequence[str]) -> None:
        super().set_up(tables)
        others = "'other_' || i"
        series = f"FROM generate_series(1, {10_000 - len(tables)}) i"
        for stage, database in [("capture", self._source), ("apply", self._destination)]:
            database.run("SET client_min_messages = error", f"""
                SELECT streams_adm.add_table_rules({others}, '{stage}', 'the_{stage}', '{stage}_queue') {series}""")
        self._stream.sync(600)


class CostlyCondition(PgStreams):
    name = "capture parallelism 1"
    _parallelism = 1

    def set_up(self, tables: Sequence[str]) -> None:
        super().set_up(tables)
        # A negative rule that is tried on every row and matches none.
        self._stream.add_rules("capture", "global", inclusion_rule=False,
                               and_condition="md5(repeat(lcr.new_values::text, 50)) = ''")
        self._source.call("capture_adm.set_parameter", "the_capture", "parallelism", str(self._parallelism))


class CostlyConditionShared(CostlyCondition):
    name = "capture parallelism 2"
    _parallelism = 2


class PgStreamsToFour(PgStreams):
    name = "pg_streams to four"
    destination_count = 4

    def set_up(self, tables: Sequence[str]) -> None:
        super().set_up(tables)
        source_name = self._stream.source_name
        for destination in self._destinations[1:]:
            link = destination.server.name
            destination.call("streams_adm.set_up_queue")
            destination.call("apply_adm.create_apply", "streams_queue", "the_apply", source_database=source_name)
            self._source.call("streams_adm.create_database_link", link, destination.conninfo)
            self._source.call("propagation_adm.create_propagation", link, "capture_queue", "streams_queue", link)
            destination.call("apply_adm.set_global_instantiation_scn", source_name, self._stream.scn(), recursive=True)
            destination.call("apply_adm.start_apply", "the_apply")


class Downstream(PgStreams):
    """The first destination has the capture."""

    name = "downstream capture"
    stock_ends = ("source",)

    @classmethod
    def settings(cls, installation: Installation) -> Settings:
        # The capture and the propagations must not take the apply servers' places.
        return {"max_worker_processes": 9 + cls.destination_count}

    def set_up(self, tables: Sequence[str]) -> None:
        hub = self._destination
        hub.call("streams_adm.create_database_link", "stock", self._source.conninfo)
        for destination in self._destinations:
            link = None if destination is hub else destination.server.name
            if link:
                hub.call("streams_adm.create_database_link", link, destination.conninfo)
            hub.call("streams_adm.maintain_tables", ", ".join(tables), source_database="stock",
                     destination_database=link, instantiation="none")
        hub.call("streams_adm.wait_for_sync")

    def stop(self) -> None:
        self._destination.execute("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture")
        wait_until(lambda: not self._destination.workers("capture"), "the capture to stop")
        self._wait_for_idle_slots()

    def start(self) -> None:
        self._destination.execute("SELECT capture_adm.start_capture(capture_name) FROM dba_capture")


class DownstreamToFour(Downstream):
    name = "downstream capture to four"
    destination_count = 4


class OverALink(PgStreams):
    """The source has the apply."""

    name = "apply over a link"
    stock_ends = ("destination",)

    def __init__(self, source: Database, destinations: Sequence[Database], cleanup: ExitStack) -> None:
        super().__init__(source, destinations, cleanup)
        self._stream = RemoteStream(source, self._destination)


class NearOverALink(OverALink, Near):
    name = "over a link, no delay"


class DistantOverALink(OverALink, Distant):
    name = "over a link, 50 ms round trip"


class NativeStreaming(Native):
    name = "native, streaming"

    def set_up(self, tables: Sequence[str]) -> None:
        super().set_up(tables)
        self._destination.execute("ALTER SUBSCRIPTION bench SET (streaming = on)")


class NativeToFour(Native):
    name = "native to four"
    destination_count = 4


class PgStreamsOnNewest(PgStreams):
    name = f"pg_streams on {NEWEST_MAJOR}"
    major = NEWEST_MAJOR


class NativeOnNewest(Native):
    name = f"native on {NEWEST_MAJOR}"
    major = NEWEST_MAJOR


class NoLibrary(Native):
    name = "not loaded"
