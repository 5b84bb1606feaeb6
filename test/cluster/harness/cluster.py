"""A temporary folder and the servers that live in it."""

import itertools
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .database import SUPERUSER, Database
from .installation import MAJOR, Installation
from .server import Server, Settings

# Killing processes loses nothing that was written, so crash tests do not need fsync either.
_SETTINGS: Settings = {"wal_level": "logical", "fsync": "off", "max_prepared_transactions": 4}


class Cluster:
    """Makes servers, and on `close` leaves no process or file of theirs behind."""

    def __init__(self, pg_config: Path | None = None, major: int = MAJOR, release: str | None = None) -> None:
        """With `pg_config`, the servers are plain ones of that installation, without pg_streams.

        With `release`, they have that earlier release of it.
        """
        self._numbers = itertools.count(1)
        # Of each new server.
        self.settings = dict(_SETTINGS)
        with ExitStack() as cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="pg_streams-"))
            cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
            self.installation = Installation(self.folder, pg_config, major, release)
            self._template = self.folder / "template"
            self._create_data(self._template)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def server(self, name: str, settings: Settings | None = None, *, own_identifier: bool = False) -> Server:
        """Start a new server. Servers are copies of one initdb and share its system identifier, unless asked."""
        data = self._new_folder(name)
        if own_identifier:
            self._create_data(data)
        else:
            shutil.copytree(self._template, data)
            self.installation.hand_over(data)
        return self._start(name, data, {**self.settings, **self.installation.extension_settings(), **(settings or {})})

    def standby(self, primary: Server, name: str) -> Server:
        """Start a physical standby, which `synchronous_standby_names` knows by `name`."""
        data = self._new_folder(name)
        self.installation.run("pg_basebackup", "--pgdata", data, "--checkpoint=fast", "--no-sync", "--no-manifest",
                              "--dbname", primary.admin.conninfo)
        (data / "standby.signal").touch()
        following = {"primary_conninfo": primary.admin.conninfo, "synchronous_standby_names": ""}
        return self._start(name, data, primary.settings | following)

    def cold_copy(self, original: Server, name: str, settings: Settings | None = None) -> Server:
        """Start a copy of a stopped server's files, its slots included."""
        data = self._new_folder(name)
        shutil.copytree(original.data, data)
        self.installation.hand_over(data)
        return self._start(name, data, {**original.settings, **(settings or {})})

    def upgrade(self, old: Server) -> Server:
        """Stop a server of another version, and start what pg_upgrade makes of it here."""
        with Database(old, "template1") as template:
            template.execute("DROP EXTENSION pg_streams")
        old.stop()
        data = self._new_folder(old.name)
        self._initdb(data)
        new = Server(self.installation, old.name, data, {**self.settings, **self.installation.extension_settings()})
        self._cleanup.callback(new.destroy)
        new.write_settings()
        try:
            self.installation.run("pg_upgrade", "--old-bindir", old.installation.bindir, "--old-datadir", old.data,
                                  "--new-datadir", data, "--username", SUPERUSER, "--no-sync",
                                  "--old-port", str(old.port), "--new-port", str(new.port), "--socketdir", self.folder)
        finally:
            # It keeps its logs only if it fails.
            for log in data.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
                print(log.read_text().partition("error:")[2][:2000])
        new.start()
        return new

    def _new_folder(self, name: str) -> Path:
        return self.folder / f"{name}-{next(self._numbers)}"

    def _create_data(self, data: Path) -> None:
        self._initdb(data)
        if self.installation.has_extension:
            # Single-user mode would hand out the OIDs of built-in objects, which pg_dump leaves out.
            self.installation.run("pg_resetwal", "--next-oid=16384", data)
            self.installation.run("postgres", "--single", "-D", data, "-F", "--exit_on_error=on",
                                  "--shared_preload_libraries=pg_streams", "template1",
                                  script="CREATE EXTENSION pg_streams\n")

    def _initdb(self, data: Path) -> None:
        # pg_upgrade needs all versions to agree, and the default changed in 18.
        without_checksums = ["--no-data-checksums"] if self.installation.major >= 18 else []
        self.installation.run("initdb", "--pgdata", data, "--username", SUPERUSER, "--auth=trust", "--no-sync",
                              "--encoding=UTF8", "--locale=C", *without_checksums)

    def _start(self, name: str, data: Path, settings: Settings) -> Server:
        server = Server(self.installation, name, data, settings)
        self._cleanup.callback(server.destroy)
        server.start()
        return server
