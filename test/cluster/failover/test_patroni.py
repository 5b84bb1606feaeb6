"""A source under Debian's Patroni, configured with the lines that pg_streams prints."""

import pytest

from harness import Cluster, Database, Pgbench, wait_until
from harness.advice import advice
from harness.failover import is_ready, nudge
from harness.one_call import OneCall
from harness.patroni import Patroni


def wait_until_ready(patroni: Patroni) -> None:
    def ready() -> bool:
        nudge(patroni.primary)
        return is_ready(patroni.primary, patroni.standby.server.name)

    wait_until(ready, "the standby to be ready")


@pytest.mark.slow
def test_a_switchover_and_a_killed_primary(cluster: Cluster, destination: Database) -> None:
    with Patroni(cluster) as patroni:
        pair = OneCall(patroni.primary, destination)
        Pgbench(pair.source).initialize()
        pair.maintain("global")
        pair.sync()
        pair.source.call("streams_adm.enable_failover", "a, b")
        assert advice(pair.source, "is run by Patroni")
        reason = pair.source.wait_for(
            "SELECT reason FROM dba_streams_failover WHERE standby = 'b' AND reason ~ 'lines'")
        patroni.configure(reason.partition("\n")[2])
        wait_until(lambda: not advice(pair.source, "is run by Patroni"), "Patroni to take the lines")

        for change in (patroni.switch_over, patroni.kill_primary_and_rejoin):
            with Pgbench(patroni.primary).running():
                wait_until_ready(patroni)
                change()
            pair.source = patroni.primary
            Pgbench(pair.source).run(50)
            pair.source.wait_for("SELECT NOT streams_catalog.is_promoted()")
            pair.assert_in_sync()
