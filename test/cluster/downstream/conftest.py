from typing import Iterator

import pytest

from harness import Database, Sandbox, Session
from harness.downstream import Inward, hand_to_application


@pytest.fixture
def source(sandbox: Sandbox) -> Database:
    return sandbox.database("stock")


@pytest.fixture
def app(source: Database) -> Iterator[Session]:
    """The source's owner, who is no superuser."""
    with hand_to_application(source) as session:
        yield session


@pytest.fixture
def inward(source: Database, destination: Database, app: Session) -> Inward:
    """The link logs in as that owner."""
    return Inward(source, destination, "app")
