"""Seeded runs on real servers, with hot keys, cut links, crashes, skewed clocks, a join and a removal."""

import random
import threading
from contextlib import contextmanager, suppress
from typing import Iterator

import psycopg
import pytest

from harness import Database, Sandbox
from harness.group import SETTINGS, Group

pytestmark = pytest.mark.group

TABLES = """
    CREATE TABLE hot (id int PRIMARY KEY, v int, n int NOT NULL DEFAULT 0);
    CREATE TABLE total (id int PRIMARY KEY, n bigint); INSERT INTO total VALUES (1, 0), (2, 0);
    CREATE TABLE entry (id serial PRIMARY KEY, total int REFERENCES total, n int);
    CREATE TABLE part (id int PRIMARY KEY, v int) PARTITION BY HASH (id);
    CREATE TABLE even PARTITION OF part FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE odd PARTITION OF part FOR VALUES WITH (MODULUS 2, REMAINDER 1)"""
SKEWS = [-3600, -2, 0, 1, 86400]
ROUNDS = 3


def write_once(session: psycopg.Connection, chance: random.Random) -> None:
    table = chance.choice(["hot", "part"])
    key, other, n = chance.randrange(5), chance.randrange(5), chance.randrange(99)
    # A rival's row may arrive at any moment.
    with suppress(psycopg.errors.UniqueViolation, psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected):
        session.execute(chance.choice([
            f"INSERT INTO {table} VALUES ({key}, {n}) ON CONFLICT (id) DO UPDATE SET v = {n}",
            f"UPDATE hot SET n = n + {n} WHERE id = {key}", f"DELETE FROM {table} WHERE id = {key}",
            f"DELETE FROM {table} WHERE id = {key}; INSERT INTO {table} VALUES ({key}, {n})",
            f"UPDATE {table} SET id = {other} WHERE id = {key}",
            f"UPDATE total SET n = n + {n} WHERE id = {key % 2 + 1}; "
            f"INSERT INTO entry (total, n) VALUES ({key % 2 + 1}, {n})"]))


@contextmanager
def writing(members: list[Database], seed: int) -> Iterator[None]:
    is_over = threading.Event()
    failures: list[Exception] = []

    def write(member: Database, chance: random.Random) -> None:
        while not is_over.wait(0.02):
            try:
                with member.session() as session:
                    while not is_over.wait(0.01):
                        write_once(session.connection, chance)
            except psycopg.OperationalError:
                continue
            except psycopg.Error as error:
                failures.append(error)

    writers = [threading.Thread(target=write, args=(member, random.Random(f"{seed} {i}"))) for i,
               member in enumerate(members)]
    for writer in writers:
        writer.start()
    try:
        yield
    finally:
        is_over.set()
        for writer in writers:
            writer.join()
    assert not failures


def await_writes(member: Database) -> None:
    member.wait_for("SELECT last_value > %s FROM entry_id_seq",
                    member.value("SELECT last_value + 16 FROM entry_id_seq"))


def run(sandbox: Sandbox, count: int, seed: int) -> None:
    chance = random.Random(seed)
    servers = [sandbox.server(f"member{i}", SETTINGS) for i in range(count)]
    for server in servers:
        server.skew_clock(chance.choice(SKEWS))
    with Group([server.database() for server in servers], with_proxies=True) as group:
        first, *_ = group.form(TABLES, count - 1)
        first.run("SELECT apply_adm.add_auto_cdr_delta_res(name, 'n') FROM unnest('{hot,total}'::text[]) AS name")
        group.sync()
        with writing(list(group.members.values()), seed):
            await_writes(first)
            group.add(list(group.databases)[-1], donor=chance.choice(list(group.members)))
        with writing(list(group.members.values()), -seed):
            for _ in range(ROUNDS):
                cut = chance.sample(list(group.proxies.values()), 2)
                for proxy in cut:
                    proxy.refuse()
                await_writes(chance.choice(list(group.members.values())))
                if chance.random() < 0.5:
                    chance.choice(servers).restart("immediate")
                for proxy in cut:
                    proxy.resume()
            dead, survivor = chance.sample(list(group.members), 2)
            group.proxies[dead, survivor].refuse()
            await_writes(group.members[dead])
            group.members[dead].server.stop("immediate")
            group.remove(dead, at=chance.choice([name for name in group.members if name != dead]), force=True)
        group.assert_equal()
        for member in group.members.values():
            assert member.rows("SELECT id, n FROM total ORDER BY 1") == member.rows(
                "SELECT id, (SELECT coalesce(sum(n), 0) FROM entry WHERE total = t.id) FROM total t ORDER BY 1")
            assert "to the error queue" not in member.server.log.text()


@pytest.mark.parametrize("count", [3, 5])
def test_members_end_equal(sandbox: Sandbox, count: int) -> None:
    run(sandbox, count, seed=count)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(101, 201))
def test_members_end_equal_for_many_seeds(sandbox: Sandbox, seed: int) -> None:
    run(sandbox, 5 if seed % 5 == 0 else 3, seed)
