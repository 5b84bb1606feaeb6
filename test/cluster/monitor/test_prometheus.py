"""The files in monitoring/, with Debian's exporter and promtool, as a role that has only pg_monitor."""

import json
import re
import socket
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

import pytest

from harness import Database, Sandbox, wait_until
from harness.database import LOOPBACK
from harness.installation import REPOSITORY
from harness.samples import KV

FILES = REPOSITORY / "monitoring"
RULES = (FILES / "alerts.yml").read_text()


def program(package: str, name: str) -> str:
    return subprocess.check_output([REPOSITORY / "scripts" / "find-program", package, name], text=True).strip()


@contextmanager
def exporter(database: Database) -> Iterator[str]:
    with socket.create_server((LOOPBACK, 0)) as free:
        address = f"{LOOPBACK}:{free.getsockname()[1]}"
    command = [program("prometheus-postgres-exporter", "prometheus-postgres-exporter"), "--disable-default-metrics",
               f"--web.listen-address={address}", f"--extend.query-path={FILES / 'queries.yaml'}"]
    login = f"postgresql://watcher@{LOOPBACK}:{database.server.port}/{database.name}?sslmode=disable"
    with subprocess.Popen(command, env={"DATA_SOURCE_NAME": login}) as process:
        try:
            yield f"http://{address}/metrics"
        finally:
            process.terminate()


def scrape(database: Database) -> dict[str, str]:
    def page() -> str | None:
        try:
            return str(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode())
        except OSError:
            return None

    with exporter(database) as url:
        text = wait_until(page, "the exporter")
    assert "pg_exporter_last_scrape_error 0" in text
    return dict(re.findall(r"^(pg_streams_\w+\{.*\}) (\S+)$", text, re.M))


def assert_alerts(series: dict[str, str], firing: set[str], folder: Path) -> None:
    """Have promtool evaluate the rules over ten minutes of these values."""
    test = folder / "test.yml"
    test.write_text(json.dumps({"rule_files": [str(FILES / "alerts.yml")], "tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value} " * 11} for name, value in series.items()],
        "promql_expr_test": [{
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "10m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]}]}]}))
    subprocess.run([program("prometheus", "promtool"), "test", "rules", test], check=True)


@pytest.mark.slow
def test_the_alerts_fire_on_the_exporters_metrics(sandbox: Sandbox, tmp_path: Path) -> None:
    stream = sandbox.own_stream()
    source, destination = stream.source, stream.destination
    for database in (source, destination):
        database.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    stream.replicate(KV)
    source.call("streams_adm.add_heartbeat", "the_capture")
    destination.wait_for("SELECT count(*) > 0 FROM dba_streams_heartbeat")
    healthy = scrape(source) | scrape(destination)
    assert set(re.findall(r"pg_streams_\w+", RULES)) <= {name.partition("{")[0] for name in healthy}
    assert_alerts(healthy, set(), tmp_path)

    worse = {name: "20000000000" if re.match(r"\w+_(lag_seconds|held_bytes|spilled_bytes)", name) else value
             for name, value in healthy.items()}
    assert_alerts(worse, {"StreamBehind", "StreamBeatsOverdue", "StreamHoldsWal", "StreamQueueFillsDisk"}, tmp_path)

    destination.execute("INSERT INTO kv VALUES (1, 0)")
    source.execute("INSERT INTO kv VALUES (1, 1)")
    stream.wait_for_abort("apply")
    assert_alerts(scrape(destination), {"StreamNeedsAPerson", "StreamHealthCheckFails"}, tmp_path)

    destination.server.stop()
    stream.wait_for_error("propagation")
    assert_alerts(scrape(source), {"StreamOutOfReach"}, tmp_path)
    assert RULES.count("- alert:") == (REPOSITORY / "docs/guides/monitoring.md").read_text().partition(
        "## Alerts")[2].partition("\n## ")[0].count("```sql")
