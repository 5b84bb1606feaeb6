"""Sequences follow in the stream, and sync_sequences makes them exact."""

import pytest

from harness import Database, Sandbox, Stream, wait_until
from harness.one_call import OneCall

TABLES = """
    CREATE SEQUENCE free; CREATE SEQUENCE down INCREMENT -1; CREATE SEQUENCE unrelated;
    CREATE SEQUENCE "Top é" START 9223372036854775800;
    CREATE TABLE t (id bigint PRIMARY KEY DEFAULT nextval('free'), a serial, b int GENERATED ALWAYS AS IDENTITY,
                    c bigint DEFAULT nextval('down'));
    CREATE TABLE top (id bigint PRIMARY KEY DEFAULT nextval('"Top é"'))"""
FOLLOWING = ["free", "down", "t_a_seq", "t_b_seq", '"Top é"']


def values(database: Database, names: list[str]) -> list[object]:
    return [database.rows(f"SELECT last_value, is_called FROM {name}") for name in names]


def wait_until_equal(stream: Stream, names: list[str]) -> None:
    wait_until(lambda: values(stream.source, names) == values(stream.destination, names), f"{names} to follow")


@pytest.mark.core
def test_sequences_follow_and_are_made_exact(stream: Stream) -> None:
    source, destination = stream.source, stream.destination
    stream.replicate(TABLES)
    source.execute("""INSERT INTO t SELECT FROM generate_series(1, 1000);
                      INSERT INTO top SELECT FROM generate_series(1, 8); SELECT nextval('unrelated')""")
    source.call("streams_adm.follow_sequences", stream.destination_name)
    wait_until_equal(stream, FOLLOWING)
    assert values(destination, ["unrelated"]) == [[(1, False)]]
    assert destination.rows("TABLE dba_streams_heartbeat") == []

    # Following never hands out a number again.
    destination.execute("SELECT setval('free', 5000), setval('down', -5000)")
    source.execute("INSERT INTO t DEFAULT VALUES")
    wait_until_equal(stream, ["t_a_seq"])
    stream.sync()
    assert values(destination, ["free", "down"]) == [[(5000, True)], [(-5000, True)]]

    source.call("streams_adm.follow_sequences", stream.destination_name, False)
    source.execute("ALTER SEQUENCE t_a_seq RESTART 7")
    source.call("streams_adm.sync_sequences", ' "East.Example.com" ')
    assert values(destination, FOLLOWING) == values(source, FOLLOWING)
    assert destination.rows("INSERT INTO t DEFAULT VALUES RETURNING *") == [(1002, 7, 1002, -1002)]


def test_many_sequences_follow_past_a_locked_one(sandbox: Sandbox, stream: Stream) -> None:
    names = [f"s{number}" for number in range(250)]
    stream.create_tables("".join(f"CREATE SEQUENCE {name};" for name in [*names, "locked"])
                         + "CREATE TABLE kept_out (id serial PRIMARY KEY)")
    stream.create_queues()
    stream.add_rules("capture", "schema", "public")
    stream.add_rules("capture", "table", "kept_out", inclusion_rule=False)
    stream.add_rules("apply", "global")
    stream.add_rules("apply", "table", "s0", inclusion_rule=False)
    stream.create_propagation()
    stream.start("capture", "apply")
    stream.sync()
    stream.source.execute("SELECT setval(seqrelid, seqrelid::int) FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid "
                          "WHERE relnamespace = 'public'::regnamespace")
    sandbox.session(stream.source).run("BEGIN", "DROP SEQUENCE locked")
    stream.source.call("streams_adm.follow_sequences", stream.destination_name)
    wait_until_equal(stream, names[1:])
    assert values(stream.destination, ["s0", "kept_out_id_seq"]) == [[(1, False)]] * 2


def test_a_look_that_was_held_up_puts_the_next_off_by_half_a_minute_at_most(sandbox: Sandbox, stream: Stream) -> None:
    source = stream.source
    stream.replicate(TABLES)
    source.call("streams_adm.follow_sequences", stream.destination_name)
    blocker = sandbox.session(source)
    blocker.run("BEGIN", "LOCK streams_catalog.sequence_job")
    source.wait_for("""SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'streams_catalog.sequence_job'::regclass
                                      AND waitstart < now() - interval '1 s')""")
    blocker.run("UPDATE streams_catalog.sequence_job SET next_look = '2000-01-01'", "COMMIT")
    source.wait_for("SELECT next_look > '2000-01-01' FROM streams_catalog.sequence_job")
    assert source.value("SELECT next_look <= clock_timestamp() + '30 s' FROM streams_catalog.sequence_job")


