"""A TCP proxy on loopback that puts network faults between a client and one of our servers."""

import queue
import socket
import threading
import time
from contextlib import suppress

from psycopg.conninfo import make_conninfo

from .database import LOOPBACK, Database

_CHUNK_BYTES = 256 * 1024
_CHUNKS_IN_FLIGHT = 256

# When a chunk is due, and its bytes. No bytes mean the end of the stream.
_Chunks = queue.Queue[tuple[float, bytes]]


class Proxy:
    """Connect with `conninfo`. Set `delay_seconds` to add latency in each direction without limiting throughput."""

    def __init__(self, target: Database, delay_seconds: float = 0) -> None:
        self.delay_seconds = delay_seconds
        self.connections = 0
        self.bytes_sent = 0
        self.bytes_returned = 0
        self.corruptions = 0
        self._refusing = False
        self._target_port = target.server.port
        self._corrupt_from_bytes: int | None = None
        self._is_stalled = False
        self._stalled_sockets: list[socket.socket] = []
        self._resumed = threading.Condition()
        self._lock = threading.Lock()
        self._sockets: list[socket.socket] = []
        self._listener = socket.create_server((LOOPBACK, 0))
        self.conninfo = make_conninfo(target.conninfo, port=self._listener.getsockname()[1])
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self) -> "Proxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _shut(self._listener)
        self._acceptor.join()
        self._listener.close()
        self.cut()
        self.resume()

    def cut(self) -> None:
        """Close the open connections and lose what is in flight."""
        with self._lock:
            for end in self._sockets:
                _shut(end)
            self._sockets.clear()

    def refuse(self) -> None:
        """Cut, and close new connections at once until `resume`."""
        self._refusing = True
        self.cut()

    def stall(self) -> None:
        """Forward nothing until `resume`, but keep the connections open."""
        self._is_stalled = True

    def stall_open_connections(self) -> None:
        """The same, but new connections work."""
        with self._lock:
            self._stalled_sockets = list(self._sockets)

    def resume(self) -> None:
        with self._resumed:
            self._refusing = self._is_stalled = False
            self._stalled_sockets = []
            self._resumed.notify_all()

    def redirect(self, target: Database) -> None:
        """Lead to another server from now on, as an address does after a failover."""
        self._target_port = target.server.port
        self.cut()

    def corrupt(self, min_message_bytes: int = 4096) -> None:
        """Flip a bit in the middle of the next large message from a client, leaving the protocol's framing whole."""
        self._corrupt_from_bytes = min_message_bytes

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection((LOOPBACK, self._target_port)) as server:
            with self._lock:
                self.connections += 1
                if self._refusing:
                    return
                self._sockets += [client, server]
            answers = threading.Thread(target=self._forward, args=(server, client, None), daemon=True)
            answers.start()
            self._forward(client, server, _Framing())
            answers.join()

    def _forward(self, origin: socket.socket, to: socket.socket, framing: "_Framing | None") -> None:
        chunks: _Chunks = queue.Queue(_CHUNKS_IN_FLIGHT)
        writer = threading.Thread(target=self._deliver, args=(chunks, to), daemon=True)
        writer.start()
        with suppress(OSError):
            to.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := origin.recv(_CHUNK_BYTES):
                if framing:
                    self.bytes_sent += len(chunk)
                    chunk = self._damage(chunk, framing)
                else:
                    self.bytes_returned += len(chunk)
                chunks.put((time.monotonic() + self.delay_seconds, chunk))
        chunks.put((0, b""))
        writer.join()

    def _deliver(self, chunks: _Chunks, to: socket.socket) -> None:
        while True:
            due, chunk = chunks.get()
            if due > (now := time.monotonic()):
                time.sleep(due - now)
            with self._resumed:
                self._resumed.wait_for(lambda: not self._is_stalled and to not in self._stalled_sockets)
            if not chunk:
                _shut(to)
                return
            with suppress(OSError):
                to.sendall(chunk)

    def _damage(self, chunk: bytes, framing: "_Framing") -> bytes:
        for offset, message_bytes in framing.middles(chunk):
            if self._corrupt_from_bytes is not None and message_bytes >= self._corrupt_from_bytes:
                self._corrupt_from_bytes = None
                self.corruptions += 1
                chunk = chunk[:offset] + bytes([chunk[offset] ^ 1]) + chunk[offset + 1:]
        return chunk


class _Framing:
    """Follows the messages in a client's unencrypted stream, however it is cut into chunks."""

    def __init__(self) -> None:
        self._header = b""
        self._header_bytes = 4  # Only the start-up message has no type byte.
        self._body_bytes = 0
        self._left_bytes = 0

    def middles(self, chunk: bytes) -> list[tuple[int, int]]:
        """For each message whose middle byte is in this chunk: that byte's offset, and the message's size."""
        found = []
        at = 0
        while at < len(chunk):
            if self._left_bytes:
                step = min(self._left_bytes, len(chunk) - at)
                to_middle = self._left_bytes - self._body_bytes // 2 - 1
                if 0 <= to_middle < step:
                    found.append((at + to_middle, self._body_bytes))
                self._left_bytes -= step
            else:
                step = self._header_bytes - len(self._header)
                self._header += chunk[at:at + step]
                if len(self._header) == self._header_bytes:
                    self._left_bytes = self._body_bytes = max(int.from_bytes(self._header[-4:], "big") - 4, 0)
                    self._header, self._header_bytes = b"", 5
            at += step
        return found


def _shut(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
