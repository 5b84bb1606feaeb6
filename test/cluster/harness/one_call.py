"""A stream that maintain_tables, maintain_schemas or maintain_global sets up."""

from typing import Any

from .contents import assert_same_contents
from .database import Database
from .waiting import TIMEOUT_SECONDS


class OneCall:
    LINK = "east"

    def __init__(self, source: Database, destination: Database, conninfo: str | None = None) -> None:
        self.source = source
        self.ends: dict[str, object] = {"destination_database": self.LINK}
        self.destination = destination
        source.call("streams_adm.create_database_link", self.LINK, conninfo or destination.conninfo)

    @property
    def hub(self) -> Database:
        """Where the calls are made."""
        return self.source

    def maintain(self, level: str, *names: object, **options: object) -> Any:
        """`level` is tables, schemas or global."""
        return self.hub.call(f"streams_adm.maintain_{level}", *names, **self.ends, **options)

    def refusal(self, level: str, *names: object, **options: object) -> str:
        arguments = ["%s"] * len(names) + [f"{name} => %s" for name in (*self.ends, *options)]
        return self.hub.refusal(f"SELECT streams_adm.maintain_{level}({', '.join(arguments)})",
                                *names, *self.ends.values(), *options.values())

    def sync(self) -> None:
        self.hub.call("streams_adm.wait_for_sync", self.LINK, f"{TIMEOUT_SECONDS} s")

    def sync_refusal(self, destination: str | None = None) -> str:
        return self.hub.refusal("SELECT streams_adm.wait_for_sync(%s, %s)", destination, f"{TIMEOUT_SECONDS} s")

    def assert_in_sync(self, *tables: str) -> None:
        """Wait for the stream, then compare the contents of the tables: by default all that the source has."""
        self.sync()
        assert_same_contents(self.source, self.destination, tables or self.source.tables())

    def progress(self, table: str) -> dict[str, Any]:
        return self.hub.record("SELECT * FROM dba_streams_instantiation WHERE table_name = %s", table)

    def wait_for_status(self, table: str, status: str) -> None:
        self.hub.wait_for("SELECT status = %s FROM dba_streams_instantiation WHERE table_name = %s", status, table)

    def assert_same_definitions(self, schema: str) -> None:
        def dump(database: Database) -> list[str]:
            text = database.server.installation.run(
                "pg_dump", "--schema-only", f"--schema={schema}", database.conninfo)
            return [line for line in text.splitlines() if "restrict " not in line]

        assert dump(self.destination) == dump(self.source)