def test_only_the_destination_that_was_named_follows(sandbox: Sandbox, stream: Stream) -> None:
    source, other = stream.source, sandbox.database("destination")
    definition = "CREATE TABLE t (id serial PRIMARY KEY)"
    stream.replicate(definition)
    other.execute(definition)
    other.call("streams_adm.set_up_queue")
    other.call("streams_adm.add_table_rules", "t", "apply", "other", source_database=stream.source_name)
    other.call("apply_adm.start_apply", "other")
    source.call("streams_adm.create_database_link", "other", other.conninfo)
    source.call("propagation_adm.create_propagation", "other", "capture_queue", "streams_queue", "other")
    stream.sync()
    source.call("streams_adm.follow_sequences", stream.destination_name)
    source.execute("SELECT setval('t_id_seq', 42)")
    wait_until_equal(stream, ["t_id_seq"])
    stream.sync()
    assert values(other, ["t_id_seq"]) == [[(1, False)]]


def test_sync_names_every_sequence_that_it_cannot_set(stream: Stream) -> None:
    source = stream.source
    stream.replicate("CREATE TABLE t (a serial PRIMARY KEY, b serial, c serial)",
                     "CREATE TABLE t (a serial PRIMARY KEY, b int, c serial); ALTER SEQUENCE t_c_seq MAXVALUE 5")
    source.execute("INSERT INTO t SELECT FROM generate_series(1, 9)")
    source.call("streams_adm.follow_sequences", stream.destination_name)
    wait_until_equal(stream, ["t_a_seq"])
    stream.assert_in_sync()

    stream.stop("apply")
    source.execute("INSERT INTO t DEFAULT VALUES")
    refusal = source.refusal("SELECT streams_adm.sync_sequences(%s)", stream.destination_name)
    assert "public.t_b_seq does not exist" in refusal and "public.t_c_seq cannot hold the value 10" in refusal
    assert any("has not caught up" in notice for notice in source.notices)
    assert values(stream.destination, ["t_a_seq"]) == [[(10, True)]]
    assert "no propagation leads" in source.refusal("SELECT streams_adm.sync_sequences('nowhere')")


def test_sequences_follow_after_the_one_call_until_the_user_ends_that(source: Database, destination: Database) -> None:
    call = OneCall(source, destination)
    source.execute(f"{TABLES}; INSERT INTO t SELECT FROM generate_series(1, 50); INSERT INTO top DEFAULT VALUES")
    call.maintain("tables", "t")
    call.sync()
    source.execute("INSERT INTO t DEFAULT VALUES")
    names = FOLLOWING[:-1]
    wait_until(lambda: values(source, names) == values(destination, names), "the first table's sequences")
    call.maintain("tables", "top")
    call.sync()
    wait_until(lambda: values(source, FOLLOWING) == values(destination, FOLLOWING), "the added table's sequence")

    source.call("streams_adm.follow_sequences", call.LINK, False)
    source.call("streams_adm.resync_table", "t", call.LINK)
    call.assert_in_sync()
    assert source.rows("TABLE streams_catalog.sequence_job") == []


def test_a_value_that_arrives_before_its_sequence_is_sent_again_when_the_set_up_ends(
        sandbox: Sandbox, source: Database, destination: Database) -> None:
    call = OneCall(source, destination)
    source.execute("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE added (id serial PRIMARY KEY);
                      INSERT INTO added SELECT FROM generate_series(1, 50)""")
    call.maintain("tables", "t")
    call.sync()
    # The round of each minute would hide the loss.
    source.execute("UPDATE streams_catalog.sequence_job SET next_full_send = 'infinity'")
    in_the_way = sandbox.session(destination)
    in_the_way.run("BEGIN", "CREATE SEQUENCE added_id_seq")
    call.maintain("tables", "added")
    source.wait_for("SELECT digests <> '{}' FROM streams_catalog.sequence_job")
    source.execute("INSERT INTO t VALUES (1)")
    destination.wait_for("SELECT EXISTS (SELECT FROM t)")
    in_the_way.execute("ROLLBACK")
    call.assert_in_sync()
    wait_until(lambda: values(destination, ["added_id_seq"]) == [[(50, True)]], "the added table's sequence")


@pytest.mark.parametrize("level, name, rename, table", [
    ("tables", "app.t", "ALTER TABLE app.t RENAME TO u", "app.u"),
    ("tables", "app.t", "ALTER TABLE app.t SET SCHEMA public", "public.t"),
    ("schemas", "app", "ALTER SCHEMA app RENAME TO shop", "shop.t")])
def test_sequences_follow_a_replicated_rename(
        source: Database, destination: Database, level: str, name: str, rename: str, table: str) -> None:
    call = OneCall(source, destination)
    source.execute("CREATE SCHEMA app; CREATE TABLE app.t (id serial PRIMARY KEY)")
    call.maintain(level, name, include_ddl=True)
    call.sync()
    source.run(rename, f"INSERT INTO {table} SELECT FROM generate_series(1, 50)")
    sequence = source.value("SELECT pg_get_serial_sequence(%s, 'id')", table)
    call.assert_in_sync()
    wait_until(lambda: values(destination, [sequence]) == [[(50, True)]], "the sequence")
    source.run(f"SELECT setval('{sequence}', 7)", "SELECT streams_adm.sync_sequences('east')")
    assert values(destination, [sequence]) == [[(7, True)]]
