"""Two databases that both take writes, for the pgbench workload."""

from typing import Sequence

from harness import Database, wait_until
from harness.installation import Installation
from harness.server import Settings

from .replicators import Pglogical, PgStreams


def write_rival_rows(database: Database) -> None:
    """Of a transaction's four changes, that of the account then conflicts in two of five cases. No value changes."""
    database.execute("UPDATE pgbench_accounts SET abalance = abalance WHERE aid % 5 < 2")
    database.execute("VACUUM pgbench_accounts")


class GroupMember(PgStreams):
    name = "group member"

    def set_up(self, tables: Sequence[str]) -> None:
        self._destination.execute(f"DROP TABLE {', '.join(tables)}")
        for here, there in [(self._source, self._destination), (self._destination, self._source)]:
            here.call("streams_adm.create_database_link", "other", there.conninfo)
        self._source.call("streams_adm.create_group", "bench", "public")
        for table, column in [("accounts", "abalance"), ("tellers", "tbalance"), ("branches", "bbalance")]:
            self._source.call("apply_adm.add_auto_cdr_delta_res", f"pgbench_{table}", column)
        self._source.call("streams_adm.add_group_member", "bench", "other")
        self._source.call("streams_adm.wait_for_sync")
        self._destination.execute("VACUUM ANALYZE")

    def stop(self) -> None:
        for member in (self._source, self._destination):
            member.call("capture_adm.stop_capture", "bench$cap")
            wait_until(lambda: not member.workers("capture"), "the capture to stop")

    def start(self) -> None:
        self._source.call("capture_adm.start_capture", "bench$cap")

    def settle(self) -> None:
        self._destination.call("capture_adm.start_capture", "bench$cap")
        self._destination.call("streams_adm.wait_for_sync")


class GroupWithRivals(GroupMember):
    name = "group, with conflicts"

    def stop(self) -> None:
        super().stop()
        write_rival_rows(self._destination)


class PglogicalWithRivals(Pglogical):
    name = "pglogical, with conflicts"

    @classmethod
    def settings(cls, installation: Installation) -> Settings:
        return {**super().settings(installation), "track_commit_timestamp": "on",
                "pglogical.conflict_resolution": "last_update_wins"}

    def stop(self) -> None:
        super().stop()
        write_rival_rows(self._destination)

    def version(self) -> str:
        return f"{self._extension_version('pglogical')} with `last_update_wins` where there are conflicts"
