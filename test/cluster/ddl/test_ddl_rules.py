"""Which DDL travels, what becomes of new and renamed tables, and what the source is told of the rest."""

from harness import Stream, assert_same_contents
from harness.schemas import assert_converged, replicate_with_ddl

IDENTITY = "SELECT relreplident FROM pg_class WHERE oid = %s::regclass"


def test_a_table_rule_takes_the_tables_ddl_and_narrows_mixed_statements(stream: Stream) -> None:
    stream.create_tables("CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE other (id int)")
    replicate_with_ddl(stream, "table", "t")
    stream.source.run(
        "ALTER TABLE t ADD v int; CREATE INDEX by_v ON t (v); COMMENT ON INDEX by_v IS 'x'",
        "ALTER SEQUENCE t_id_seq INCREMENT 2; ALTER TABLE other ADD v int; CREATE FUNCTION t() RETURNS int RETURN 1",
        "GRANT SELECT ON t, other TO pg_monitor; GRANT INSERT ON ALL TABLES IN SCHEMA public TO pg_monitor")
    assert_converged(stream, "--table=t")
    destination = stream.destination
    assert destination.rows("SELECT relnatts, relacl, to_regproc('t') FROM pg_class WHERE relname = 'other'") == [
        (1, None, None)]
    stream.source.run("DROP TABLE t, other", "CREATE TABLE t (again int); INSERT INTO t VALUES (1)")
    assert_converged(stream, "--table=t")
    assert destination.tables() == ["public.other", "public.t"]


def test_each_stage_chooses_by_negative_rules_and_conditions(stream: Stream) -> None:
    replicate_with_ddl(stream, "schema", "public")
    stream.add_rules("capture", "table", "a", include_ddl=True, inclusion_rule=False)
    stream.add_rules("propagation", "table", "b", include_ddl=True, inclusion_rule=False)
    stream.add_rules("apply", "schema", "public", include_dml=False, include_ddl=True, inclusion_rule=False,
                     and_condition=":ddl.get_command_type() = 'DROP TABLE'")
    stream.scn()
    stream.source.run("CREATE TABLE a (); CREATE TABLE b (); CREATE TABLE c (); CREATE SCHEMA elsewhere",
                      "CREATE TABLE elsewhere.d ()", "DROP TABLE a, b, c")
    stream.sync()
    assert stream.destination.tables() == ["public.c"]


def test_a_renamed_moved_or_detached_table_stays_replicated(stream: Stream) -> None:
    stream.create_tables("CREATE SCHEMA archive; CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)")
    replicate_with_ddl(stream, "table", "t")
    stream.add_rules("propagation", "table", "t", include_ddl=True)
    stream.source.run(
        "CREATE TABLE low PARTITION OF t FOR VALUES IN (1, 2); CREATE TABLE rest PARTITION OF t DEFAULT",
        "INSERT INTO t VALUES (1); ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (3)",
        "ALTER TABLE u SET SCHEMA archive", "ALTER TABLE archive.u ADD v int; INSERT INTO archive.u VALUES (4, 4)",
        "ALTER TABLE archive.u DETACH PARTITION low; INSERT INTO low VALUES (2, 2)",
        "CREATE TABLE t (id int); INSERT INTO t VALUES (5)")
    assert_converged(stream)
    stream.source.execute("DROP TABLE low, archive.u")
    assert_converged(stream)
    assert stream.source.rows("TABLE streams_catalog.former_name") == []


def test_a_renamed_schema_stays_replicated(stream: Stream) -> None:
    stream.create_tables("CREATE SCHEMA app; CREATE TABLE app.t (id int PRIMARY KEY)")
    replicate_with_ddl(stream, "schema", "app")
    stream.source.run("ALTER SCHEMA app RENAME TO shop; INSERT INTO shop.t VALUES (1)",
                      "CREATE TABLE shop.u AS TABLE shop.t; CREATE FUNCTION shop.f() RETURNS int RETURN 1")
    assert_converged(stream)
    stream.source.run("SELECT streams.set_tag('\\x01'); ALTER SCHEMA shop RENAME TO aside",
                      "ALTER SCHEMA aside RENAME TO store; SELECT streams.set_tag(NULL)")
    stream.destination.execute("ALTER SCHEMA shop RENAME TO store")
    stream.source.run("CREATE TABLE store.v AS TABLE store.t", "CREATE SCHEMA shop; CREATE TABLE shop.unrelated ()")
    assert_converged(stream, "--schema=store")
    assert "shop.unrelated" not in stream.destination.tables()
    stream.source.execute("DROP SCHEMA store CASCADE")
    assert stream.source.rows("TABLE streams_catalog.former_name") == []


