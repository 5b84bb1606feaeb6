"""Fixtures. Each pytest process has one cluster, and one pair of servers that most tests share."""

from contextlib import ExitStack
from functools import cache
from typing import Any, Callable, Generator, Iterator

import pytest

from harness import Cluster, Database, Sandbox, Server, Stream
from harness.downstream import STOCK_MAJOR, DownstreamStream, stock_pg_config
from harness.remote import RemoteStream
from harness.sandbox import Side

_SANDBOX = pytest.StashKey[Sandbox]()
_FAILED = pytest.StashKey[bool]()


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with Cluster() as cluster:
        # The tests' backlogs are short.
        cluster.settings["pg_streams.parallel_apply_threshold"] = 0
        yield cluster


@pytest.fixture(scope="session")
def stock_cluster() -> Iterator[Callable[[], Cluster]]:
    """Made when a test first asks for a stock server."""
    with ExitStack() as cleanup:
        yield cache(lambda: cleanup.enter_context(Cluster(stock_pg_config(STOCK_MAJOR))))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Run a test again with a downstream capture if it is marked both_captures, and over a link if both_writers."""
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    others = [pytest.param(kind, marks=getattr(pytest.mark, kind))
              for kind, both, exception in (("downstream", "both_captures", "local_capture"),
                                            ("remote", "both_writers", "local_writer"))
              if both in marks and exception not in marks]
    if others:
        metafunc.parametrize("stream_kind", ["local", *others])


@pytest.fixture
def stream_kind() -> str:
    return "local"


@pytest.fixture(scope="session")
def shared_servers() -> dict[Side, Server]:
    return {}


@pytest.fixture
def sandbox(request: pytest.FixtureRequest, cluster: Cluster, stock_cluster: Callable[[], Cluster],
            shared_servers: dict[Side, Server], stream_kind: str) -> Iterator[Sandbox]:
    sandbox = request.node.stash[_SANDBOX] = Sandbox(cluster, stock_cluster, shared_servers)
    sandbox.is_downstream = stream_kind == "downstream"
    sandbox.is_remote = stream_kind == "remote"
    yield sandbox
    sandbox.close(test_passed=_FAILED not in request.node.stash)


@pytest.fixture
def source(sandbox: Sandbox) -> Database:
    return sandbox.database("stock" if sandbox.is_downstream else "source")


@pytest.fixture
def destination(sandbox: Sandbox) -> Database:
    return sandbox.database("stock" if sandbox.is_remote else "destination")


@pytest.fixture
def stream(sandbox: Sandbox, source: Database, destination: Database) -> Stream:
    """A stream between the shared servers, not yet set up."""
    if sandbox.is_downstream:
        return DownstreamStream(source, sandbox.database("source"), destination)
    return (RemoteStream if sandbox.is_remote else Stream)(source, destination)


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Show the servers' logs with a failure."""
    report = (yield).get_result()
    if report.failed and _SANDBOX in item.stash and _FAILED not in item.stash:
        item.stash[_FAILED] = True
        for server in item.stash[_SANDBOX].servers:
            report.sections.append((f"log of {server.name}", server.log.tail()))
