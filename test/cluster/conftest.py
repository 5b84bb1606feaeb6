"""Fixtures. Each pytest process has one cluster, and one pair of servers that most tests share."""

from contextlib import ExitStack
from functools import cache
from typing import Any, Callable, Generator, Iterator

import pytest

from harness import Cluster, Database, Sandbox, Server, Stream
from harness.downstream import STOCK_MAJOR, DownstreamStream, stock_pg_config
from harness.sandbox import Side

_SANDBOX = pytest.StashKey[Sandbox]()
_FAILED = pytest.StashKey[bool]()


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def stock_cluster() -> Iterator[Callable[[], Cluster]]:
    """Made when a test first asks for a stock server."""
    with ExitStack() as cleanup:
        yield cache(lambda: cleanup.enter_context(Cluster(stock_pg_config(STOCK_MAJOR))))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """Run a test that is marked both_captures a second time, with a downstream capture."""
    if metafunc.definition.get_closest_marker("both_captures"):
        downstream = pytest.param("downstream", marks=pytest.mark.downstream)
        is_local_only = metafunc.definition.get_closest_marker("local_capture")
        metafunc.parametrize("capture_kind", ["local"] if is_local_only else ["local", downstream])


@pytest.fixture
def capture_kind() -> str:
    return "local"


@pytest.fixture(scope="session")
def shared_servers() -> dict[Side, Server]:
    return {}


@pytest.fixture
def sandbox(request: pytest.FixtureRequest, cluster: Cluster, stock_cluster: Callable[[], Cluster],
            shared_servers: dict[Side, Server], capture_kind: str) -> Iterator[Sandbox]:
    sandbox = request.node.stash[_SANDBOX] = Sandbox(cluster, stock_cluster, shared_servers)
    sandbox.is_downstream = capture_kind == "downstream"
    yield sandbox
    sandbox.close(test_passed=_FAILED not in request.node.stash)


@pytest.fixture
def source(sandbox: Sandbox) -> Database:
    return sandbox.database("stock" if sandbox.is_downstream else "source")


@pytest.fixture
def destination(sandbox: Sandbox) -> Database:
    return sandbox.database("destination")


@pytest.fixture
def stream(sandbox: Sandbox, source: Database, destination: Database) -> Stream:
    """A stream between the shared servers, not yet set up."""
    if sandbox.is_downstream:
        return DownstreamStream(source, sandbox.database("source"), destination)
    return Stream(source, destination)


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Show the servers' logs with a failure."""
    report = (yield).get_result()
    if report.failed and _SANDBOX in item.stash and _FAILED not in item.stash:
        item.stash[_FAILED] = True
        for server in item.stash[_SANDBOX].servers:
            report.sections.append((f"log of {server.name}", server.log.tail()))
