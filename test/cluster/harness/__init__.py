"""Throw-away PostgreSQL servers on loopback, and the tools to drive pg_streams on them.

    with Cluster() as cluster:
        stream = Stream(cluster.server("source").database(), cluster.server("destination").database())
        stream.replicate("CREATE TABLE t (id int PRIMARY KEY)")
        stream.source.execute("INSERT INTO t VALUES (1)")
        stream.assert_in_sync()
"""

from .cluster import Cluster
from .contents import assert_same_contents, same_contents
from .database import Database, Session
from .memory import MemoryWatch
from .pgbench import Pgbench
from .proxy import Proxy
from .sandbox import Sandbox
from .server import Server
from .stream import Stream
from .waiting import wait_until

__all__ = [
    "Cluster", "Database", "MemoryWatch", "Pgbench", "Proxy", "Sandbox", "Server", "Session", "Stream",
    "assert_same_contents", "same_contents", "wait_until",
]
