"""A crash empties an unlogged table, so a stream writes to none."""

from harness import Database, Stream
from harness.one_call import OneCall
from harness.samples import KV

PARTED = """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
            CREATE TABLE "p rest" PARTITION OF p DEFAULT;"""
SCRATCH = "CREATE UNLOGGED TABLE p_scratch PARTITION OF p FOR VALUES IN (0);"


def test_set_up_and_alter_table_refuse_it(source: Database, destination: Database) -> None:
    source.execute(KV + PARTED + SCRATCH + "INSERT INTO kv VALUES (1, 1)")
    destination.execute(KV + PARTED + SCRATCH + 'ALTER TABLE kv SET UNLOGGED; ALTER TABLE "p rest" SET UNLOGGED')
    call = OneCall(source, destination)
    refusal = call.refusal("schemas", "public")
    assert "p_scratch" not in refusal
    for table in ("kv", '"p rest"'):
        assert f"ALTER TABLE public.{table} SET LOGGED" in refusal
        destination.execute(f"ALTER TABLE public.{table} SET LOGGED")
    call.maintain("schemas", "public")
    call.assert_in_sync()

    apply, queue = destination.rows("SELECT apply_name, queue_name FROM dba_apply")[0]
    for table in ("kv", '"p rest"'):
        assert "negative rule" in destination.refusal(f"ALTER TABLE {table} SET UNLOGGED")
        destination.call("streams_adm.add_table_rules", table, "apply", apply, queue, inclusion_rule=False)
        destination.execute(f"ALTER TABLE {table} SET UNLOGGED")
    destination.execute("CREATE TABLE own (); ALTER TABLE own SET UNLOGGED")


def test_apply_queues_its_changes(stream: Stream) -> None:
    stream.replicate(KV + PARTED)
    stream.destination.run("DROP TABLE kv", KV.replace("CREATE", "CREATE UNLOGGED"),
                           "CREATE UNLOGGED TABLE p_1 PARTITION OF p FOR VALUES IN (1)")
    for table, unlogged in [("kv", "kv"), ("p", "p_1")]:
        stream.source.execute(f"INSERT INTO {table} VALUES (1)")
        assert f"public.{unlogged} is unlogged" in stream.wait_for_queued_error()["error_message"]
        stream.destination.execute(f"ALTER TABLE public.{unlogged} SET LOGGED")
        stream.retry_errors()
        stream.assert_in_sync()


def test_copy_fails_on_a_table_that_was_replaced_after_the_checks(source: Database, destination: Database) -> None:
    source.execute(KV + "INSERT INTO kv VALUES (1, 1)")
    destination.execute(KV)
    call = OneCall(source, destination)
    with source.session() as writer:
        # The copy takes its snapshot once this transaction has ended.
        writer.run("BEGIN", "INSERT INTO kv VALUES (2, 2)")
        call.maintain("tables", "kv")
        destination.run("DROP TABLE kv", KV.replace("CREATE", "CREATE UNLOGGED"))
        writer.execute("COMMIT")
    assert "public.kv is unlogged" in call.sync_refusal()
    destination.execute("ALTER TABLE public.kv SET LOGGED")
    call.maintain("tables", "kv")
    call.assert_in_sync()
