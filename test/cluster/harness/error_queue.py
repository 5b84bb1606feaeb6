"""What the tests of the error queue share."""

from .samples import KV
from .stream import Stream
from .waiting import TIMEOUT_SECONDS, wait_until

MODEST_KV = f"{KV} ALTER TABLE kv ADD CONSTRAINT modest CHECK (v < 100);"


def go_on_after_errors(stream: Stream) -> None:
    stream.applier.call("apply_adm.set_parameter", "the_apply", "disable_on_error", "N")


def queued(stream: Stream, timeout: float = TIMEOUT_SECONDS) -> list[str]:
    """Wait until all that the source has committed is applied or queued, and return the queued transactions' ids."""
    scn = stream.scn()
    # wait_for_sync would ask for this mark, but it raises at the first error.
    stream.source.call("streams_catalog.request_mark", scn)
    passed = "SELECT applied_message_number >= %s FROM dba_apply_progress"
    wait_until(lambda: bool(stream.applier.value(passed, scn)), f"the apply to pass {scn}", timeout)
    return stream.applier.column("SELECT local_transaction_id FROM dba_apply_error ORDER BY source_commit_scn")
