"""Streams whose destination is a stock server, which an apply writes to over a link."""

from typing import Sequence

from psycopg.conninfo import make_conninfo

from .database import Database, Session
from .downstream import hand_to_application
from .one_call import OneCall
from .stream import Stream


def hand_to_writer(database: Database, *, is_replica: bool) -> Session:
    """As hand_to_application, to a role that may or may not set session_replication_role."""
    role = "replicator" if is_replica else "app"
    session = hand_to_application(database, role)
    if is_replica:
        database.execute(f"GRANT SET ON PARAMETER session_replication_role TO {role}")
    return session


class RemoteStream(Stream):
    """All three stages are at the source."""

    is_remote = True

    @property
    def applier(self) -> Database:
        return self.source

    def create_queues(self) -> None:
        self.name_hub()
        for name in ("capture_queue", "apply_queue"):
            self.hub.call("streams_adm.set_up_queue", queue_name=name)
        self.hub.call("streams_adm.create_database_link", self.destination_name, self.link_conninfo)
        self.hub.call("apply_adm.create_apply", "apply_queue", "the_apply", source_database=self.source_name,
                      apply_database_link=self.destination_name)

    def create_propagation(self) -> None:
        self.hub.call("propagation_adm.create_propagation", "the_propagation", "capture_queue", "apply_queue")

    @property
    def apply_link(self) -> str | None:
        return self.destination_name


class Outward(OneCall):
    """The one call at the source, which then has the apply too."""

    def __init__(self, source: Database, destination: Database, user: str | None = None,
                 conninfo: str | None = None) -> None:
        super().__init__(source, destination, make_conninfo(conninfo or destination.conninfo, user=user))
        self.ends = {**self.ends, "remote_apply": True}


class Through(OneCall):
    """The one call at a third database, between two stock servers."""

    SOURCE_LINK = "west"

    def __init__(self, source: Database, hub: Database, destination: Database, users: Sequence[str]) -> None:
        self.source = source
        self._hub = hub
        self.destination = destination
        self.ends = {"source_database": self.SOURCE_LINK, "destination_database": self.LINK, "remote_apply": True}
        for link, database, user in zip((self.SOURCE_LINK, self.LINK), (source, destination), users):
            hub.call("streams_adm.create_database_link", link, make_conninfo(database.conninfo, user=user))

    @property
    def hub(self) -> Database:
        return self._hub
