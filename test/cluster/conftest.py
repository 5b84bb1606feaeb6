"""Fixtures. Each pytest process has one cluster, and one pair of servers that most tests share."""

from typing import Any, Generator, Iterator

import pytest

from harness import Cluster, Database, Sandbox, Server, Stream
from harness.sandbox import Side

_SANDBOX = pytest.StashKey[Sandbox]()
_FAILED = pytest.StashKey[bool]()


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def shared_servers() -> dict[Side, Server]:
    return {}


@pytest.fixture
def sandbox(request: pytest.FixtureRequest, cluster: Cluster, shared_servers: dict[Side, Server]) -> Iterator[Sandbox]:
    sandbox = request.node.stash[_SANDBOX] = Sandbox(cluster, shared_servers)
    yield sandbox
    sandbox.close(test_passed=_FAILED not in request.node.stash)


@pytest.fixture
def source(sandbox: Sandbox) -> Database:
    return sandbox.database("source")


@pytest.fixture
def destination(sandbox: Sandbox) -> Database:
    return sandbox.database("destination")


@pytest.fixture
def stream(source: Database, destination: Database) -> Stream:
    """A stream between the shared servers, not yet set up."""
    return Stream(source, destination)


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Show the servers' logs with a failure."""
    report = (yield).get_result()
    if report.failed and _SANDBOX in item.stash and _FAILED not in item.stash:
        item.stash[_FAILED] = True
        for server in item.stash[_SANDBOX].servers:
            report.sections.append((f"log of {server.name}", server.log.tail()))
