"""A stream removes only its own rows: by TRUNCATE, by resync_table, and when a copy is undone."""

import pytest

from harness import Database, Sandbox, Stream
from harness.faults import fault, release
from harness.one_call import OneCall
from harness.rules import RuledStage
from harness.samples import KV
from harness.stream import STAGES, Stage

ZONES = """CREATE TABLE p (id int, zone int, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
           CREATE TABLE p_1 PARTITION OF p FOR VALUES IN (1);
           CREATE TABLE p_2 PARTITION OF p FOR VALUES IN (2);"""
REST = "CREATE TABLE p_default PARTITION OF p DEFAULT;"
FLAT = "CREATE TABLE p (id int, zone int, PRIMARY KEY (id, zone));"
KEYS = "SELECT id FROM kv ORDER BY id"


def retry_deleting(database: Database, rows: str) -> None:
    """What the hint of a queued TRUNCATE says."""
    database.execute(f"""CREATE OR REPLACE FUNCTION own_rows(lcr streams.lcr, number int) RETURNS streams.lcr
                         LANGUAGE plpgsql AS $$
                         BEGIN
                             IF lcr.command_type <> 'TRUNCATE' THEN RETURN lcr; END IF;
                             DELETE FROM {rows};
                             RETURN NULL;
                         END $$""")
    database.execute("""SELECT apply_adm.execute_error(local_transaction_id, user_procedure => 'own_rows')
                        FROM dba_apply_error""")
    database.execute("SELECT apply_adm.start_apply(apply_name) FROM dba_apply WHERE status <> 'ENABLED'")


def queued_message(database: Database) -> str:
    return str(database.wait_for("SELECT error_message FROM dba_apply_error"))


@pytest.mark.core
def test_partition_whose_namesake_holds_other_rows(stream: Stream) -> None:
    stream.replicate(ZONES + REST)
    stream.source.run("CREATE TABLE p_3 PARTITION OF p FOR VALUES IN (3)",
                      "INSERT INTO p SELECT id, id % 5 FROM generate_series(1, 1000) id", "TRUNCATE p_default")
    stream.assert_in_sync()
    stream.source.execute("TRUNCATE p_3")
    stream.assert_in_sync()

    # The source's default partition now has rows that lie elsewhere here.
    stream.destination.execute("CREATE TABLE p_4 PARTITION OF p FOR VALUES IN (4)")
    stream.source.run("INSERT INTO p VALUES (1, 4), (2, 3), (3, 0)", "TRUNCATE p_default")
    stream.assert_in_sync()


@pytest.mark.core
def test_partitions_by_expression_and_hash_into_a_plain_table(stream: Stream) -> None:
    stream.replicate("""
        CREATE TYPE mood AS ENUM ('sad', 'ok');
        CREATE TABLE p (gone int, at timestamptz, name text, mood mood) PARTITION BY RANGE (at, lower(name));
        ALTER TABLE p DROP gone;
        CREATE TABLE early PARTITION OF p FOR VALUES FROM (MINVALUE, MINVALUE) TO ('2024-01-01', 'm')
            PARTITION BY LIST (mood);
        CREATE TABLE sad PARTITION OF early FOR VALUES IN ('sad', NULL);
        CREATE TABLE ok PARTITION OF early FOR VALUES IN ('ok');
        CREATE TABLE late PARTITION OF p DEFAULT PARTITION BY HASH (name);
        CREATE TABLE late_0 PARTITION OF late FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE late_1 PARTITION OF late FOR VALUES WITH (MODULUS 2, REMAINDER 1)""",
                     """CREATE TYPE mood AS ENUM ('sad', 'ok');
                        CREATE TABLE p (at timestamptz, name text, mood mood)""")
    fill = """INSERT INTO p SELECT * FROM unnest('{2023-01-01, 2024-01-01, 2025-01-01}'::timestamptz[]) AS at,
                                          unnest('{A, Z, q}'::text[]) AS name, unnest('{sad, ok, NULL}'::mood[]) AS m"""
    for table in ("sad", "late", "early", "p"):
        stream.source.run(fill, f"TRUNCATE {table}")
        stream.assert_in_sync()

    stream.source.run(fill, "TRUNCATE late_0")
    assert "partitioned by hash" in stream.wait_for_queued_error()["error_message"]


