"""What the tests of a migration share: an application that follows the database, and ways to compare two."""

import difflib
import itertools
import re
import threading
from contextlib import contextmanager
from typing import Any, Iterator, Sequence

import psycopg

from .database import Database, Session
from .one_call import OneCall
from .psql import run_psql
from .sandbox import Sandbox
from .waiting import wait_until


def own_pair(sandbox: Sandbox) -> OneCall:
    """Two servers of the test's own, with a link each way: east and back."""
    stream = sandbox.own_stream()
    return linked_pair(stream.source, stream.destination)


def linked_pair(source: Database, destination: Database) -> OneCall:
    destination.call("streams_adm.create_database_link", "back", source.conninfo)
    return OneCall(source, destination)


def differences(source: Session, link: str = OneCall.LINK, *schemas: object) -> list[tuple[Any, ...]]:
    arguments = ", ".join(["%s"] * (1 + len(schemas)))
    return source.rows(f"SELECT * FROM comparison.compare_database({arguments})", link, *schemas)


def follow_advice(source: Database, destination: Database, found: Sequence[tuple[Any, ...]]) -> None:
    for advice in dict.fromkeys(row[3] for row in found):
        assert advice.startswith(("-- At the source\n", "-- Where the capture runs\n",
                                  "-- At the destination\n")), advice
        run_psql(destination if advice.startswith("-- At the destination") else source, advice)


def assert_same_dumps(expected: Database, actual: Database, ignored: str = "(?!)") -> None:
    """Compare pg_dump --create, rows included, without pg_streams' own entries and those whose heading is `ignored`."""
    def entries(database: Database) -> list[str]:
        dump = database.server.installation.run("pg_dump", "--create", "--exclude-schema=streams_catalog",
                                                "--exclude-table-data=streams_catalog.*", database.conninfo)
        kept = []
        for entry in re.split(r"\n--\n-- (?:Data for )?Name: ", dump.replace(database.name, "DATABASE"))[1:]:
            heading, *lines = entry.splitlines()
            if re.search(ignored, heading) or "pg_streams" in entry or "Type: USER MAPPING" in heading:
                continue
            lines = [line for line in lines if line and not line.startswith(("--", "\\", "SET default_table"))]
            kept.append("\n".join([heading, *(sorted(lines) if "Type: TABLE DATA" in heading else lines)]))
        return "\n".join(sorted(kept)).splitlines()

    wanted, found = entries(expected), entries(actual)
    assert wanted == found, "\n".join(difflib.unified_diff(wanted, found, "expected", "found", lineterm="", n=1))


class Application:
    """Writes without pause to whichever database takes it, and keeps what each commit returned."""

    def __init__(self, conninfos: Sequence[str], statement: str) -> None:
        self.acknowledged: list[tuple[int, Any]] = []
        self._conninfos = conninfos
        self._statement = statement
        self._is_finished = threading.Event()
        self._errors: list[psycopg.Error] = []

    @contextmanager
    def running(self, clients: int = 2) -> Iterator["Application"]:
        threads = [threading.Thread(target=self._write, daemon=True) for _ in range(clients)]
        for thread in threads:
            thread.start()
        try:
            self.wait_for_writes_at(0)
            yield self
        finally:
            self._is_finished.set()
            for thread in threads:
                thread.join()
        assert not self._errors

    def wait_for_writes_at(self, place: int) -> None:
        seen = len(self.acknowledged)
        wait_until(lambda: self._errors or any(at == place for at, _ in self.acknowledged[seen:]), "the application")
        assert not self._errors

    def assert_nothing_lost(self, session: Session, query: str) -> None:
        """The query lists what the statement returns."""
        values = [value for _, value in self.acknowledged]
        assert len(set(values)) == len(values), "both databases have given out the same value"
        assert set(values) <= set(session.column(query))

    def _write(self) -> None:
        # It leaves a database only when that is fenced, as the fence's hint tells it to.
        for place, conninfo in itertools.cycle(enumerate(self._conninfos)):
            with Session(conninfo) as session:
                while not self._is_finished.wait(0.002):
                    try:
                        self.acknowledged.append((place, session.value(self._statement)))
                    except psycopg.errors.ReadOnlySqlTransaction:
                        break
                    except psycopg.OperationalError:
                        session.close()
                    except psycopg.Error as error:
                        self._errors.append(error)
                        return
            if self._is_finished.is_set():
                return
