"""Two servers under Debian's Patroni, whose Raft has one controller on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psycopg

from .cluster import Cluster
from .database import LOOPBACK, SUPERUSER, Database
from .server import Server
from .waiting import TIMEOUT_SECONDS, wait_until


class Patroni:
    """`primary` and `standby` are the database `shop` at the two members, which are named a and b."""

    def __init__(self, cluster: Cluster) -> None:
        self._installation = cluster.installation
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        with ExitStack() as cleanup:
            self._cleanup = cleanup
            first = cluster.server("a")
            cleanup.callback(first.destroy)
            first.database("shop")
            first.admin.close()
            first.stop()
            second = Server(self._installation, "b", first.data.with_name(f"{first.data.name}-b"), first.settings)
            cleanup.callback(second.destroy)
            self._folder = first.data.with_suffix(".patroni")
            self._folder.mkdir()
            self._installation.hand_over(self._folder)
            cleanup.callback(shutil.rmtree, self._folder)
            self._raft = self._free_address()
            self._launch("raft", "patroni_raft_controller",
                         {"raft": {"data_dir": str(self._folder), "self_addr": self._raft, "partner_addrs": []}})
            self.primary, self.standby = Database(first, "shop"), Database(second, "shop")
            self._start(first)
            self._wait_for_role(self.primary, is_standby=False)
            self._start(second)
            self._wait_for_role(self.standby, is_standby=True)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "Patroni":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for log in self._folder.glob("*.log") if failure else ():
            print(f"---- {log.name}", *log.read_text().splitlines()[-40:], sep="\n")
        self._cleanup.close()

    def _start(self, server: Server) -> None:
        login = {"username": SUPERUSER}
        api = self._free_address()
        self._cleanup.callback(self._kill_postmaster, server)
        self._launch(server.name, "patroni", {
            "scope": "shop", "name": server.name, "restapi": {"listen": api, "connect_address": api},
            "raft": {"partner_addrs": [self._raft]}, "watchdog": {"mode": "off"},
            "bootstrap": {"dcs": {"ttl": 8, "loop_wait": 1, "retry_timeout": 3, "postgresql": {
                "use_pg_rewind": True, "parameters": {"wal_level": "logical", "max_prepared_transactions": 4}}}},
            "postgresql": {"listen": f"{LOOPBACK}:{server.port}", "connect_address": f"{LOOPBACK}:{server.port}",
                           "data_dir": str(server.data), "bin_dir": str(self._installation.bindir),
                           "pgpass": str(self._folder / f"{server.name}.pgpass"), "basebackup": {"checkpoint": "fast"},
                           "authentication": {"superuser": login, "replication": login}}})

    def configure(self, lines: str) -> None:
        """Add YAML to the cluster's configuration."""
        (self._folder / "change.yaml").write_text(lines)
        self._control("edit-config", "--force", "--apply", str(self._folder / "change.yaml"))

    def switch_over(self) -> None:
        self._control("switchover", "--force", "--leader", self.primary.server.name,
                      "--candidate", self.standby.server.name)
        self._change_places()
        self._wait_for_role(self.standby, is_standby=True)

    def kill_primary_and_rejoin(self) -> None:
        """As if its machine had lost power until the standby was promoted."""
        self._kill(self.primary.server.name)
        self._kill_postmaster(self.primary.server)
        self._change_places()
        self._start(self.standby.server)
        self._wait_for_role(self.standby, is_standby=True)

    def _change_places(self) -> None:
        self.primary, self.standby = self.standby, self.primary
        self._wait_for_role(self.primary, is_standby=False)

    def _control(self, *arguments: str) -> None:
        subprocess.run(["patronictl", "--config-file", self._folder / f"{self.primary.server.name}.yaml", *arguments],
                       check=True, timeout=TIMEOUT_SECONDS, **self._options())

    def _options(self) -> dict[str, Any]:
        options = self._installation.process_options()
        options["env"] |= {"LC_ALL": "C.UTF-8", "PATH": "/usr/bin:/bin"}
        return options

    def _launch(self, name: str, program: str, configuration: dict[str, Any]) -> None:
        path = self._folder / f"{name}.yaml"
        path.write_text(json.dumps(configuration))
        with path.with_suffix(".log").open("ab") as log:
            self._processes[name] = subprocess.Popen(["setpriv", "--pdeathsig", "TERM", program, path], stdout=log,
                                                     stderr=log, **self._options())
        self._cleanup.callback(self._kill, name)

    def _kill(self, name: str) -> None:
        self._processes[name].kill()
        self._processes[name].wait()

    def _free_address(self) -> str:
        """Bound and never listening, the socket keeps the port for a program that reuses addresses."""
        reservation = self._cleanup.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, 0))
        return f"{LOOPBACK}:{reservation.getsockname()[1]}"

    @staticmethod
    def _kill_postmaster(server: Server) -> None:
        lock_file: Path = server.data / "postmaster.pid"
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(lock_file.read_text().split()[0]), signal.SIGQUIT)
            wait_until(lambda: not lock_file.exists(), f"{server.name} to stop")

    @staticmethod
    def _wait_for_role(database: Database, is_standby: bool) -> None:
        def has_role() -> bool:
            database.close()
            with suppress(psycopg.OperationalError):
                return bool(database.value("SELECT pg_is_in_recovery()") == is_standby)
            return False

        wait_until(has_role, f"{database.server.name} to take its role")