def test_hash_partition_with_a_namesake(stream: Stream) -> None:
    stream.replicate("""CREATE TABLE p (id serial PRIMARY KEY) PARTITION BY HASH (id);
                        CREATE TABLE p_0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                        CREATE TABLE p_1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1)""")
    stream.source.run("INSERT INTO p SELECT generate_series(1, 20)", "TRUNCATE p_0")
    stream.assert_in_sync()
    stream.destination.execute("SELECT setval('p_id_seq', 50)")
    stream.source.execute("TRUNCATE p RESTART IDENTITY")
    stream.assert_in_sync()
    assert stream.destination.value("SELECT nextval('p_id_seq')") == 1


@pytest.mark.parametrize("stage, at_destination", [("capture", FLAT), ("propagation", ZONES + REST),
                                                   ("apply", ZONES + REST)], ids=STAGES)
def test_negative_rule_spares_a_partition(stream: Stream, stage: Stage, at_destination: str) -> None:
    stream.replicate(ZONES + REST, at_destination)
    stream.add_rules(stage, "table", "p_2", inclusion_rule=False)
    stream.destination.execute("INSERT INTO p VALUES (500, 2)")
    stream.source.run("INSERT INTO p VALUES (1, 1), (2, 2), (3, 3)", "TRUNCATE p")
    stream.sync()
    assert stream.destination.rows("TABLE p") == [(500, 2)]


def test_rows_of_a_partition_that_the_source_lacks_stay(stream: Stream) -> None:
    stream.replicate(ZONES, ZONES + REST)
    stream.destination.execute("INSERT INTO p VALUES (500, 9)")
    stream.source.run("INSERT INTO p VALUES (1, 1), (2, 2)", "TRUNCATE p")
    stream.sync()
    assert stream.destination.rows("TABLE p") == [(500, 9)]


@pytest.mark.parametrize("stage", [pytest.param("capture", marks=pytest.mark.core), "propagation", "apply"])
def test_truncate_takes_only_the_subsets(stream: Stream, stage: Stage) -> None:
    ruled = RuledStage(stream, stage, KV + ZONES + "CREATE TABLE named (id int PRIMARY KEY)",
                       KV + ZONES + 'CREATE TABLE named ("N r" bigint PRIMARY KEY, id int)')
    ruled.add("subset", "kv", "id < 100")
    ruled.add("subset", "kv", "id > 900")
    ruled.add("subset", "p", "id < 100")
    for rule in ruled.add("subset", "named", "id < 100"):
        ruled.call("rename_column", rule, "named", "id", '"N r"')
    ruled.start()
    stream.destination.run("INSERT INTO kv VALUES (500, 0)", "INSERT INTO p VALUES (500, 1)",
                           "INSERT INTO named VALUES (500)")
    stream.source.run("INSERT INTO kv VALUES (1, 1), (200, 1), (901, 1)", "INSERT INTO p VALUES (1, 1), (2, 2)",
                      "INSERT INTO named VALUES (1)", "TRUNCATE kv, p_1, named; INSERT INTO kv VALUES (1, 2)")
    assert ruled.arrived(KEYS) == [(1,), (500,)]
    assert ruled.arrived('SELECT "N r" FROM named') == [(500,)]
    assert ruled.arrived("TABLE p ORDER BY id") == [(2, 2), (500, 1)]
    stream.source.execute("TRUNCATE p")
    assert ruled.arrived("TABLE p") == [(500, 1)]


def test_truncate_is_queued_where_the_rows_cannot_be_told(stream: Stream) -> None:
    ruled = RuledStage(stream, "capture", KV + "CREATE TABLE log (id int PRIMARY KEY)",
                       "CREATE TABLE kv (id int PRIMARY KEY); CREATE TABLE log (id int PRIMARY KEY)")
    for rule in ruled.add("subset", "kv", "v = 1"):
        ruled.call("delete_column", rule, "kv", "v")
    ruled.add("table", "log")
    ruled.add("table", "log", inclusion_rule=False, and_condition="(lcr.new_values ->> 'id')::int >= 100")
    ruled.start()
    stream.source.execute("TRUNCATE kv, log")
    stream.sync()
    for table, cause in [("kv", "transformation"), ("log", "negative rule")]:
        stream.destination.execute(f"INSERT INTO {table} VALUES (500)")
        stream.source.execute(f"INSERT INTO {table} VALUES (1{', 1' * (table == 'kv')}); TRUNCATE {table};"
                              f"INSERT INTO {table} VALUES (2{', 1' * (table == 'kv')})")
        message = queued_message(stream.destination)
        assert cause in message and "user_procedure" in message
        retry_deleting(stream.destination, f"public.{table} WHERE id < 100")
        assert ruled.arrived(f"TABLE {table} ORDER BY id") == [(2,), (500,)]


