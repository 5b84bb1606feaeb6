"""What one test may use: fresh databases on a shared pair of servers, or servers of its own."""

from contextlib import ExitStack
from typing import Callable, Literal

from .cluster import Cluster
from .database import Database, Session
from .downstream import DownstreamStream
from .proxy import Proxy
from .remote import RemoteStream
from .server import Server, Settings
from .stream import Stream

Side = Literal["source", "destination", "stock"]


class Sandbox:
    """A test that restarts, crashes or reconfigures a server, or creates a role, takes servers of its own."""

    def __init__(self, cluster: Cluster, stock_cluster: Callable[[], Cluster], shared: dict[Side, Server]) -> None:
        # Whether streams get a downstream capture, and a stock server as their source.
        self.is_downstream = False
        # Whether they get an apply over a link, and a stock server as their destination.
        self.is_remote = False
        self._stock_cluster = stock_cluster
        self.servers: list[Server] = []
        self._cluster = cluster
        self._shared = shared
        self._shared_databases: list[Database] = []
        self._connections = ExitStack()

    def database(self, side: Side, name: str | None = None, *, encoding: str = "UTF8",
                 extension: bool = True) -> Database:
        """A fresh database on one of the shared servers."""
        if side not in self._shared:
            # Real pairs have different system identifiers. Servers of a test's own cover the case of clones.
            cluster = self._stock_cluster() if side == "stock" else self._cluster
            self._shared[side] = cluster.server(side, own_identifier=side == "destination")
        server = self._shared[side]
        if server not in self.servers:
            server.log.mark()
            self.servers.append(server)
        self._shared_databases.append(server.database(name, encoding=encoding, extension=extension))
        return self._shared_databases[-1]

    def server(self, name: str, settings: Settings | None = None) -> Server:
        self.servers.append(self._cluster.server(name, settings))
        return self.servers[-1]

    def stock_server(self, name: str = "stock", settings: Settings | None = None) -> Server:
        """A server of a test's own that has no pg_streams."""
        return self.keep(self._stock_cluster().server(name, settings))

    def standby(self, primary: Server, name: str = "standby") -> Server:
        cluster = self._cluster if primary.installation.has_extension else self._stock_cluster()
        self.servers.append(cluster.standby(primary, name))
        return self.servers[-1]

    def keep(self, server: Server) -> Server:
        """Check and destroy, with the test's own, a server that was made elsewhere."""
        self.servers.append(server)
        return server

    def own_stream(self, source: Settings | None = None, destination: Settings | None = None) -> Stream:
        """A stream, not yet set up, between two new servers with these settings."""
        servers = [self.stock_server("source", source) if self.is_downstream else self.server("source", source)]
        servers += [self.server("hub", destination)] if self.is_downstream else []
        servers += [self.stock_server("destination", destination) if self.is_remote
                    else self.server("destination", destination)]
        databases = [server.database() for server in servers]
        for database in databases:
            self._connections.callback(database.close)
        if self.is_downstream:
            return DownstreamStream(*databases)
        return RemoteStream(*databases) if self.is_remote else Stream(*databases)

    def session(self, database: Database) -> Session:
        return self._connections.enter_context(database.session())

    def proxy(self, stream: Stream) -> Proxy:
        """Put a proxy on the link of a stream that is not yet set up."""
        proxy = self._connections.enter_context(Proxy(stream.destination))
        stream.link_conninfo = proxy.conninfo
        return proxy

    def close(self, test_passed: bool) -> None:
        """Clean up, and fail if a process crashed or leaked. Only a clean pass hands the shared servers on."""
        reusable = False
        try:
            self._connections.close()
            # A stock server's come last, once nothing connects to them any more.
            for database in sorted(self._shared_databases, key=lambda each: not each.server.installation.has_extension):
                database.close()
                if test_passed:
                    database.drop()
            trouble = [f"{server.name}: {line}" for server in self.servers for line in server.log.trouble()]
            assert not trouble, "a server process crashed or leaked:\n" + "\n".join(trouble[:20])
            reusable = test_passed
        finally:
            if not reusable:
                self.servers += [server for server in self._shared.values() if server not in self.servers]
                self._shared.clear()
            for server in self.servers:
                if server not in self._shared.values():
                    server.destroy()
