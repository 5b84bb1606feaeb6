"""Preparers share a capture's work, and nothing downstream can tell."""

import random

import pytest

from harness import Database, Pgbench, Sandbox, Stream, wait_until
from harness.faults import Action, fault

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int, big text)"
# Records every change in the order in which it is applied.
JOURNAL = """
    CREATE TABLE journal (position serial, change text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO public.journal (change) VALUES (concat(TG_OP, OLD.id, md5(NEW::text))); RETURN NULL;
        END $$;
    CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
    ALTER TABLE t ENABLE REPLICA TRIGGER note"""


def set_parallelism(stream: Stream, count: int, preparers: int | None = None) -> None:
    stream.source.call("capture_adm.set_parameter", "the_capture", "parallelism", str(count))
    wait_for_preparers(stream, count - 1 if preparers is None else preparers)


def wait_for_preparers(stream: Stream, count: int) -> None:
    wait_until(lambda: len(stream.source.workers("preparer")) == count == len(stream.source.slots()) - 1,
               f"{count} preparers")


def write_at_random(sandbox: Sandbox, source: Database, seed: int) -> None:
    chance = random.Random(seed)
    sessions = [sandbox.session(source) for _ in range(4)]
    for session in sessions:
        session.execute("BEGIN")
    for step in range(300):
        number = chance.randrange(len(sessions))
        mine = f"id % 4 = {number} AND id % 7 = {step % 7}"
        sessions[number].execute(chance.choice([
            f"INSERT INTO t VALUES ({4 * step + number}, 0)",
            f"INSERT INTO t VALUES ({4 * step + number}, 0) ON CONFLICT DO NOTHING",
            f"INSERT INTO t SELECT {4 * step + number}, 0, string_agg(md5(i::text), '') "
            f"FROM generate_series(1, {chance.choice([300, 300, 300, 9000])}) i",
            f"SAVEPOINT s; UPDATE t SET n = n + 1 WHERE {mine}; RELEASE s",
            f"SAVEPOINT s; DELETE FROM t WHERE {mine}; ROLLBACK TO s",
            f"DELETE FROM t WHERE {mine} AND n > 1",
            rf"SELECT streams.set_tag('\x17'); UPDATE t SET n = n WHERE {mine}; SELECT streams.set_tag()",
            "COMMIT; BEGIN", "COMMIT; BEGIN", "ROLLBACK; BEGIN",
            f"PREPARE TRANSACTION 'p{step}'"]))
        if source.value("SELECT count(*) FROM pg_prepared_xacts"):
            sessions[number].run(f"COMMIT PREPARED 'p{step}'", "BEGIN")
    for session in sessions:
        session.execute("COMMIT")


@pytest.mark.core
def test_the_output_is_that_of_one_process(sandbox: Sandbox) -> None:
    server = sandbox.server("all", {"max_prepared_transactions": 2, "max_worker_processes": 32})
    stream, witness = Stream(server.database(), server.database()), server.database()
    stream.replicate(TABLE, f"{TABLE}; {JOURNAL}")
    witness.run(TABLE, JOURNAL, "SELECT streams_adm.set_up_queue()")
    witness.call("apply_adm.create_apply", "streams_queue", "the_apply")
    stream.source.call("streams_adm.set_up_queue", queue_name="lone_queue")
    stream.source.call("streams_adm.add_table_rules", "t", "capture", "lone", "lone_queue")
    stream.source.call("streams_adm.create_database_link", "witness", witness.conninfo)
    stream.source.call("propagation_adm.create_propagation", "lone", "lone_queue", "streams_queue", "witness")
    witness.call("apply_adm.set_table_instantiation_scn", "t", stream.source_name, stream.scn())
    witness.call("apply_adm.start_apply", "the_apply")
    stream.source.call("capture_adm.start_capture", "lone")
    stream.source.call("capture_adm.set_parameter", "the_capture", "parallelism", "3")
    wait_until(lambda: len(stream.source.workers("preparer")) == 2, "two preparers")
    preparers = stream.source.workers("preparer")

    write_at_random(sandbox, stream.source, seed=1)
    stream.assert_in_sync()
    journal = "SELECT change FROM journal ORDER BY position"
    assert stream.destination.column(journal) == witness.column(journal) != []
    assert stream.source.workers("preparer") == preparers


def test_large_transactions_and_new_rules_reach_every_preparer(stream: Stream) -> None:
    stream.replicate(TABLE)
    set_parallelism(stream, 2)
    stream.create_tables("CREATE TABLE later (id int PRIMARY KEY)")
    for stage in ("capture", "apply"):
        stream.add_rules(stage, "table", "later")
    stream.instantiate(["later"])
    for start in (0, 50_000):
        stream.source.execute(f"INSERT INTO later SELECT generate_series({start}, {start + 49_999})")
    stream.source.run(*(f"INSERT INTO t VALUES ({key})" for key in range(8)))
    stream.assert_in_sync()
    set_parallelism(stream, 1)


def test_any_of_its_processes_may_end_at_any_time(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    for database in (stream.source, stream.destination):
        Pgbench(database).initialize()
    stream.set_up(Pgbench.TABLES)
    set_parallelism(stream, 3)
    with Pgbench(stream.source).running():
        for role in ("preparer", "capture", "preparer", "server"):
            wait_for_preparers(stream, 2)
            if role == "server":
                stream.source.server.restart("immediate")
            else:
                stream.source.call("pg_terminate_backend", stream.source.worker(role), 10_000)
            stream.sync()
            Pgbench.assert_balanced(stream.destination)
    stream.assert_in_sync()
    stream.source.call("capture_adm.drop_capture", "the_capture")
    wait_until(lambda: not stream.source.slots() and not stream.source.workers("preparer"), "nothing to be left")


@pytest.mark.parametrize("point, action", [("preparer_before_slot_copied", "error"),
                                           ("preparer_after_slot_copied", "exit")])
def test_a_preparer_that_ends_while_it_starts_is_replaced(sandbox: Sandbox, point: str, action: Action) -> None:
    stream = sandbox.own_stream(source={"max_replication_slots": 3})
    stream.replicate(TABLE)
    with fault(stream.source, point, action):
        stream.source.call("capture_adm.set_parameter", "the_capture", "parallelism", "3")
    stream.source.run(*(f"INSERT INTO t VALUES ({key})" for key in range(8)))
    stream.assert_in_sync()
    assert len(stream.source.workers("preparer")) == 2
    assert "runs with parallelism" not in stream.source.server.log.tail(200)


def test_it_makes_do_with_the_slots_that_there_are(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"max_replication_slots": 2})
    stream.replicate(TABLE)
    set_parallelism(stream, 4, preparers=1)
    stream.source.run(*(f"INSERT INTO t VALUES ({key})" for key in range(8)))
    stream.assert_in_sync()
    log = stream.source.server.log.tail(200)
    assert "runs with parallelism 2 instead of 4" in log and "ERROR" not in log
