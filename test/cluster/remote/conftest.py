from typing import Iterator

import pytest

from harness import Database, Sandbox, Session
from harness.remote import Outward, hand_to_writer


@pytest.fixture
def stream_kind() -> str:
    return "remote"


@pytest.fixture
def is_replica() -> bool:
    """Whether the link's user may set session_replication_role."""
    return False


@pytest.fixture
def app(sandbox: Sandbox, source: Database, destination: Database, is_replica: bool) -> Iterator[Session]:
    """The destination's owner, who is no superuser."""
    with hand_to_writer(destination, is_replica=is_replica) as session:
        yield session


@pytest.fixture
def outward(source: Database, destination: Database, app: Session) -> Outward:
    """The link logs in as that owner."""
    return Outward(source, destination, app.value("SELECT current_user::text"))
