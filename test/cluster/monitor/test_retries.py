"""The status says when a stream tries again, and wait_for_sync does not wait for that."""

from harness import Sandbox
from harness.samples import KV


def test_wait_for_sync_ends_the_back_off(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream()
    source = stream.source
    stream.replicate(KV)
    assert source.rows("SELECT db_link, next_retry_time FROM dba_streams_status") == [("EAST.EXAMPLE.COM", None)]
    stream.destination.server.stop()
    source.execute("INSERT INTO kv VALUES (1, 1)")
    source.wait_for("SELECT next_retry_time > error_date FROM dba_streams_status")

    # As after a long outage. Starting a stopped process again has the manager read the time.
    stream.stop("capture")
    source.execute(
        "UPDATE streams_catalog.process SET retry_time = now() + '1 hour' WHERE streams_type = 'PROPAGATION'")
    stream.start("capture")
    before = source.record(
        "SELECT failures, error_date FROM streams_catalog.process WHERE streams_type = 'PROPAGATION'")
    assert "timed out" in source.refusal("SELECT streams_adm.wait_for_sync(timeout => '0.1 s')")
    assert source.wait_for("SELECT failures FROM streams_catalog.process WHERE error_date > %s",
                           before["error_date"]) == before["failures"]

    stream.destination.server.start()
    stream.assert_in_sync()
