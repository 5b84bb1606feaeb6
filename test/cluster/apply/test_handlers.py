"""DML, error and precommit handlers."""

import pytest

from harness import Database, MemoryWatch, Sandbox, Stream
from harness.samples import EVENTS, KV

SEEN = "CREATE TABLE seen (n serial, what text, details jsonb);"


def set_handler(database: Database, table: str, operation: str, name: str, body: str, error_handler: bool = False,
                **options: object) -> None:
    parameters = "lcr streams.lcr" + (", code text, message text" if error_handler else "")
    database.execute(f"CREATE OR REPLACE FUNCTION {name}({parameters}) RETURNS void LANGUAGE plpgsql AS $$ "
                     f"BEGIN {body}; END $$")
    database.call("apply_adm.set_dml_handler", table, "table", operation, error_handler, name, **options)


def note(what: str, details: str = "NULL") -> str:
    return f"INSERT INTO public.seen (what, details) VALUES ({what}, {details})"


def seen(stream: Stream, column: str = "what") -> list[object]:
    stream.sync()
    return stream.destination.column(f"SELECT {column} FROM seen ORDER BY n")


@pytest.mark.core
def test_dml_handler_works_among_the_other_changes_of_a_backlog(stream: Stream) -> None:
    stream.replicate(KV + EVENTS, KV + EVENTS + SEEN)
    set_handler(stream.destination, "kv", "default", "doubling", f"""
        {note("lcr.command_type || ' after ' || (SELECT count(*) FROM public.events)")};
        lcr.new_values := lcr.new_values || jsonb_build_object('v', (lcr.new_values ->> 'v')::int * 2);
        PERFORM streams.execute_lcr(lcr)""")
    stream.stop("capture")
    stream.source.run("INSERT INTO kv VALUES (9, 9); TRUNCATE kv",
                      "INSERT INTO events VALUES (1, 'a'); INSERT INTO kv VALUES (1, 1), (2, 2)",
                      "UPDATE kv SET v = 3 WHERE id = 1; INSERT INTO events VALUES (2, 'b')",
                      "UPDATE kv SET v = 4, id = 3 WHERE id = 1", "DELETE FROM kv WHERE id = 2")
    stream.start("capture")
    assert seen(stream) == ["INSERT after 0", "TRUNCATE after 0", "INSERT after 1", "INSERT after 1",
                            "UPDATE after 1", "UPDATE after 2", "DELETE after 2"]
    assert stream.destination.rows("TABLE kv") == [(3, 8)]


def test_handler_redirects_a_table_that_is_not_here_into_one_that_is_open(stream: Stream) -> None:
    stream.replicate(KV + KV.replace("kv", "extra"), KV)
    set_handler(stream.destination, "public.extra", "default", "redirect",
                "lcr.object_name := 'kv'; PERFORM streams.execute_lcr(lcr)")
    stream.source.execute("""INSERT INTO kv VALUES (1, 1); INSERT INTO extra VALUES (2, 2);
                             UPDATE kv SET v = 5; UPDATE extra SET v = 7 WHERE id = 2""")
    stream.sync()
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, 5), (2, 7)]