def test_condition_runs_only_code_that_the_tables_owner_trusts(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    ruled = RuledStage(stream, "capture", KV + """
        CREATE FUNCTION is_low(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 < 100; END'""")
    stream.destination.run("CREATE ROLE other", "ALTER FUNCTION is_low OWNER TO other", "INSERT INTO kv VALUES (500)")
    ruled.add("subset", "kv", "is_low(id)")
    ruled.start()
    stream.source.run("INSERT INTO kv VALUES (1)", "TRUNCATE kv")
    assert "is_low" in queued_message(stream.destination)
    stream.destination.execute("ALTER FUNCTION is_low OWNER TO postgres")
    stream.retry_errors()
    assert ruled.arrived(KEYS) == [(500,)]


def test_new_values_replace_only_the_subset(stream: Stream) -> None:
    ruled = RuledStage(stream, "capture", "CREATE TABLE log (id int)")
    ruled.add("subset", "log", "id < 100")
    ruled.add("table", "log", include_dml=False, include_ddl=True)
    stream.add_rules("propagation", "global", include_dml=False, include_ddl=True)
    stream.add_rules("apply", "global", include_dml=False, include_ddl=True)
    ruled.start()
    stream.destination.execute("INSERT INTO log VALUES (500)")
    stream.source.run("INSERT INTO log VALUES (200), (201), (1)", "ALTER TABLE log ADD n serial")
    assert ruled.arrived("SELECT id, n = 3 FROM log WHERE id < 100 UNION ALL SELECT id, NULL FROM log WHERE id = 500"
                         ) == [(1, True), (500, None)]


def test_rows_are_sent_again_under_a_foreign_key(source: Database, destination: Database) -> None:
    source.execute("""CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (id int PRIMARY KEY, p int
                      REFERENCES parent); INSERT INTO parent VALUES (1), (2); INSERT INTO child VALUES (1, 1)""")
    call = OneCall(source, destination)
    call.maintain("global", include_ddl=True)
    call.sync()
    source.execute("ALTER TABLE parent ALTER id TYPE bigint USING id + (random() * 0)::int")
    call.assert_in_sync()
    source.run("ALTER TABLE child SET UNLOGGED", "ALTER TABLE parent SET UNLOGGED",
               "INSERT INTO parent VALUES (3); DELETE FROM parent WHERE id = 2; INSERT INTO child VALUES (3, 3)",
               "ALTER TABLE parent SET LOGGED", "ALTER TABLE child SET LOGGED")
    call.assert_in_sync()


def test_resync_replaces_only_what_the_rules_pass(source: Database, destination: Database) -> None:
    source.execute(KV + ZONES + "INSERT INTO kv VALUES (1, 1); INSERT INTO p VALUES (1, 1)")
    call = OneCall(source, destination)
    call.maintain("tables", "kv, p", apply_name="the_apply", capture_name="the_capture")
    call.sync()
    queue = source.value("SELECT queue_name FROM dba_capture")
    source.execute("""SELECT streams_adm.remove_rule(rule_name, 'capture', 'the_capture') FROM dba_streams_rules
                      WHERE streams_type = 'CAPTURE' AND object_name = 'kv'""")
    source.call("streams_adm.add_subset_rules", "kv", "id < 100", "capture", "the_capture", queue)
    destination.call("streams_adm.add_table_rules", "p_2", "apply", "the_apply",
                     destination.value("SELECT queue_name FROM dba_apply"), inclusion_rule=False)
    destination.execute("INSERT INTO kv VALUES (2, 0), (500, 0); INSERT INTO p VALUES (2, 1), (500, 2)")
    for table in ("kv", "p"):
        source.call("streams_adm.resync_table", table, call.LINK)
    call.sync()
    assert destination.column(KEYS) == [1, 500]
    assert destination.rows("TABLE p ORDER BY id") == [(1, 1), (500, 2)]


def spokes_of(sandbox: Sandbox, hub: Database) -> list[OneCall]:
    calls = []
    for name in "ab":
        spoke = sandbox.database("source")
        spoke.execute(KV)
        spoke.call("streams_adm.set_global_name", name)
        calls.append(OneCall(spoke, hub))
    return calls


@pytest.mark.slow
def test_two_sources_of_one_table(sandbox: Sandbox, destination: Database) -> None:
    a, b = spokes_of(sandbox, destination)
    for call, name in [(a, "a"), (b, "b")]:
        call.maintain("tables", "kv", apply_name=name, apply_queue_name=name)
        call.sync()
    for call, key in [(a, 1), (b, 101)]:
        call.source.execute("INSERT INTO kv VALUES (%s, 0)", key)
        call.sync()

    refusal = a.source.refusal("SELECT streams_adm.resync_table('kv', %s)", a.LINK)
    assert "from B" in refusal and "add_subset_rules" in refusal
    a.source.execute("TRUNCATE kv")
    assert "from B" in queued_message(destination)
    assert destination.column(KEYS) == [1, 101]
    retry_deleting(destination, "public.kv WHERE id < 100")

    for name, condition in [("a", "id < 100"), ("b", "id >= 100")]:
        destination.call("streams_adm.remove_rule", None, "apply", name)
        destination.call("streams_adm.add_subset_rules", "kv", condition, "apply", name, name)
    a.source.run("INSERT INTO kv VALUES (2, 0)", "TRUNCATE kv", "INSERT INTO kv VALUES (3, 0)")
    a.sync()
    assert destination.column(KEYS) == [3, 101]
    destination.execute("INSERT INTO kv VALUES (4, 0)")
    a.source.call("streams_adm.resync_table", "kv", a.LINK)
    a.sync()
    assert destination.column(KEYS) == [3, 101]


def test_failed_copy_takes_back_only_its_rows(sandbox: Sandbox, destination: Database) -> None:
    a, b = spokes_of(sandbox, destination)
    a.maintain("tables", "kv", apply_name="a", apply_queue_name="a")
    a.sync()
    destination.execute("ALTER TABLE kv ADD CHECK (v < 100)")
    b.source.execute("INSERT INTO kv SELECT id, id / 300000 * 100 FROM generate_series(100, 300000) id")
    with destination.session() as blocker:
        # The copy has found the table empty by the time that it waits for this key.
        blocker.run("BEGIN", "INSERT INTO kv VALUES (100, 0)", "LOCK kv IN ACCESS SHARE MODE")
        b.maintain("tables", "kv", apply_name="b", apply_queue_name="b", parallelism=1)
        destination.wait_for("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND locktype = 'transactionid')")
        a.source.execute("INSERT INTO kv VALUES (1, 0)")
        a.sync()
        blocker.execute("ROLLBACK")
    b.wait_for_status("kv", "ERROR")
    assert destination.column(KEYS) == [1]


def both_ways(source: Database, destination: Database) -> OneCall:
    source.execute(KV + "INSERT INTO kv VALUES (1, 1)")
    source.call("streams_adm.set_global_name", "west")
    destination.call("streams_adm.create_database_link", "west", source.conninfo)
    call = OneCall(source, destination)
    call.maintain("tables", "kv", bi_directional=True)
    call.sync()
    return call


def test_two_way_truncate_does_not_take_a_concurrent_insert(source: Database, destination: Database) -> None:
    call = both_ways(source, destination)
    for database in (source, destination):
        database.execute("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture")
    source.execute("TRUNCATE kv")
    destination.execute("INSERT INTO kv VALUES (2, 2)")
    for database in (source, destination):
        database.execute("SELECT capture_adm.start_capture(capture_name) FROM dba_capture")
    assert "both ways" in queued_message(destination)
    retry_deleting(destination, "public.kv WHERE id = 1")
    destination.call("streams_adm.wait_for_sync", timeout="60 s")
    call.assert_in_sync()
    assert source.column(KEYS) == [2]


@pytest.mark.slow
def test_two_way_resync_keeps_what_the_destination_wrote(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source, destination = stream.source, stream.destination
    call = both_ways(source, destination)
    resync = f"SELECT streams_adm.resync_table('kv', '{call.LINK}')"
    destination.run("SELECT capture_adm.stop_capture(capture_name) FROM dba_capture", "INSERT INTO kv VALUES (2, 2)")
    source.execute(resync)
    source.wait_for("SELECT bool_or(i::text LIKE '%%were written at%%') FROM dba_streams_instantiation i")
    destination.execute("SELECT capture_adm.start_capture(capture_name) FROM dba_capture")
    call.assert_in_sync()
    assert destination.column(KEYS) == [1, 2]

    with fault(source, "copy_after_definitions", "wait"):
        source.execute(resync)
    destination.execute("DELETE FROM kv WHERE id = 1")
    release(source, "copy_after_definitions")
    assert "Stop its writers" in call.sync_refusal()
    source.execute(resync)
    call.assert_in_sync()
    assert destination.column(KEYS) == [2]
