"""Streams whose source is a stock server, which has never loaded pg_streams."""

import os
import subprocess
from pathlib import Path
from typing import Sequence

from psycopg.conninfo import make_conninfo

from .database import Database, Session
from .installation import MAJOR, REPOSITORY
from .one_call import OneCall
from .stream import Stream

# The version of the stock servers.
STOCK_MAJOR = int(os.environ.get("PG_STOCK_MAJOR", MAJOR))


def stock_pg_config(major: int) -> Path:
    return Path(subprocess.check_output([REPOSITORY / "scripts/find-postgres", str(major)], text=True).strip())


def hand_to_application(database: Database, role: str = "app") -> Session:
    """Give the database to a role as a managed service would: it may replicate, and is no superuser."""
    if not database.value("SELECT true FROM pg_roles WHERE rolname = %s", role):
        database.execute(f"CREATE ROLE {role} LOGIN REPLICATION")
    database.run(f"ALTER DATABASE {database.name} OWNER TO {role}", f"GRANT ALL ON SCHEMA public TO {role}")
    return database.session(role)


def left_at(source: Database) -> list[str]:
    """The slots, publications, schemas and event triggers that downstream captures have there."""
    return source.slots() + source.column("""
        SELECT pubname FROM pg_publication UNION ALL SELECT evtname FROM pg_event_trigger
        UNION ALL SELECT nspname FROM pg_namespace WHERE nspname ~ '^pgstreams'""")


class DownstreamStream(Stream):
    """The capture and the propagation are in a third database, the hub."""

    is_downstream = True

    def __init__(self, source: Database, hub: Database, destination: Database) -> None:
        super().__init__(source, destination)
        self._hub = hub
        self.source_conninfo = source.conninfo

    @property
    def hub(self) -> Database:
        return self._hub

    def create_queues(self) -> None:
        super().create_queues()
        self.hub.call("streams_adm.create_database_link", self.source_name, self.source_conninfo)
        self.hub.call("capture_adm.create_capture", "capture_queue", "the_capture", source_database=self.source_name,
                      use_database_link=True)

    def name_hub(self) -> None:
        self.hub.call("streams_adm.set_global_name", "hub.example.com")

    def set_up(self, tables: Sequence[str]) -> None:
        self.configure(tables)
        # Only a running capture publishes its tables.
        self.start("capture")
        self.instantiate(tables)
        self.start("apply")
        self.sync()

    def scn(self) -> str:
        return str(self.hub.call("streams.get_system_change_number", self.source_name))


class Inward(OneCall):
    """The one call at the destination, which then has the capture too."""

    LINK = "rds"

    def __init__(self, source: Database, destination: Database, user: str | None = None) -> None:
        self.source = source
        self.destination = destination
        self.ends = {"source_database": self.LINK}
        destination.call("streams_adm.create_database_link", self.LINK, make_conninfo(source.conninfo, user=user))

    @property
    def hub(self) -> Database:
        return self.destination
