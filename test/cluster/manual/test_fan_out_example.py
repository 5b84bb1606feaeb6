"""docs/guides/fan-out.md, run as it is printed, with only its address filled in."""

import re
from datetime import time, timedelta
from pathlib import Path

from psycopg.conninfo import make_conninfo

from harness import Sandbox, assert_same_contents

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "fan-out.md"


def test_destination_is_added_scheduled_and_watched(sandbox: Sandbox) -> None:
    at_west, at_hq, at_night, watching = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)
    server = sandbox.server("sales")
    with server.database() as hq, server.database() as west:
        for database in (hq, west):
            database.execute("CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY)")
        west.execute("CREATE ROLE strmadmin")
        hq.call("streams_adm.set_global_name", "hq")
        hq.call("streams_adm.set_up_queue")
        hq.call("streams_adm.add_table_rules", "sales.orders", "capture", "from_sales", "streams_queue")
        hq.call("capture_adm.start_capture", "from_sales")

        west.execute(at_west)
        at_hq, count = re.subn("host=.* user=courier", make_conninfo(west.conninfo, user="courier"), at_hq)
        assert count == 1, "the page no longer has one address"
        hq.execute(at_hq.replace(" sslmode=require", ""))
        scn = hq.call("streams.get_system_change_number")
        west.call("apply_adm.set_table_instantiation_scn", "sales.orders", "hq", scn)
        west.call("apply_adm.start_apply", "from_hq")
        hq.execute("INSERT INTO sales.orders VALUES (1), (2)")
        hq.call("streams_adm.wait_for_sync", timeout="60 s")
        assert_same_contents(hq, west, ["sales.orders"])

        hq.execute(at_night)
        start, duration, following = hq.rows(
            "SELECT window_start, duration, streams_catalog.evaluate_next_time(job) FROM streams_catalog.job")[0]
        assert (start.time(), timedelta(seconds=float(duration)), following.time()) == (
            time(1), timedelta(hours=4), time(1))

        subscribers, propagations, splits = (hq.rows(query) for query in watching.splitlines())
        assert (len(subscribers), propagations, splits) == (1, [("TO_WEST", "ENABLED", 0, None)], [])
