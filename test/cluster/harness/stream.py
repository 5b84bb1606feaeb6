"""A one-way stream, set up and watched through the public SQL interface."""

from typing import Any, Literal, Sequence

from .contents import assert_same_contents
from .database import Database
from .waiting import TIMEOUT_SECONDS, wait_until

Stage = Literal["capture", "propagation", "apply"]
STAGES: tuple[Stage, ...] = ("capture", "propagation", "apply")


class Stream:
    """Each step of the set-up is a method, so that a test can vary one; `replicate` and `set_up` take them all.

    Processes are named after their stage: the_capture, the_propagation and the_apply.
    """

    source_name = "hq.example.com"
    destination_name = "east.example.com"
    is_downstream = False
    is_remote = False

    def __init__(self, source: Database, destination: Database) -> None:
        self.source = source
        self.destination = destination
        self.link_conninfo = destination.conninfo
        self.tables: list[str] = []

    @property
    def hub(self) -> Database:
        """Where the capture and the propagation are."""
        return self.source

    @property
    def applier(self) -> Database:
        """Where the apply and its error queue are."""
        return self.destination

    @property
    def apply_link(self) -> str | None:
        """What the routines of apply_adm take as apply_database_link."""
        return None

    def replicate(self, definitions: str, destination_definitions: str | None = None) -> None:
        """Create tables on both sides, and replicate all that the source has."""
        self.create_tables(definitions, destination_definitions)
        self.set_up(self.source.tables())

    def create_tables(self, definitions: str, destination_definitions: str | None = None) -> None:
        self.source.execute(definitions)
        self.destination.execute(destination_definitions or definitions)

    def set_up(self, tables: Sequence[str]) -> None:
        """Replicate tables that are equal on both sides, and return when every stage is at work."""
        self.configure(tables)
        self.instantiate(tables)
        self.start("capture", "apply")
        self.sync()

    def configure(self, tables: Sequence[str]) -> None:
        """Everything but the instantiation SCNs. The capture and the apply are left stopped."""
        self.create_queues()
        for table in tables:
            self.add_rules("apply", "table", table)
            self.add_rules("capture", "table", table)
        self.create_propagation()

    def create_queues(self) -> None:
        """Name the databases, and make the link and a queue at each end."""
        self.name_hub()
        self.destination.call("streams_adm.set_global_name", self.destination_name)
        self.hub.call("streams_adm.set_up_queue", queue_name="capture_queue")
        self.destination.call("streams_adm.set_up_queue", queue_name="apply_queue")
        self.hub.call("streams_adm.create_database_link", self.destination_name, self.link_conninfo)

    def name_hub(self) -> None:
        self.hub.call("streams_adm.set_global_name", self.source_name)

    def create_propagation(self) -> None:
        self.hub.call("propagation_adm.create_propagation", "the_propagation", "capture_queue", "apply_queue",
                      self.destination_name)

    def add_rules(self, stage: Stage, level: str, *name: str, **options: object) -> None:
        """Add table, schema or global rules to a stage, which creates its process if need be."""
        options = {"streams_name": f"the_{stage}", **options}
        if stage == "propagation":
            self.hub.call(f"streams_adm.add_{level}_propagation_rules", *name, source_queue_name="capture_queue",
                          destination_queue_name="apply_queue" + (
                              "" if self.is_remote else f"@{self.destination_name}"),
                          **options)
            return
        if stage == "apply":
            options = {"source_database": self.source_name, **options}
        self.home(stage).call(f"streams_adm.add_{level}_rules", *name, streams_type=stage,
                              queue_name=f"{stage}_queue", **options)

    def instantiate(self, tables: Sequence[str], scn: str | None = None) -> str:
        """Declare the tables equal as of `scn`, by default now, and return it."""
        scn = scn or self.scn()
        for table in tables:
            self.applier.call("apply_adm.set_table_instantiation_scn", table, self.source_name, scn, self.apply_link)
        self.tables += [table for table in tables if table not in self.tables]
        return scn

    def scn(self) -> str:
        return str(self.hub.call("streams.get_system_change_number"))

    def home(self, stage: Stage) -> Database:
        return self.applier if stage == "apply" else self.hub

    def start(self, *stages: Stage) -> None:
        for stage in stages:
            self.home(stage).call(f"{stage}_adm.start_{stage}", f"the_{stage}")

    def stop(self, *stages: Stage) -> None:
        for stage in stages:
            self.home(stage).call(f"{stage}_adm.stop_{stage}", f"the_{stage}")

    def view(self, stage: Stage) -> dict[str, Any]:
        """The stage's row in dba_capture, dba_propagation or dba_apply."""
        return self.home(stage).record(f"SELECT * FROM dba_{stage} WHERE {stage}_name = upper(%s)", f"the_{stage}")

    def statuses(self) -> list[str]:
        return [self.view(stage)["status"] for stage in STAGES]

    def wait_for_abort(self, *stages: Stage) -> str:
        """Wait until one of the stages is ABORTED, and return its error message."""
        row = wait_until(lambda: next((row for row in map(self.view, stages) if row["status"] == "ABORTED"), None),
                         f"{' or '.join(stages)} to abort")
        assert row["error_message"], f"aborted without a message: {row}"
        return str(row["error_message"])

    def wait_for_queued_error(self) -> dict[str, Any]:
        """Wait until the error queue has a transaction, and return the first one's row in dba_apply_error."""
        self.applier.wait_for("SELECT EXISTS (TABLE dba_apply_error)")
        return self.applier.record("SELECT * FROM dba_apply_error ORDER BY local_transaction_id::bigint LIMIT 1")

    def retry_errors(self) -> None:
        """Execute all that is in the error queue, and start the apply."""
        self.applier.call("apply_adm.execute_all_errors")
        self.start("apply")

    def wait_for_error(self, stage: Stage, text: str = "") -> str:
        """Wait until the stage shows an error message that holds `text`, and return it."""
        def matching() -> str | None:
            message: str = self.view(stage)["error_message"] or ""
            return message if text in message else None

        return wait_until(matching, f"the {stage} to report an error with {text!r}")

    def wait_for_acknowledgement(self, scn: str) -> None:
        """Wait until the capture's slot has moved up to `scn`."""
        self.source.wait_for("""SELECT bool_and(confirmed_flush_lsn >= %s) FROM pg_replication_slots
                                WHERE database = current_database()""", scn)

    def sync(self, timeout: float = TIMEOUT_SECONDS) -> None:
        self.hub.call("streams_adm.wait_for_sync", timeout=f"{timeout} s")

    def assert_in_sync(self, *tables: str, columns: str | None = None, timeout: float = TIMEOUT_SECONDS) -> None:
        """Wait for the stream, then compare the contents of the tables: by default all that were instantiated."""
        self.sync(timeout)
        assert_same_contents(self.source, self.destination, tables or self.tables, columns)