def test_handler_of_a_partitioned_table_gets_each_change_once(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE kv (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
                        CREATE TABLE first PARTITION OF kv FOR VALUES IN (1);
                        CREATE TABLE rest PARTITION OF kv DEFAULT""", KV + SEEN)
    set_handler(stream.destination, "kv", "default", "passing",
                note("lcr.command_type || ' ' || lcr.object_name") + "; PERFORM streams.execute_lcr(lcr)")
    stream.source.run("INSERT INTO kv VALUES (1, 1), (2, 2); TRUNCATE kv", "INSERT INTO kv VALUES (1, 1)",
                      "UPDATE kv SET v = 2")
    assert seen(stream) == ["INSERT kv", "INSERT kv", "TRUNCATE kv", "INSERT kv", "UPDATE kv"]
    stream.assert_in_sync()


def test_handler_has_the_apply_s_tag_whatever_the_last_one_set(stream: Stream) -> None:
    stream.replicate(KV, KV + SEEN)
    stream.destination.call("apply_adm.alter_apply", "the_apply", apply_tag=b"\x17")
    set_handler(stream.destination, "kv", "insert", "retagging",
                note("streams.get_tag()") + "; PERFORM streams.set_tag()")
    stream.source.execute("INSERT INTO kv VALUES (1, 1), (2, 2)")
    assert seen(stream) == [r"\x17"] * 2


def test_named_apply_and_named_operation_come_first(stream: Stream) -> None:
    stream.replicate(KV, KV + SEEN)
    slots = [("general_default", "DEFAULT", None), ("general", "INSERT", None),
             ("own_default", "DEFAULT", "the_apply"), ("own", "INSERT", "the_apply")]
    for name, operation, apply_name in slots:
        set_handler(stream.destination, "kv", operation, name, note(f"'{name}'"), apply_name=apply_name)
    for key, (_, operation, apply_name) in enumerate(reversed(slots)):
        stream.source.execute("INSERT INTO kv VALUES (%s, 0)", key)
        stream.sync()
        stream.destination.call("apply_adm.set_dml_handler", "kv", "TABLE", operation, apply_name=apply_name)
    stream.source.execute("INSERT INTO kv VALUES (9, 9)")
    assert seen(stream) == ["own", "own_default", "general", "general_default"]
    assert stream.destination.rows("TABLE kv") == [(9, 9)]


@pytest.mark.parametrize("identity, assemble, has_value", [("FULL", True, True), ("FULL", False, False),
                                                           ("DEFAULT", True, False)])
def test_large_value_is_whole_or_absent(stream: Stream, identity: str, assemble: bool, has_value: bool) -> None:
    table = f"""CREATE TABLE t (id int PRIMARY KEY, day date, body text);
                ALTER TABLE t ALTER body SET STORAGE EXTERNAL, REPLICA IDENTITY {identity};"""
    stream.replicate(table, table + SEEN)
    set_handler(stream.destination, "t", "default", "passing",
                note("lcr.source_database_name", "lcr.new_values") + "; PERFORM streams.execute_lcr(lcr); "
                "SET DateStyle = 'German'", assemble_lobs=assemble)
    body = "é" * 1500000
    stream.source.execute("INSERT INTO t VALUES (1, NULL, %s)", body)
    stream.source.execute("UPDATE t SET day = '2030-01-02'")
    assert seen(stream, "details") == [{"id": "1", "day": None, "body": body},
                                       {"id": "1", "day": "2030-01-02", **({"body": body} if has_value else {})}]
    assert seen(stream) == ["HQ.EXAMPLE.COM"] * 2
    stream.assert_in_sync()


@pytest.mark.core
def test_error_handler_gets_each_failure_once_and_the_rest_is_applied(stream: Stream) -> None:
    stream.replicate(KV, f"{KV} {SEEN} ALTER TABLE kv ADD CHECK (v < 100); INSERT INTO kv VALUES (2, 0)")
    set_handler(stream.destination, "kv", "default", "noting", note("code", "to_jsonb(message)"), error_handler=True)
    stream.stop("capture")
    stream.source.run("INSERT INTO kv VALUES (1, 1), (2, 2), (3, 100), (4, 4)", "UPDATE kv SET v = 5 WHERE id > 2")
    stream.start("capture")
    assert seen(stream) == ["23505", "23514", "P0002"]
    assert "(id)=(2)" in str(seen(stream, "details")[0])
    assert stream.destination.rows("TABLE kv ORDER BY id") == [(1, 1), (2, 0), (4, 5)]


def test_deferred_work_outlives_a_failed_attempt(stream: Stream) -> None:
    stream.replicate(KV, f"""{KV} {SEEN}
        ALTER TABLE kv ADD CONSTRAINT once UNIQUE (v) DEFERRABLE, ADD CHECK (v < 100);
        CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {note("NEW.id")}; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON kv INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late();
        ALTER TABLE kv ENABLE ALWAYS TRIGGER late""")
    set_handler(stream.destination, "kv", "default", "noting", note("code"), error_handler=True)
    stream.source.execute("INSERT INTO kv VALUES (1, 1), (2, 100), (3, 1); UPDATE kv SET v = 3 WHERE id = 3")
    assert seen(stream) == ["23514", "1", "3"]
    stream.source.execute("INSERT INTO kv VALUES (4, 1), (5, 100)")
    assert "once" in stream.wait_for_queued_error()["error_message"]


def test_failure_inside_a_handler_keeps_its_number_and_undoes_the_transaction(stream: Stream) -> None:
    stream.replicate(KV, KV + SEEN)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()
    set_handler(stream.destination, "kv", "update", "passing", note("'x'") + "; PERFORM streams.execute_lcr(lcr)")
    stream.destination.execute("DELETE FROM kv")
    stream.source.execute("UPDATE kv SET v = 2")
    assert "handler public.passing" in stream.wait_for_queued_error()["error_message"]
    assert stream.wait_for_queued_error()["error_number"] == 26787
    assert stream.destination.rows("TABLE seen") == []


def test_retry_calls_an_error_handler_that_was_set_since(stream: Stream) -> None:
    stream.replicate(KV, f"{KV} INSERT INTO kv VALUES (2, 0)")
    stream.source.execute("INSERT INTO kv VALUES (1, 1), (2, 2), (3, 3)")
    assert stream.wait_for_queued_error()["message_number"] == 2
    set_handler(stream.destination, "kv", "insert", "overwrite", """
        lcr.command_type := 'UPDATE';
        lcr.old_values := lcr.new_values - 'v';
        PERFORM streams.execute_lcr(lcr)""", error_handler=True)
    stream.retry_errors()
    stream.assert_in_sync()


@pytest.mark.soak
@pytest.mark.parametrize("error_handler", [False, True], ids=["dml", "error"])
def test_large_transaction_passes_handlers_in_bounded_memory(sandbox: Sandbox, error_handler: bool) -> None:
    stream = sandbox.own_stream()
    stream.replicate(KV, f"{KV} ALTER TABLE kv ADD CHECK (v % 2 = 0)")
    set_handler(stream.destination, "kv", "insert", "evening", """
        lcr.new_values := lcr.new_values || jsonb_build_object('v', (lcr.new_values ->> 'v')::int / 2 * 2);
        PERFORM streams.execute_lcr(lcr)""", error_handler)
    with MemoryWatch(stream.destination.server) as watch:
        stream.source.execute("INSERT INTO kv SELECT id, id FROM generate_series(1, 200000) id")
        stream.sync(110)
    watch.assert_below(48 << 20)
    assert stream.destination.rows("SELECT count(*), bool_and(v = id / 2 * 2) FROM kv") == [(200000, True)]


def test_precommit_handler_sees_the_end_of_each_transaction(stream: Stream) -> None:
    stream.replicate(KV, f"""{KV} {SEEN} CREATE FUNCTION ending(scn pg_lsn) RETURNS void LANGUAGE sql
                             AS $$ {note("(SELECT sum(v) FROM public.kv)", "to_jsonb(scn)")} $$""")
    stream.destination.call("apply_adm.alter_apply", "the_apply", precommit_handler="ending")
    stream.stop("capture")
    stream.source.run("INSERT INTO kv SELECT id, 1 FROM generate_series(1, 30000) id")
    between = stream.scn()
    stream.source.run(*["UPDATE kv SET v = v + 1 WHERE id = 1"] * 3)
    stream.start("capture")
    assert seen(stream) == ["30000", "30001", "30002", "30003"]
    assert seen(stream, f"(details #>> '{{}}')::pg_lsn > '{between}'") == [False, True, True, True]

    stream.destination.call("apply_adm.alter_apply", "the_apply", remove_precommit_handler=True)
    stream.source.execute("UPDATE kv SET v = 0 WHERE id = 1")
    assert len(seen(stream)) == 4


def test_settings_and_handlers_survive_a_dump(sandbox: Sandbox, destination: Database) -> None:
    destination.execute(KV)
    set_handler(destination, "kv", "update", "idle", "NULL")
    destination.execute("""SELECT apply_adm.set_key_columns('kv', 'id'),
                                  apply_adm.compare_old_values('kv', 'v', 'DELETE', false),
                                  apply_adm.set_update_conflict_handler('kv', 'DELTA', 'v', 'v')""")
    restored = sandbox.database("destination", extension=False)
    run = destination.server.installation.run
    dump = destination.server.data / "handlers.dump"
    run("pg_dump", "--format=custom", "--file", dump, destination.conninfo)
    run("pg_restore", "--exit-on-error", "--dbname", restored.conninfo, dump)
    for view in ("dml_handlers", "key_columns", "table_columns", "conflict_columns"):
        assert restored.rows(f"TABLE dba_apply_{view}") == destination.rows(f"TABLE dba_apply_{view}") != []


def test_handlers_keep_commit_order_under_parallel_apply(stream: Stream) -> None:
    stream.replicate(KV + EVENTS, KV + EVENTS + SEEN)
    set_handler(stream.destination, "kv", "insert", "counting", note("(SELECT count(*) FROM public.events)"))
    stream.stop("apply")
    for step in range(8):
        stream.source.execute(
            "INSERT INTO events SELECT %s + n, repeat('x', 200) FROM generate_series(1, 4000) n", step * 4000)
        stream.source.execute("INSERT INTO kv VALUES (%s, 0)", step)
    stream.start("apply")
    assert seen(stream) == [str(4000 * step) for step in range(1, 9)]
