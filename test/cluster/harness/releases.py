"""Servers that begin with an earlier release of pg_streams, and are brought to the present one."""

import subprocess
from contextlib import contextmanager
from typing import Iterator

from .cluster import Cluster
from .database import Database
from .installation import clean_environment
from .sandbox import Sandbox


@contextmanager
def released_database(sandbox: Sandbox, name: str, release: str = "1.0") -> Iterator[Database]:
    """A database on a server with an installation of its own, so that each end can be upgraded by itself."""
    with Cluster(release=release) as cluster:
        server = sandbox.keep(cluster.server(name))
        try:
            database = server.database(name)
            with database:
                yield database
        finally:
            # The log goes with the cluster's folder.
            sandbox.servers.remove(server)
            print(f"log of {name}:\n{server.log.tail()}")
        assert not server.log.trouble()


def load_present_library(database: Database) -> None:
    database.server.installation.install()
    database.server.restart()


def upgrade(database: Database) -> None:
    load_present_library(database)
    database.execute("ALTER EXTENSION pg_streams UPDATE")


def dump(database: Database, *options: str) -> bytes:
    return subprocess.check_output([database.server.installation.bindir / "pg_dump", database.conninfo, *options],
                                   env=clean_environment())


def restore(script: bytes, database: Database) -> None:
    subprocess.run([database.server.installation.bindir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", database.conninfo],
                   input=script, check=True, stdout=subprocess.DEVNULL, env=clean_environment())
