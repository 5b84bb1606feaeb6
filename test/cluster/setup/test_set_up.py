"""Setting up a stream stage by stage, and taking it down again."""

from contextlib import suppress

import psycopg
import pytest

from harness import Database, Sandbox, Stream, assert_same_contents, wait_until
from harness.faults import fault
from harness.samples import KV


@pytest.mark.core
def test_by_hand(source: Database, destination: Database) -> None:
    orders = "CREATE TABLE orders (id int PRIMARY KEY, item text)"
    destination.run(
        orders,
        "SELECT streams_adm.set_global_name('branch.example.com')",
        "SELECT streams_adm.set_up_queue(queue_name => 'inbox')",
        """SELECT streams_adm.add_table_rules(table_name => 'public.orders', streams_type => 'apply',
               streams_name => 'from_office', queue_name => 'inbox', source_database => 'office.example.com')""")
    source.run(orders, "SELECT streams_adm.set_global_name('office.example.com')")
    source.call("streams_adm.create_database_link", "branch.example.com", destination.conninfo)
    source.run(
        "SELECT streams_adm.set_up_queue(queue_name => 'outbox')",
        """SELECT streams_adm.add_table_rules(table_name => 'public.orders', streams_type => 'capture',
               streams_name => 'office_capture', queue_name => 'outbox')""",
        """SELECT propagation_adm.create_propagation(propagation_name => 'TO_BRANCH', source_queue => 'OUTBOX',
               destination_queue => 'INBOX', destination_dblink => 'BRANCH.EXAMPLE.COM')""")
    scn = source.value("SELECT streams.get_system_change_number()")
    source.run("INSERT INTO orders VALUES (1, 'before the start')",
               "SELECT capture_adm.start_capture('office_capture')")
    destination.call("apply_adm.set_table_instantiation_scn", "public.orders", "office.example.com", scn)
    destination.call("apply_adm.start_apply", "from_office")
    source.run("INSERT INTO orders VALUES (2, 'after the start')", "SELECT streams_adm.wait_for_sync()")

    assert destination.rows("TABLE orders ORDER BY id") == [(1, "before the start"), (2, "after the start")]
    assert source.rows("SELECT propagation_name, status, error_date, error_message FROM dba_propagation") == [
        ("TO_BRANCH", "ENABLED", None, None)]

    source.run("SELECT propagation_adm.stop_propagation('TO_BRANCH', TRUE)", "DELETE FROM orders WHERE id = 1",
               "SELECT propagation_adm.start_propagation('TO_BRANCH')", "SELECT streams_adm.wait_for_sync()")
    assert_same_contents(source, destination, ["orders"])


@pytest.mark.core
def test_from_do_blocks(stream: Stream) -> None:
    stream.destination.execute(f"""DO $$ BEGIN
        {KV}
        PERFORM streams_adm.set_up_queue();
        PERFORM streams_adm.add_table_rules('kv', 'apply', 'the_apply', source_database => 'hq.example.com');
        END $$""")
    stream.source.execute(f"""DO $$ BEGIN
        {KV}
        PERFORM streams_adm.set_global_name('hq.example.com');
        PERFORM streams_adm.create_database_link('east', %s);
        PERFORM streams_adm.set_up_queue();
        PERFORM streams_adm.add_table_rules('kv', 'capture', 'the_capture');
        PERFORM capture_adm.start_capture('the_capture');
        PERFORM streams_adm.add_table_propagation_rules('kv', 'the_propagation', 'streams_queue', 'streams_queue@east');
        END $$""", stream.destination.conninfo)
    scn = stream.scn()
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.destination.execute("""DO $$ BEGIN
        PERFORM apply_adm.start_apply('the_apply');
        PERFORM apply_adm.set_table_instantiation_scn('kv', 'hq.example.com', %s);
        END $$""", scn)
    stream.source.execute("INSERT INTO kv VALUES (2, 2)")
    stream.assert_in_sync("kv")


def test_rolled_back_capture_leaves_nothing(stream: Stream) -> None:
    stream.replicate(KV)
    slots = stream.source.slots()
    stream.source.run("BEGIN", "SELECT streams_adm.set_up_queue(queue_name => 'other')",
                      "SELECT streams_adm.add_table_rules('kv', 'capture', 'undone', 'other')",
                      "SELECT capture_adm.start_capture('undone')", "ROLLBACK", "INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()
    assert stream.source.slots() == slots
    assert stream.source.column("SELECT capture_name FROM dba_capture") == ["THE_CAPTURE"]


def test_processes_created_without_rules_pass_everything(stream: Stream) -> None:
    stream.create_tables(KV)
    stream.create_queues()
    stream.source.call("capture_adm.create_capture", "capture_queue", "the_capture")
    stream.destination.call("apply_adm.create_apply", "apply_queue", "the_apply")
    stream.create_propagation()
    stream.instantiate(["kv"])
    stream.start("capture", "apply")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()


def test_queue_keeps_changes_until_it_has_a_subscriber(stream: Stream) -> None:
    stream.create_tables(KV)
    stream.create_queues()
    stream.add_rules("capture", "table", "kv")
    stream.instantiate(["kv"])
    stream.start("capture")
    before = stream.scn()
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.source.wait_for("SELECT last_enqueued_scn > %s FROM dba_capture", before)

    stream.create_propagation()
    stream.destination.wait_for("SELECT bool_or(enqueued_scn > %s) FROM streams_catalog.lanes()", before)
    stream.add_rules("apply", "table", "kv")
    stream.start("apply")
    stream.assert_in_sync()


def test_crash_while_making_the_slot_leaves_one_slot(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    stream.create_tables(KV)
    stream.create_queues()
    stream.add_rules("apply", "table", "kv")
    with fault(stream.source, "capture_after_slot_created", "kill"):
        # The crash may come before the answer.
        with suppress(psycopg.OperationalError):
            stream.add_rules("capture", "table", "kv")
    stream.create_propagation()
    stream.instantiate(["kv"])
    stream.start("capture", "apply")
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.assert_in_sync()
    wait_until(lambda: len(stream.source.slots()) == 1, "the orphaned slot to go")


@pytest.mark.core
def test_dropping_everything_ends_the_workers_and_the_slot(stream: Stream) -> None:
    stream.replicate(KV)
    stream.source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.sync()

    stream.stop("capture", "propagation", "apply")
    stream.source.run("SELECT propagation_adm.drop_propagation('the_propagation', true)",
                      "SELECT capture_adm.drop_capture('the_capture', true)",
                      "SELECT streams_adm.remove_queue('capture_queue')",
                      "SELECT streams_adm.drop_database_link('east.example.com')")
    stream.destination.execute("SELECT streams_adm.remove_queue('apply_queue', cascade => true)")

    wait_until(lambda: not stream.source.slots(), "the slot to go")
    for database in (stream.source, stream.destination):
        wait_until(lambda: not any(map(database.workers, ("capture", "propagation", "receiver", "apply"))),
                   "the workers to end")
        assert database.rows("TABLE dba_queues") == []
        assert database.rows("TABLE kv") == [(1, 1)]
