"""A primary with a standby that can take its streams over."""

import shutil

from .database import Database, Session
from .sandbox import Sandbox
from .server import Server
from .waiting import wait_until

SLOT_POSITIONS = "SELECT slot_name, confirmed_flush_lsn::text FROM pg_replication_slots WHERE plugin = 'pg_streams'"


def nudge(primary: Session) -> None:
    """Let the slots move now, and not only with the server's next record of running transactions."""
    primary.run("SELECT pg_current_xact_id()", "CHECKPOINT",
                "SELECT streams_catalog.request_mark(streams_catalog.flush_wal())")


def is_ready(primary: Session, standby: str) -> bool:
    return bool(primary.value("SELECT bool_and(is_ready) FROM dba_streams_failover WHERE standby = %s", standby))


class Replicated:
    """Two servers, whose slots are named a and b. `primary` and `standby` follow them as they change places."""

    def __init__(self, sandbox: Sandbox, primary: Database | None = None) -> None:
        self._sandbox = sandbox
        self.primary = primary or sandbox.server("source", {"wal_log_hints": "on", "wal_keep_size": "256MB"}).database()
        self.standby_slot = "b"
        self.standby = self._new_standby()
        # The standby has no WAL from before its base backup.
        self.oldest_wal = self.primary.value("SELECT redo_lsn::text FROM pg_control_checkpoint()")

    @property
    def conninfo(self) -> str:
        """Leads to whichever server is the primary."""
        ports = ",".join(str(database.server.port) for database in (self.primary, self.standby))
        return f"{self.primary.conninfo} host=127.0.0.1,127.0.0.1 port={ports} target_session_attrs=read-write"

    def enable(self) -> None:
        self.primary.call("streams_adm.enable_failover", "a, b")

    def wait_until_ready(self) -> None:
        def ready() -> bool:
            nudge(self.primary)
            self.copy_slots()
            return is_ready(self.primary, self.standby_slot)

        wait_until(ready, "the standby to be ready")

    def copy_slots(self, advance: bool = True) -> None:
        """Before PostgreSQL 17, do once what Patroni does all the time."""
        primary, standby = self.primary.server, self.standby.server
        if primary.installation.major >= 17:
            # The server's own worker pauses for up to half a minute, unless it is woken.
            standby.admin.execute("SELECT pg_reload_conf()")
            return
        positions = {name: position for name, position in self.primary.rows(
            f"""{SLOT_POSITIONS} AND restart_lsn >= %s
                AND slot_name IN (SELECT slot_name FROM dba_capture WHERE capture_name !~ '^CLONED')""",
            self.oldest_wal)}
        if missing := positions.keys() - {name for name, _ in self.standby.rows(SLOT_POSITIONS)}:
            standby.stop()
            for name in missing:
                shutil.copytree(primary.data / "pg_replslot" / name, standby.data / "pg_replslot" / name)
            standby.installation.hand_over(standby.data / "pg_replslot")
            standby.start()
        for name, position in positions.items() if advance else ():
            self.standby.wait_for("SELECT pg_last_wal_replay_lsn() >= %s", position)
            self.standby.execute("""SELECT pg_replication_slot_advance(slot_name, %s) FROM pg_replication_slots
                                    WHERE slot_name = %s AND confirmed_flush_lsn < %s""", position, name, position)

    def fail_over(self, cleanly: bool = False) -> Database:
        """Stop the primary and promote the standby. The old primary stays down, and is returned."""
        self.primary.server.stop("fast" if cleanly else "immediate")
        self.standby.server.promote()
        self.primary, self.standby = self.standby, self.primary
        self.standby_slot = "a" if self.standby_slot == "b" else "b"
        return self.standby

    def fail_over_in_place(self) -> None:
        """Then give the old primary's Server the new one's files, so that every address still leads to the primary."""
        old = self.fail_over().server
        new = self.primary.server
        self.primary.wait_for("SELECT NOT streams_catalog.is_promoted()")
        self.primary.close()
        new.stop("immediate")
        old.data, new.data = new.data, old.data
        new.destroy()
        old.start()

    def rejoin(self, rewind: bool = True) -> None:
        """Make the old primary the standby."""
        server = self.standby.server
        self._create_slot()
        if rewind:
            self.primary.execute("CHECKPOINT")
            server.installation.run("pg_rewind", "--no-sync", "--target-pgdata", server.data,
                                    "--source-server", self.primary.conninfo)
        self._follow(server)

    def _new_standby(self) -> Database:
        self._create_slot()
        server = self._sandbox.standby(self.primary.server, f"{self.primary.server.name}_standby")
        server.stop()
        self._follow(server)
        return Database(server, self.primary.name)

    def _create_slot(self) -> None:
        self.primary.execute("""SELECT pg_create_physical_replication_slot(%s, true)
                                WHERE %s NOT IN (SELECT slot_name FROM pg_replication_slots)""",
                             self.standby_slot, self.standby_slot)

    def _follow(self, server: Server) -> None:
        (server.data / "standby.signal").touch()
        server.settings |= {"primary_conninfo": self.primary.server.admin.conninfo, "hot_standby_feedback": "on",
                            "primary_slot_name": self.standby_slot, "wal_retrieve_retry_interval": "100ms",
                            "wal_receiver_status_interval": "1s", "wal_keep_size": "256MB"}
        if server.installation.major >= 17:
            server.settings["sync_replication_slots"] = "on"
        server.start()
        self.primary.wait_for("SELECT active FROM pg_replication_slots WHERE slot_name = %s", self.standby_slot)
