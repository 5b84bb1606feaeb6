"""Databases that are, or are to be, the members of one group."""

from contextlib import ExitStack, contextmanager
from typing import Iterator

from .contents import assert_same_contents
from .database import Database
from .proxy import Proxy
from .sandbox import Sandbox
from .two_way import set_applies
from .waiting import TIMEOUT_SECONDS, wait_until

SETTINGS = {"max_worker_processes": 48, "max_replication_slots": 16}


class Group:
    """The members are named A, B and so on, and so are the links to them. Use it in a `with`."""

    NAME = "shop"

    def __init__(self, databases: list[Database], with_proxies: bool = False) -> None:
        self.databases = {chr(ord("A") + i): database for i, database in enumerate(databases)}
        self.members: dict[str, Database] = {}
        # By the names of a link's two ends.
        self.proxies: dict[tuple[str, str], Proxy] = {}
        self._open = ExitStack()
        for name, here in self.databases.items():
            self._open.callback(here.close)
            here.call("streams_adm.set_global_name", name)
            for far_name, there in self.databases.items():
                if there is here:
                    continue
                if with_proxies:
                    self.proxies[name, far_name] = self._open.enter_context(Proxy(there))
                here.call("streams_adm.create_database_link", far_name,
                          self.proxies.get((name, far_name), there).conninfo)

    @classmethod
    def on_one_server(cls, sandbox: Sandbox, count: int, with_proxies: bool = False) -> "Group":
        server = sandbox.server("members", SETTINGS)
        return cls([server.database() for _ in range(count)], with_proxies)

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def form(self, definitions: str, count: int | None = None) -> list[Database]:
        """Make the tables at A, and a group of the first `count` databases."""
        first = self.members["A"] = self.databases["A"]
        first.execute(definitions)
        first.call("streams_adm.create_group", self.NAME, "public")
        for name in list(self.databases)[1:count]:
            self.add(name)
        return list(self.members.values())

    def add(self, name: str, donor: str = "A") -> Database:
        self.members[donor].call("streams_adm.add_group_member", self.NAME, name)
        self.members[donor].call("streams_adm.wait_for_sync", name, f"{TIMEOUT_SECONDS} s")
        self.members[name] = self.databases[name]
        return self.members[name]

    def remove(self, name: str, at: str = "A", force: bool = False) -> Database:
        self.members[at].call("streams_adm.remove_group_member", self.NAME, name, force)
        return self.members.pop(name)

    def sync(self) -> None:
        for member in self.members.values():
            member.call("streams_adm.wait_for_sync", timeout=f"{TIMEOUT_SECONDS} s")

    def await_empty_error_queues(self) -> None:
        wait_until(lambda: not any(member.rows("TABLE dba_apply_error") for member in self.members.values()),
                   "the error queues to empty")

    def assert_equal(self) -> None:
        self.sync()
        first, *others = self.members.values()
        for other in others:
            assert other.tables() == first.tables()
            assert_same_contents(first, other, first.tables())

    @contextmanager
    def apart(self) -> Iterator[None]:
        """Meanwhile no member learns of another's changes."""
        self.sync()
        set_applies(list(self.members.values()), "stop")
        yield
        set_applies(list(self.members.values()), "start")
