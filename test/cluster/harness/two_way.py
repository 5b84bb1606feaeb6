"""Databases that replicate to each other."""

from typing import Sequence

from .contents import assert_same_contents
from .database import Database
from .waiting import TIMEOUT_SECONDS


def set_applies(databases: Sequence[Database], verb: str) -> None:
    for database in databases:
        database.execute(f"SELECT apply_adm.{verb}_apply(apply_name) FROM dba_apply")


def settle(pair: tuple[Database, Database], table: str) -> None:
    for database in pair:
        database.call("streams_adm.wait_for_sync", timeout=f"{TIMEOUT_SECONDS} s")
    assert_same_contents(*pair, [table])
