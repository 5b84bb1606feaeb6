"""The whole pipeline under administrators who are not superusers, with SCRAM over TLS."""

import subprocess
from typing import Iterator

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from harness import Cluster, Database, Server, Session, assert_same_contents
from harness.samples import EVENTS, insert_events

PASSWORD = "only for this test"
# Administrators at both ends; at the destination, the last two are only the logins of links.
ROLES = ("strmadmin", "other_admin", "courier", "second_courier")


@pytest.fixture(scope="module")
def server(cluster: Cluster) -> Iterator[Server]:
    server = cluster.server("secure", {"max_worker_processes": 16})
    keys = server.data / "keys"
    keys.mkdir()
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes",
                    "-subj", "/CN=127.0.0.1", "-keyout", keys / "key", "-out", keys / "crt"],
                   check=True, capture_output=True)
    cluster.installation.hand_over(keys)
    (server.data / "pg_hba.conf").write_text("host all postgres 127.0.0.1/32 trust\n"
                                             "hostssl all all 127.0.0.1/32 scram-sha-256\n")
    server.reload({"ssl": "on", "ssl_key_file": "keys/key", "ssl_cert_file": "keys/crt"})
    for role in ROLES:
        server.admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD %s", PASSWORD)
    yield server
    trouble = server.log.trouble()
    server.destroy()
    assert not trouble


def login(database: Database, role: str) -> str:
    return make_conninfo(database.conninfo, user=role, password=PASSWORD, sslmode="require", channel_binding="require")


class Site:
    """A database with the events table, and a session of its administrator, who owns the table and the queue."""

    def __init__(self, server: Server, name: str) -> None:
        self.name = name
        self.root = server.database()
        self.root.execute(EVENTS + "ALTER TABLE events OWNER TO strmadmin")
        for role in ROLES[:2]:
            self.root.call("streams_auth.grant_admin_privilege", role)
        self.root.call("streams_adm.set_global_name", name)
        self.admin = Session(login(self.root, "strmadmin"))
        self.admin.call("streams_adm.set_up_queue")

    def send_to(self, destination: "Site", role: str) -> None:
        self.admin.call("streams_adm.create_database_link", "far", login(destination.root, role))
        self.admin.call("propagation_adm.create_propagation", "outgoing", "streams_queue",
                        '"STRMADMIN"."STREAMS_QUEUE"@FAR')
        self.admin.call("propagation_adm.set_parameter", "outgoing", "max_retry_interval", "0.2")
        self.admin.call("propagation_adm.set_parameter", "outgoing", "max_failures", "infinite")
        self.admin.call("streams_adm.add_table_rules", "events", "capture", "the_capture")
        self.admin.call("capture_adm.start_capture", "the_capture")

    def wait_for_refusal(self, stage: str = "propagation") -> str:
        return str(self.admin.wait_for(f"SELECT error_message FROM dba_{stage} WHERE sqlstate = '42501'"))

    def close(self) -> None:
        self.admin.close()
        self.root.drop()


class Pair:
    def __init__(self, server: Server) -> None:
        self.hq, self.east = Site(server, "hq"), Site(server, "east")
        self.east.admin.call("aqadm.grant_queue_privilege", "enqueue", "streams_queue", "courier")
        self.hq.send_to(self.east, "courier")
        self.east.admin.call("streams_adm.add_table_rules", "events", "apply", "the_apply", source_database="hq")
        self.east.admin.call("apply_adm.set_table_instantiation_scn", "events", "hq",
                             self.hq.admin.call("streams.get_system_change_number"))
        self.east.admin.call("apply_adm.start_apply", "the_apply")
        self.write_and_check(0)

    def write_and_check(self, row: int) -> None:
        self.hq.admin.execute(insert_events(row, row))
        self.hq.admin.call("streams_adm.wait_for_sync", timeout="60 s")
        assert_same_contents(self.hq.root, self.east.root, ["events"])


