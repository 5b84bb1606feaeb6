from typing import Iterator

import pytest

from harness import Sandbox
from harness.group import Group


@pytest.fixture
def pair(sandbox: Sandbox) -> Iterator[Group]:
    with Group.on_one_server(sandbox, 2) as group:
        yield group


@pytest.fixture
def trio(sandbox: Sandbox) -> Iterator[Group]:
    with Group.on_one_server(sandbox, 3, with_proxies=True) as group:
        yield group
