"""Replicate a live pgbench load between two throw-away servers, showing each step. Run it with scripts/demo."""

from psycopg import sql

from harness import Cluster, Database, Pgbench, assert_same_contents

LOOKS = 5
TRANSACTIONS_PER_LOOK = 500
HISTORY_ROWS = "SELECT count(*) FROM pgbench_history"


class NarratedDatabase(Database):
    """Prints each administrative call as the SQL that a DBA would type."""

    def call(self, function: str, *positional: object, **named: object) -> object:
        def literal(value: object) -> str:
            return sql.Literal(value).as_string(self.connection)

        arguments = [*map(literal, positional), *(f"{name} => {literal(value)}" for name, value in named.items())]
        self._echo(f"SELECT {function}({', '.join(arguments)})")
        return super().call(function, *positional, **named)

    def show(self, query: str) -> None:
        self._echo(query)
        print(self.server.installation.run("psql", "--no-psqlrc", "--pset=footer=off", "--command", query,
                                           self.conninfo), end="")

    def _echo(self, statement: str) -> None:
        print(f"{self.server.name}=# {statement};")


def heading(text: str) -> None:
    print(f"\n==> {text}")


def start_server(cluster: Cluster, name: str) -> NarratedDatabase:
    server = cluster.server(name, own_identifier=True)
    database = NarratedDatabase(server, server.database("bank").name)
    print(f"{name}: PostgreSQL {database.value('SHOW server_version')} on port {server.port}")
    return database


def watch_load(source: Database, destination: Database) -> None:
    copied = destination.value(HISTORY_ROWS)
    for look in range(1, LOOKS + 1):
        destination.wait_for(f"SELECT ({HISTORY_ROWS}) >= %s", copied + look * TRANSACTIONS_PER_LOOK)
        Pgbench.assert_balanced(destination)
        applied, committed = destination.value(HISTORY_ROWS), source.value(HISTORY_ROWS)
        print(f"{committed:6} transactions committed, {applied:6} applied; the destination's balances agree")


def main() -> None:
    with Cluster() as cluster:
        heading("Starting two servers on loopback; the source has pgbench's tables, the destination none")
        source, destination = start_server(cluster, "source"), start_server(cluster, "destination")
        Pgbench(source).initialize()

        with Pgbench(source).running(rate=500):
            heading("Copying the tables and keeping them in step, with one call, while pgbench runs")
            source.call("streams_adm.create_database_link", "east", destination.conninfo)
            source.call("streams_adm.maintain_schemas", "public", destination_database="east")
            source.call("streams_adm.wait_for_sync")
            source.show("SELECT table_name, status, rows_copied, instantiation_scn FROM dba_streams_instantiation")

            heading("Watching the load arrive")
            watch_load(source, destination)
            heading("The views, under load")
            source.show("SELECT capture_name, queue_name, status, captured_scn, applied_scn FROM dba_capture")
            source.show("SELECT propagation_name, destination_queue_name, destination_dblink, status "
                        "FROM dba_propagation")
            destination.show("SELECT apply_name, queue_name, status FROM dba_apply")
            destination.show("SELECT apply_name, source_database, applied_message_number FROM dba_apply_progress")

        heading("Stopping the load and comparing the tables' contents")
        source.call("streams_adm.wait_for_sync")
        for table in Pgbench.TABLES:
            assert_same_contents(source, destination, [table])
            print(f"{table:17}{destination.value(f'SELECT count(*) FROM {table}'):7} rows, equal")
    heading("Done. Both servers are stopped and their files removed.")


if __name__ == "__main__":
    main()
