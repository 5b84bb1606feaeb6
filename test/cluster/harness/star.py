"""The hub's one capture sends rows and DDL to two spokes. One writes back, and the other joins two stock servers."""

from contextlib import contextmanager
from dataclasses import dataclass
from typing import Iterator

from .contents import assert_same_contents
from .database import Database
from .pgbench import Pgbench
from .proxy import Proxy
from .random_ddl import SCHEMAS
from .samples import EVENTS
from .sandbox import Sandbox
from .schemas import assert_same_databases
from .server import Settings
from .stream import Stream

_RETRY_SOON = {"retry_interval": "0.1", "max_retry_interval": "0.3", "max_failures": "infinite"}


@dataclass
class Link:
    propagation: str
    source: Database
    proxy: Proxy


class Star:
    """replica <- hub <-> peer, with a proxy on each link. The peer's changes reach the replica through the hub.

    Both writers have pgbench's tables and `events`. Only the hub changes the schemas a and b. The replica's
    downstream capture takes schema shop from `stock`, for its own tables and for an apply over a link to `managed`.
    """

    def __init__(self, sandbox: Sandbox, settings: Settings) -> None:
        self.databases = [sandbox.server(name, settings).database() for name in ("hub", "peer", "replica")]
        self.hub, self.peer, self.replica = self.databases
        self.writers = [self.peer, self.hub]
        for database in self.databases:
            Pgbench(database).initialize()
            database.run(EVENTS, SCHEMAS)
            database.call("streams_adm.set_global_name", database.server.name)
            database.call("streams_adm.set_up_queue", queue_name="inbox")
        for database in self.writers:
            database.call("streams_adm.set_up_queue", queue_name="outbox")
            database.call("capture_adm.prepare_schema_instantiation", "public", "all")
            for table, column in [("accounts", "abalance"), ("tellers", "tbalance"), ("branches", "bbalance")]:
                database.call("apply_adm.set_update_conflict_handler", f"pgbench_{table}", "DELTA", column, column)
        self.hub.call("streams_adm.add_global_rules", "capture", "the_capture", "outbox",
                      include_ddl=True, include_tagged_lcr=True)
        self.peer.call("streams_adm.add_schema_rules", "public", "capture", "the_capture", "outbox")

        self.fan_out = [_connect(sandbox, self.hub, self.peer, forwards=False),
                        _connect(sandbox, self.hub, self.replica, forwards=True)]
        self.links = [*self.fan_out, _connect(sandbox, self.peer, self.hub, forwards=False)]
        for database in self.writers:
            database.call("capture_adm.start_capture", "the_capture")

        self.stock = sandbox.stock_server(settings={"logical_decoding_work_mem": "64kB"}).database()
        self.stock.run("CREATE SCHEMA shop", EVENTS.replace("events", "shop.events"))
        self.replica.call("streams_adm.create_database_link", "stock", self.stock.conninfo)
        self.replica.call("streams_adm.maintain_schemas", "shop", source_database="stock", include_ddl=True,
                          capture_name="downstream")
        self.managed = sandbox.stock_server("managed").database()
        self.replica.call("streams_adm.create_database_link", "managed", self.managed.conninfo)
        self.replica.call("streams_adm.maintain_schemas", "shop", source_database="stock", include_ddl=True,
                          destination_database="managed", remote_apply=True)
        self.sync()

    @contextmanager
    def under_load(self, seed: int, rate: int) -> Iterator[None]:
        with Pgbench(self.hub, seed).running(rate, clients=1), Pgbench(self.peer, seed + 1).running(rate, clients=1):
            yield

    def sync(self) -> None:
        """Raises if a process has aborted or an error is queued. The peer is first, as the hub passes its rows on."""
        for database in (*self.writers, self.replica):
            database.call("streams_adm.wait_for_sync", timeout="100 s")

    def open_splits(self) -> dict[str, str]:
        """The status of each propagation that is not merged."""
        return {name.lower(): status for name, status in self.hub.rows(
            "SELECT original_streams_name, status FROM dba_streams_split_merge WHERE status <> 'MERGE DONE'")}

    def assert_equal(self) -> None:
        """The load must have stopped."""
        self.sync()
        for spoke in (self.peer, self.replica):
            assert_same_contents(self.hub, spoke, [*Pgbench.TABLES, "events"])
            assert_same_databases(self.hub, spoke, "--schema=a", "--schema=b")
        for database in (self.replica, self.managed):
            assert_same_contents(self.stock, database, self.stock.tables())
        for database in self.databases:
            Pgbench.assert_balanced(database)
            assert database.rows("SELECT DISTINCT status, (SELECT count(*) FROM dba_apply_error) FROM dba_apply") == [
                ("ENABLED", 0)]
        for database in (*self.writers, self.stock):
            database.wait_for("SELECT count(*) = 1 FROM pg_replication_slots")


def _connect(sandbox: Sandbox, source: Database, destination: Database, forwards: bool) -> Link:
    sender, receiver = source.server.name, destination.server.name
    link = Link(f"to_{receiver}", source, sandbox.proxy(Stream(source, destination)))
    destination.call("apply_adm.create_apply", "inbox", "the_apply", source_database=sender)
    destination.call("apply_adm.set_global_instantiation_scn", sender,
                     source.call("streams.get_system_change_number"), recursive=True)
    destination.call("apply_adm.start_apply", "the_apply")
    source.call("streams_adm.create_database_link", receiver, link.proxy.conninfo)
    source.call("streams_adm.add_global_propagation_rules", link.propagation, "outbox", f"inbox@{receiver}",
                include_ddl=True, include_tagged_lcr=forwards)
    for parameter, value in _RETRY_SOON.items():
        source.call("propagation_adm.set_parameter", link.propagation, parameter, value)
    return link