@pytest.fixture
def pair(server: Server) -> Iterator[Pair]:
    pair = Pair(server)
    yield pair
    pair.hq.close()
    pair.east.close()


@pytest.mark.core
def test_pipeline_runs_over_tls_and_a_revoke_stops_it(pair: Pair) -> None:
    hq, east = pair.hq, pair.east
    assert east.root.rows("SELECT usename, ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE pid = %s",
                          east.root.worker("receiver")) == [("courier", True)]
    assert hq.admin.column("SELECT username FROM dba_streams_administrator ORDER BY 1") == ["other_admin", "strmadmin"]
    for view in hq.root.column("SELECT viewname FROM pg_views WHERE schemaname = 'public'"):
        for site in (hq, east):
            site.admin.rows(f'TABLE "{view}"')

    # A second grant leaves the courier able to call the receiver, so the running one must notice for itself.
    east.admin.call("streams_adm.set_up_queue", queue_name="other", queue_user="courier")
    east.admin.call("aqadm.revoke_queue_privilege", "enqueue", "streams_queue", "courier")
    hq.admin.execute(insert_events(1, 1))
    assert "courier lacks ENQUEUE" in hq.wait_for_refusal()
    assert east.admin.column("SELECT id FROM events") == [0]

    east.admin.call("aqadm.grant_queue_privilege", "ENQUEUE", "streams_queue", "public")
    pair.write_and_check(2)


def test_only_the_owner_and_grantees_use_a_queue(pair: Pair) -> None:
    hq = pair.hq
    queue = "strmadmin.streams_queue"
    with Session(login(hq.root, "other_admin")) as other, Session(login(hq.root, "courier")) as nobody:
        other.call("streams_adm.set_up_queue", queue_name="mine")
        subscribe = f"SELECT propagation_adm.create_propagation('tap', '{queue}', 'mine')"
        for session, statement in [
                (other, subscribe),
                (other, f"SELECT capture_adm.create_capture('{queue}', 'second')"),
                (other, f"SELECT apply_adm.create_apply('{queue}', 'second')"),
                (other, f"SELECT aqadm.grant_queue_privilege('all', '{queue}', 'other_admin')"),
                (other, f"SELECT aqadm.stop_queue('{queue}')"),
                (other, f"SELECT aqadm.disable_propagation_schedule('{queue}', 'far')"),
                (other, "SELECT propagation_adm.stop_propagation('outgoing')"),
                (other, "SELECT propagation_adm.create_propagation('borrowed', 'mine', 'streams_queue@far')"),
                (other, "SELECT streams_adm.measure_link('far')"),
                (other, "SELECT streams_auth.grant_admin_privilege('courier')"),
                (hq.admin, """SELECT aqadm.alter_propagation_schedule(
                                  'streams_queue', 'far', 1, '(SELECT max(rolvaliduntil) FROM pg_authid)')"""),
                (nobody, "SELECT streams_adm.set_up_queue()"),
                (nobody, "TABLE dba_propagation")]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                session.execute(statement)
        assert "ENQUEUE or DEQUEUE or ALL" in hq.admin.refusal(
            "SELECT aqadm.grant_queue_privilege('read', 'streams_queue', 'other_admin')")

        hq.admin.call("aqadm.grant_queue_privilege", "dequeue", "streams_queue", "other_admin")
        other.execute(subscribe)
        hq.admin.execute(insert_events(1, 5))
        other.wait_for("SELECT cnum_msgs >= 5 FROM v$buffered_queues WHERE queue_name = 'MINE'")
        hq.admin.call("aqadm.revoke_queue_privilege", "dequeue", "streams_queue", "other_admin")
        assert "other_admin lacks DEQUEUE" in hq.wait_for_refusal()

        hq.root.call("streams_auth.revoke_admin_privilege", "other_admin")
        assert "permission denied" in other.refusal("SELECT propagation_adm.drop_propagation('tap')")


