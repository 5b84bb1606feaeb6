"""The one-call set-up beside native publications and other callers, and with names as people type them."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Database, Sandbox, assert_same_contents, same_contents, wait_until
from harness.one_call import OneCall
from harness.samples import KV


def test_lists_as_people_type_them(source: Database, destination: Database) -> None:
    source.execute('''CREATE SCHEMA "A, b"; CREATE SCHEMA "C"; CREATE TABLE "Orders" ("Id" int, "A, b" int, c int);
                      CREATE TABLE "Items" (id int); CREATE TABLE "A, b"."x""y" (id int); CREATE TABLE plain (id int);
                      INSERT INTO "Orders" VALUES (1, 2, 3); INSERT INTO "Items" VALUES (4)''')
    call = OneCall(source, destination)

    def listed(level: str, names: object) -> set[str]:
        script = call.maintain(level, names, perform_actions=False)
        return set(re.findall(r"add_(?:table|schema)_rules\('(.*?)', 'capture'", script))

    for names in ['"Orders", "Items", "A, b"."x""y", plain', 'PLAIN,public."Items","A, b" . "x""y","Orders",',
                  '\r\n\t"Orders" ,\r\n\t"Items" ,, "A, b"."x""y",\n Public.Plain, "plain"\n',
                  ['"Orders"', ' "Items"', '"A, b"."x""y"', "Plain"]]:
        assert listed("tables", names) == {'public."Orders"', 'public."Items"', '"A, b"."x""y"', "public.plain"}
    assert listed("schemas", '"A, b", "C"') == {'"A, b"', '"C"'}
    assert "not valid as table_names" in call.refusal("tables", '"Orders"; "Items"')

    source.execute(call.maintain("tables", '"Orders", "Items"', perform_actions=False))
    call.assert_in_sync('"Orders"', '"Items"')
    destination.call("apply_adm.set_key_columns", ' Public."Orders" ', '"Id",\r\n "A, b", C,')
    assert set(destination.column("SELECT column_name FROM dba_apply_key_columns")) == {"Id", "A, b", "c"}


def test_first_calls_at_once_share_one_stream(sandbox: Sandbox, source: Database, destination: Database) -> None:
    tables = [f"t{number}" for number in range(4)]
    for table in tables:
        source.execute(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
    call = OneCall(source, destination)
    sessions = {table: sandbox.session(source) for table in tables}
    together = threading.Barrier(len(tables))

    def maintain(table: str) -> None:
        together.wait()
        sessions[table].call("streams_adm.maintain_tables", table, destination_database="east")

    with ThreadPoolExecutor(len(tables)) as pool:
        list(pool.map(maintain, tables))
    source.run(*[f"INSERT INTO {table} VALUES (2)" for table in tables])
    call.assert_in_sync()
    assert source.value("SELECT count(*) FROM dba_streams_status") == 1


@pytest.mark.slow
def test_publications_of_all_tables_go_on_at_both_ends(sandbox: Sandbox) -> None:
    server = sandbox.server("all", {"max_worker_processes": 32, "wal_retrieve_retry_interval": "200ms",
                                    "max_logical_replication_workers": 8})
    source, destination, *subscribers = [server.database(extension=False) for _ in range(4)]
    ends = list(zip((source, destination), subscribers))

    def assert_subscribers_follow() -> None:
        for end, subscriber in ends:
            wait_until(lambda: same_contents(end, subscriber, "kv"), f"{subscriber.name} to follow")

    for end, subscriber in ends:
        end.run(KV, "CREATE PUBLICATION everything FOR ALL TABLES",
                f"SELECT pg_create_logical_replication_slot('{subscriber.name}', 'pgoutput')")
        subscriber.run(KV, f"""CREATE SUBSCRIPTION {subscriber.name} CONNECTION '{end.conninfo}'
                               PUBLICATION everything WITH (create_slot = false)""")
        subscriber.wait_for("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        end.run("CREATE EXTENSION pg_streams", "INSERT INTO kv VALUES (0, 0)")
    assert_subscribers_follow()

    hints: list[str] = []
    source.connection.add_notice_handler(lambda notice: hints.append(notice.message_hint or ""))
    destination.execute("DELETE FROM kv")
    call = OneCall(source, destination)
    call.maintain("global", include_ddl=True)
    call.sync()
    call.maintain("global", include_ddl=True)
    warnings = [notice for notice in source.notices if "subscribers of publication everything" in notice]
    assert len(warnings) == 2 and sum("at EAST" in warning for warning in warnings) == 1
    (statement,) = set(re.findall(r"CREATE EXTENSION \w+", " ".join(hints)))
    for subscriber in subscribers:
        subscriber.execute(statement)

    source.execute("SELECT streams_adm.add_heartbeat(capture_name, '100 ms') FROM dba_capture")
    source.run("INSERT INTO kv VALUES (1, 1)", "CREATE INDEX ON kv (v)", "SELECT streams.set_tag('\\x17')",
               "UPDATE kv SET v = v", "SELECT streams.set_tag(NULL)")
    source.call("streams_adm.resync_table", "kv", "east")
    call.assert_in_sync()
    assert_subscribers_follow()
    source.execute("UPDATE kv SET v = 7")
    source.call("streams_adm.remove_destination", "east")
    assert_same_contents(source, destination, ["kv"])
    assert_subscribers_follow()
    assert all(subscriber.rows("TABLE dba_streams_status") == [] for subscriber in subscribers)
