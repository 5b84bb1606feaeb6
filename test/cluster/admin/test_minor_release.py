"""A server of too old a minor release refuses the library by name, before it can miss a symbol."""

import struct

import pytest

from harness import Cluster
from harness.installation import MAJOR, NEWEST_MAJOR


@pytest.mark.skipif(MAJOR == NEWEST_MAJOR, reason="every minor release will do")
def test_an_old_minor_release_is_refused_at_the_start() -> None:
    with Cluster() as cluster:
        server = cluster.server("old")
        version = int(server.admin.value("SHOW server_version_num"))
        server.stop()
        # The default, least and greatest value of that setting, in this cluster's own copy of the program.
        program = cluster.installation.bindir / "postgres"
        present, old = (struct.pack("3i", *[number] * 3) for number in (version, MAJOR * 10000 + 1))
        program.write_bytes(program.read_bytes().replace(present, old))
        with pytest.raises(RuntimeError, match=rf"or later, but this server is {MAJOR}\.1\b"):
            cluster.installation.run("postgres", "-D", server.data, "-C", "shared_memory_size")