def test_revoke_stops_a_running_capture_and_apply(pair: Pair) -> None:
    for row, (site, stage) in enumerate([(pair.hq, "capture"), (pair.east, "apply")], start=1):
        site.root.execute("GRANT ALL ON events TO other_admin")
        if stage == "apply":
            site.admin.call("apply_adm.drop_apply", "the_apply")
            site.root.call("apply_adm.create_apply", "strmadmin.streams_queue", "the_apply", apply_user="other_admin",
                           source_database="hq")
            site.admin.call("apply_adm.start_apply", "the_apply")
        else:
            site.root.call("capture_adm.alter_capture", "the_capture", capture_user="other_admin")
        pair.write_and_check(row)
        site.admin.call("aqadm.revoke_queue_privilege", "all", "streams_queue", "other_admin")
        assert "other_admin lacks" in site.wait_for_refusal(stage)
        site.admin.call("aqadm.grant_queue_privilege", "all", "streams_queue", "other_admin")
        site.admin.call(f"{stage}_adm.start_{stage}", f"the_{stage}")
        pair.write_and_check(-row)


def test_stopped_queue_takes_in_and_gives_out_nothing(pair: Pair) -> None:
    hq, east = pair.hq, pair.east
    hq.admin.call("aqadm.stop_queue", "streams_queue", enqueue=False)
    east.admin.call("aqadm.stop_queue", "streams_queue", enqueue=False)
    hq.admin.execute(insert_events(1, 3))
    for site in (hq, east):
        site.admin.wait_for("SELECT message_lag = 3 FROM v$buffered_subscribers")
        assert east.admin.column("SELECT id FROM events") == [0]
        site.admin.call("aqadm.start_queue", "streams_queue")
    pair.write_and_check(4)


def test_source_name_belongs_to_the_role_that_first_sent_it(server: Server, pair: Pair) -> None:
    east = pair.east
    east.admin.call("aqadm.grant_queue_privilege", "enqueue", "streams_queue", "second_courier")
    namesake = Site(server, "hq")
    namesake.send_to(east, "second_courier")
    assert "the changes of HQ come from another role" in namesake.wait_for_refusal()
    namesake.close()
    assert east.admin.column("SELECT sender_user FROM v$buffered_publishers") == ["courier"]

    east.admin.call("aqadm.set_source_sender", "streams_queue", "hq", "second_courier")
    pair.hq.admin.execute(insert_events(1, 1))
    assert "another role than courier" in pair.hq.wait_for_refusal()
    pair.hq.admin.execute("""ALTER USER MAPPING FOR strmadmin SERVER "FAR" OPTIONS (SET user 'second_courier')""")
    pair.write_and_check(2)


def test_only_its_sender_announces_that_a_source_was_upgraded(pair: Pair) -> None:
    east = pair.east
    east.admin.call("aqadm.grant_queue_privilege", "enqueue", "streams_queue", "second_courier")
    request = east.root.value("""
        SELECT (to_jsonb(lane) || jsonb_build_object(
            'queue', identity, 'system_id', 1, 'former_system_ids', ARRAY[system_id]))::text
        FROM streams_catalog.lane JOIN streams_catalog.queue USING (queue_id)""")
    with Session(login(east.root, "second_courier")) as other:
        assert "another role" in other.refusal("SELECT streams_catalog.receiver_open(%s)", request)


def test_settings_do_not_widen_what_an_administrator_is_granted(server: Server) -> None:
    routines = "SELECT oid FROM pg_proc WHERE has_function_privilege(%s, oid, 'EXECUTE') ORDER BY 1"
    with server.database() as root:
        root.call("streams_auth.grant_admin_privilege", "strmadmin")
        root.execute("SET quote_all_identifiers = on")
        root.call("streams_auth.grant_admin_privilege", "other_admin")
        assert root.column(routines, "other_admin") == root.column(routines, "strmadmin")
