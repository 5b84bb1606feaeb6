"""Running SQL in one database."""

import select
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from .waiting import TIMEOUT_SECONDS, wait_until

if TYPE_CHECKING:
    from .server import Server

LOOPBACK = "127.0.0.1"
SUPERUSER = "postgres"

Query = str | sql.Composed

# Values print alike whatever defaults a test gives a database, and a statement that hangs fails its test.
_OPTIONS = ("-c DateStyle=ISO,YMD -c IntervalStyle=postgres -c TimeZone=GMT -c extra_float_digits=3 "
            f"-c bytea_output=hex -c search_path=public -c statement_timeout={2 * TIMEOUT_SECONDS:.0f}s")


class Session:
    """An autocommit connection, opened again if the server has dropped it.

    Parameters (%s) are merged on the client, so a string is an untyped literal, as in psql. Several statements
    in one string are one transaction.
    """

    def __init__(self, conninfo: str) -> None:
        self.conninfo = conninfo
        self.notices: list[str] = []
        self._connection: psycopg.Connection[Any] | None = None

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @property
    def connection(self) -> psycopg.Connection[Any]:
        # An idle connection has something to read only when the server has said goodbye.
        if self._connection and (self._connection.closed or select.select([self._connection], [], [], 0)[0]):
            self.close()
        if not self._connection:
            self._connection = psycopg.connect(self.conninfo, autocommit=True, cursor_factory=psycopg.ClientCursor,
                                               options=_OPTIONS, client_encoding="UTF8", connect_timeout=30)
            self._connection.add_notice_handler(
                lambda notice: self.notices.append(f"{notice.severity}: {notice.message_primary}"))
        return self._connection

    def execute(self, query: Query, *parameters: object) -> psycopg.Cursor[Any]:
        return self.connection.execute(query, parameters or None)

    def run(self, *statements: str) -> None:
        """Send each string by itself: outside BEGIN, each is a transaction."""
        for statement in statements:
            self.execute(statement)

    def rows(self, query: Query, *parameters: object) -> list[tuple[Any, ...]]:
        return self.execute(query, *parameters).fetchall()

    def column(self, query: Query, *parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *parameters)]

    def value(self, query: Query, *parameters: object) -> Any:
        """The single value that a query returns, or None if it returns no row."""
        values = self.column(query, *parameters)
        assert len(values) <= 1, f"{len(values)} rows from {query}"
        return values[0] if values else None

    def record(self, query: Query, *parameters: object) -> dict[str, Any]:
        """The single row that a query returns, by column name."""
        cursor = self.execute(query, *parameters)
        rows = cursor.fetchall()
        assert len(rows) == 1, f"{len(rows)} rows from {query}"
        return {column.name: value for column, value in zip(cursor.description or [], rows[0])}

    def call(self, function: str, *positional: object, **named: object) -> Any:
        arguments = ["%s"] * len(positional) + [f'"{name}" => %s' for name in named]
        return self.value(f"SELECT {function}({', '.join(arguments)})", *positional, *named.values())

    def wait_for(self, query: str, *parameters: object) -> Any:
        """Poll until a query's value is true, and return it."""
        def current() -> object:
            return self.value(query, *parameters)

        return wait_until(current, f"{query} {parameters or ''}")

    def refusal(self, query: str, *parameters: object) -> str:
        """Run a statement that must fail, and return the error's message, detail and hint."""
        try:
            self.execute(query, *parameters)
        except psycopg.Error as error:
            report = error.diag
            assert report.sqlstate not in (None, "XX000"), f"not a proper refusal: {error}"
            return "\n".join(filter(None, [report.message_primary, report.message_detail, report.message_hint]))
        raise AssertionError(f"no error from {query}")


class Database(Session):
    """A database, and the superuser's standing session in it."""

    def __init__(self, server: "Server", name: str) -> None:
        super().__init__(make_conninfo(host=LOOPBACK, port=server.port, dbname=name, user=SUPERUSER,
                                       sslmode="disable", gssencmode="disable"))
        self.server = server
        self.name = name

    def session(self, user: str = SUPERUSER) -> Session:
        """Open a further connection."""
        session = Session(make_conninfo(self.conninfo, user=user))
        session.connection
        return session

    def drop(self) -> None:
        self.close()
        force = " WITH (FORCE)" if self.server.installation.major >= 13 else ""
        if not self.server.installation.has_extension:
            # A downstream capture's connections may outlast it, and its slot does.
            self.server.admin.wait_for(
                "SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity WHERE datname = %s", self.name)
        self.server.admin.execute(sql.SQL("DROP DATABASE IF EXISTS {}" + force).format(sql.Identifier(self.name)))

    def tables(self) -> list[str]:
        """The users' tables, quoted and qualified. A partitioned table stands for its partitions."""
        return self.column("""
            SELECT format('%I.%I', nspname, relname)
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't'
              AND nspname NOT IN ('pg_catalog', 'information_schema', 'streams_catalog') AND nspname !~ '^pgstreams_'
              AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
            ORDER BY 1""")

    def workers(self, role: str) -> list[int]:
        """Process ids for a role: launcher, manager, capture, propagation, receiver or apply."""
        return self.column("""
            SELECT pid FROM pg_stat_activity
            WHERE (datname = current_database() OR backend_type = 'pg_streams launcher')
              AND (backend_type = %s OR backend_type = 'client backend' AND starts_with(application_name, %s))
            ORDER BY backend_start DESC""", f"pg_streams {role}", f"pg_streams {role}")

    def worker(self, role: str) -> int:
        """Wait until a process of that role runs, and return the newest one's id."""
        return wait_until(lambda: self.workers(role), f"a {role} process in {self.name}")[0]

    def wait_until_blocked(self, role: str) -> int:
        """Wait until a process of that role, or one of its servers, waits for a lock, and return its id.

        The fast path gives a wait up after a quarter of deadlock_timeout, so only a longer one counts.
        """
        return int(self.wait_for("""
            SELECT min(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
            WHERE datname = current_database() AND starts_with(backend_type, %s)
              AND waitstart < now() - current_setting('deadlock_timeout')::interval / 2
            """, f"pg_streams {role}"))

    def slots(self) -> list[str]:
        return self.column("SELECT slot_name FROM pg_replication_slots WHERE database = current_database() ORDER BY 1")