def test_a_table_under_a_rule_for_rows_always_has_a_key_in_wal(stream: Stream) -> None:
    source = stream.source
    stream.create_queues()
    for stage in ("apply", "capture"):
        stream.add_rules(stage, "schema", "public")
    stream.create_propagation()
    stream.destination.call("apply_adm.set_schema_instantiation_scn", "public", stream.source_name, stream.scn(),
                            recursive=True)
    stream.start("capture", "apply")
    stream.create_tables("CREATE TABLE t (id int, v int); CREATE SCHEMA other; CREATE TABLE other.t (id int)")
    source.execute("INSERT INTO t VALUES (1, 1), (2, 2); UPDATE t SET v = 3 WHERE id = 1")
    assert [source.value(IDENTITY, table) for table in ("t", "other.t")] == ["f", "d"]
    source.execute("ALTER TABLE t ADD PRIMARY KEY (id); UPDATE t SET v = 4 WHERE id = 2")
    assert source.value(IDENTITY, "t") == "d"
    source.execute("ALTER TABLE t DROP CONSTRAINT t_pkey; DELETE FROM t WHERE id = 1")
    source.execute("ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE t ADD PRIMARY KEY (id)")
    assert source.value(IDENTITY, "t") == "f"
    stream.assert_in_sync("t")

    source.call("capture_adm.prepare_schema_instantiation", "public", "ALL")
    source.execute("CREATE TABLE keyed (id int PRIMARY KEY)")
    assert source.value(IDENTITY, "keyed") == "f"


def test_instantiation_scns_govern_ddl(stream: Stream) -> None:
    stream.create_queues()
    for stage in ("apply", "capture"):
        stream.add_rules(stage, "global", include_ddl=True)
    stream.create_propagation()
    stream.scn()
    stream.create_tables("CREATE TABLE copied (id int PRIMARY KEY)")
    stream.destination.call("apply_adm.set_schema_instantiation_scn", "public", stream.source_name, stream.scn())
    stream.create_tables("ALTER TABLE copied ADD v int")
    stream.instantiate(["copied"])
    stream.source.run("CREATE TABLE later AS SELECT 1 AS n", "CREATE SCHEMA other")
    stream.start("capture", "apply")
    assert "DDL on schema other of HQ.EXAMPLE.COM has no inst" in stream.wait_for_queued_error()["error_message"]
    stream.destination.call("apply_adm.set_global_instantiation_scn", stream.source_name, "0/1")
    stream.retry_errors()
    assert_converged(stream)


def test_what_cannot_be_replicated_is_told_at_the_source(stream: Stream) -> None:
    stream.create_tables("CREATE SCHEMA other; CREATE DOMAIN other.d AS int; CREATE TABLE t (id int, d other.d)")
    replicate_with_ddl(stream, "schema", "public")
    stream.stop("apply")
    source = stream.source
    source.run("CREATE TABLE other.u (id int PRIMARY KEY); CREATE TEMP TABLE scratch ()",
               "CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE TABLE other.p1 (id int)")
    for statement, warning in {
        "ALTER TABLE other.u SET SCHEMA public": "public.u comes under a DDL rule",
        "ALTER TABLE p ATTACH PARTITION other.p1 DEFAULT": "other.p1 comes under a DDL rule",
        "DROP DOMAIN other.d CASCADE": "has dropped all or part of public.t",
        "CREATE TABLE v (LIKE scratch)": "LIKE a temporary table",
        "CREATE MATERIALIZED VIEW m AS SELECT random()": "will hold other rows",
        "DROP OWNED BY pg_signal_backend": "DROP OWNED is not replicated",
    }.items():
        source.notices.clear()
        source.run("BEGIN", f"DO $$ BEGIN {statement}; EXCEPTION WHEN dependent_objects_still_exist THEN END $$",
                   "ROLLBACK")
        assert any(notice.startswith("WARNING") and warning in notice for notice in source.notices), statement


def test_ddl_does_not_loop_and_tagged_ddl_stays(stream: Stream) -> None:
    replicate_with_ddl(stream, "schema", "public")
    back = Stream(stream.destination, stream.source)
    back.source_name, back.destination_name = stream.destination_name, stream.source_name
    replicate_with_ddl(back, "schema", "public")
    stream.source.execute("CREATE TABLE t (id int); INSERT INTO t VALUES (1); CREATE INDEX ON t (id)")
    stream.sync()
    back.destination.call("apply_adm.set_table_instantiation_scn", "t", back.source_name, back.scn())
    back.source.execute("ALTER TABLE t ADD at timestamptz DEFAULT clock_timestamp(); UPDATE t SET id = 2")
    back.sync()
    assert_converged(stream)
    with stream.source.session() as tagged:
        tagged.run("SELECT streams.set_tag('\\x01')", "CREATE TABLE local_only ()")
    stream.sync()
    assert stream.destination.tables() == ["public.t"]
    assert_same_contents(stream.source, stream.destination, ["t"])


def test_ddl_on_a_parent_warns_if_only_its_partition_is_replicated(stream: Stream) -> None:
    source = stream.source
    stream.create_tables("""CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
                            CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE other (id serial UNIQUE)""")
    replicate_with_ddl(stream, "table", "p1")
    source.notices.clear()
    source.run("CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2)", "ALTER TABLE p DETACH PARTITION p2",
               "ALTER TABLE other ADD n int", "DROP TABLE p2, other")
    assert source.notices == []
    for statement in ("ALTER TABLE p ALTER v TYPE bigint USING v * 100", "ALTER TABLE p RENAME v TO w",
                      "CREATE INDEX ON p (w)", "DROP TABLE p"):
        source.execute(statement)
        assert "is not replicated, but" in source.notices[0] and "public.p1" in source.notices[0], statement
        source.notices.clear()
