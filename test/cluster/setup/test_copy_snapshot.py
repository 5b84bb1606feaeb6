"""The snapshot that a copy gets from its slot while the source's transactions overlap."""

import pytest

from harness import Database, Sandbox, Session
from harness.downstream import Inward
from harness.faults import fault, release
from harness.one_call import OneCall
from harness.samples import KV

pytestmark = pytest.mark.both_captures


def begin_insert(session: Session, key: int) -> None:
    session.run("BEGIN", f"INSERT INTO kv VALUES ({key}, {key})")


def wait_until_the_slot_waits_for(session: Session, source: Database) -> None:
    source.wait_for("""SELECT bool_or(%s = ANY (pg_blocking_pids(pid))) FROM pg_locks
                       WHERE locktype = 'transactionid' AND NOT granted""", session.value("SELECT pg_backend_pid()"))


@pytest.mark.parametrize("ending", ["ROLLBACK", "COMMIT"])
def test_each_overlapping_transaction_arrives_once(sandbox: Sandbox, source: Database, destination: Database,
                                                   ending: str) -> None:
    """After the rollback, the slot's snapshot has an xmin that is past its xmax."""
    source.execute(KV)
    call = (Inward if sandbox.is_downstream else OneCall)(source, destination)
    call.maintain("tables", "kv")
    call.sync()
    with fault(call.hub, "copy_before_snapshot", "wait"):
        call.hub.call("streams_adm.resync_table", "kv", call.LINK)

    with source.session() as first, source.session() as second, source.session() as third:
        begin_insert(first, 1)
        release(call.hub, "copy_before_snapshot")
        wait_until_the_slot_waits_for(first, source)
        begin_insert(second, 2)
        first.execute("COMMIT")
        wait_until_the_slot_waits_for(second, source)
        begin_insert(third, 3)
        second.execute(ending)
        call.wait_for_status("kv", "DONE")
        third.execute("COMMIT")
    call.assert_in_sync()
