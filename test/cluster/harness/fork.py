"""One capture with two destinations, of which one is behind a proxy and can be split off."""

from typing import Any

from .contents import assert_same_contents
from .database import Database
from .sandbox import Sandbox
from .samples import EVENTS
from .server import Settings
from .stream import Stream
from .waiting import wait_until


class Fork:
    """the_propagation leads to `east` through `proxy`; to_west leads straight to `west`.

    With `settings`, the source has a server of its own.
    """

    def __init__(self, sandbox: Sandbox, settings: Settings | None = None) -> None:
        self.source = sandbox.database("source") if settings is None else sandbox.server("source", settings).database()
        self.east = sandbox.database("destination")
        self.west = sandbox.database("destination")
        self.stream = Stream(self.source, self.east)
        self.proxy = sandbox.proxy(self.stream)
        self.stream.create_tables(EVENTS)
        self.stream.create_queues()
        self.stream.create_propagation()
        self.stream.add_rules("apply", "global")

        self.west.run(EVENTS, "SELECT streams_adm.set_global_name('west')", "SELECT streams_adm.set_up_queue()")
        self.west.call("streams_adm.add_global_rules", "apply", "the_apply", source_database=Stream.source_name)
        self.source.call("streams_adm.create_database_link", "west", self.west.conninfo)
        self.source.call("propagation_adm.create_propagation", "to_west", "capture_queue", "streams_queue", "west")

        self.replicate("events")
        self.stream.start("capture", "apply")
        self.west.call("apply_adm.start_apply", "the_apply")
        self.stream.sync()

    def replicate(self, table: str) -> None:
        """Add a table that is equal everywhere."""
        self.stream.add_rules("capture", "table", table)
        scn = self.stream.instantiate([table])
        self.west.call("apply_adm.set_table_instantiation_scn", table, Stream.source_name, scn)

    def set_parameters(self, **parameters: object) -> None:
        for name, value in parameters.items():
            self.source.call("capture_adm.set_parameter", "the_capture", name, str(value))

    def split_by_hand(self, **options: object) -> dict[str, Any]:
        self.source.call("streams_adm.split_streams", "the_propagation", "cloned_propagation", "cloned_queue",
                         "cloned_capture", **options)
        return self.wait_for("SPLIT DONE")

    def newest_split(self) -> dict[str, Any]:
        """Its row in dba_streams_split_merge; empty if there is none."""
        return dict(self.source.value("""SELECT to_json(split) FROM dba_streams_split_merge AS split
                                         ORDER BY creation_time DESC LIMIT 1""") or {})

    def wait_for(self, status: str, **columns: object) -> dict[str, Any]:
        def matching() -> dict[str, Any] | None:
            row = self.newest_split()
            return row if dict(columns, status=status).items() <= row.items() else None

        return wait_until(matching, f"a split to be {status} {columns or ''}")

    def resume_link(self) -> None:
        """Mend the link, and spare the test the propagation's back-off."""
        self.proxy.resume()
        self.stream.start("propagation")

    def assert_in_sync(self, *destinations: Database) -> None:
        """Wait for these destinations, by default both, and compare their contents with the source's."""
        for destination in destinations or (self.east, self.west):
            self.source.call("streams_adm.wait_for_sync", destination.value("TABLE global_name"), "60 s")
            assert_same_contents(self.source, destination, self.stream.tables)

    def assert_no_clones(self, propagations: tuple[str, ...] = ("THE_PROPAGATION", "TO_WEST"),
                         captures: tuple[str, ...] = ("THE_CAPTURE",)) -> None:
        assert self.source.column("SELECT propagation_name FROM dba_propagation ORDER BY 1") == list(propagations)
        assert self.source.column("SELECT capture_name FROM dba_capture") == list(captures)
        assert set(self.source.column("SELECT name FROM dba_queues")) <= {"CAPTURE_QUEUE"}
        wait_until(lambda: len(self.source.slots()) == len(captures), "the clone's slot to be dropped")
        self.source.wait_for("SELECT count(*) = %s FROM streams_catalog.lanes()", len(captures))
