"""Everything at once: fan-out, two-way, stock servers, DDL, splits and merges, through crashes and cut links.

The seed fixes the faults and their order, though not the moment at which each strikes. SOAK_SEED sets the long run's.
"""

import os
import random
import time
from contextlib import suppress
from functools import partial
from typing import Callable

import psycopg
import pytest

from harness import Pgbench, Sandbox, wait_until
from harness.blows import (ACTIONS, DESTINATION_ROLES, SOURCE_ROLES, Blows, far_end_blows, fault_point_blows,
                           process_blows, stock_blows)
from harness.failover import Replicated
from harness.faults import DESTINATION_POINTS, SOURCE_POINTS, STORE_POINTS, fault
from harness.random_ddl import RandomDdl
from harness.samples import insert_events
from harness.star import Link, Star

# Little memory makes modest transactions stream and spill. The writers and the applies deadlock now and then.
SETTINGS = {"pg_streams.pool_size": "1MB", "logical_decoding_work_mem": "64kB", "deadlock_timeout": "50ms",
            "max_worker_processes": 24, "shared_buffers": "32MB", "max_wal_size": "64MB"}
TRANSACTIONS_PER_SECOND = 20
FAULTS_BETWEEN_COMPARISONS = 50
STEP_POINTS = ("split_before_step_commit", "split_after_step_commit")


def damage_a_batch(link: Link) -> None:
    before = link.proxy.corruptions
    link.proxy.corrupt()
    link.source.execute(insert_events(1, 10))
    wait_until(lambda: link.proxy.corruptions > before, "a large message")


def cut_in_flight(link: Link) -> None:
    # Not a stall, in which a sender that awaits an answer would send nothing more until its time-out.
    link.proxy.delay_seconds = 0.2
    before = link.proxy.bytes_sent
    link.source.execute(insert_events(1, 10))
    wait_until(lambda: link.proxy.bytes_sent > before, "something to be in flight")
    link.proxy.cut()
    link.proxy.delay_seconds = 0


class Soak:
    """Faults come in episodes. Within one, each lands on the recovery from the last; after it, all must catch up."""

    def __init__(self, sandbox: Sandbox, star: Star, seed: int) -> None:
        self.sandbox = sandbox
        self.star = star
        self.faults = 0
        self.chance = random.Random(seed)
        self.ddl = RandomDdl(star.hub, seed)
        self.began = time.monotonic()

        # These need no link to work.
        self.local_blows: Blows = {}
        for database in star.databases:
            capture = ["capture"] if database in star.writers else []
            self.local_blows |= process_blows(database, ["launcher", "manager", "apply", *capture])
            self.local_blows[f"fast restart of the {database.server.name}"] = database.server.restart

        self.local_blows |= process_blows(star.replica, ["capture"])
        self.local_blows |= stock_blows(star.stock) | far_end_blows(star.managed)

        processes, points, links = dict(self.local_blows), Blows(), Blows()
        for database in star.databases:
            processes |= process_blows(database, DESTINATION_ROLES)
            points |= fault_point_blows(database, DESTINATION_POINTS + STORE_POINTS, self.chance)
        for database in star.writers:
            processes |= process_blows(database, SOURCE_ROLES)
            points |= fault_point_blows(database, SOURCE_POINTS, self.chance)
        for link in star.links:
            links[f"cut {link.propagation} with batches in flight"] = partial(cut_in_flight, link)
            links[f"damage a batch of {link.propagation}"] = partial(damage_a_batch, link)
        self.kinds = [processes, processes, points, points, links]

    def run(self, faults: int) -> None:
        episodes = [self.plain] * 5 + [self.outage, self.automatic_split, self.split_by_hand]
        episodes += [self.promotion] * (faults > FAULTS_BETWEEN_COMPARISONS)
        pending: list[Callable[[], None]] = []
        while self.faults < faults:
            target = min(faults, self.faults + FAULTS_BETWEEN_COMPARISONS)
            with self.star.under_load(self.chance.randrange(1 << 30), TRANSACTIONS_PER_SECOND):
                while self.faults < target:
                    pending = pending or self.chance.sample(episodes, len(episodes))
                    pending.pop()()
                    self.star.sync()
                    wait_until(lambda: not self.star.open_splits(), "every stream to merge")
            self.star.assert_equal()
            self.say("all three are equal")

    def plain(self) -> None:
        for _ in range(self.chance.randint(2, 4)):
            self.strike(self.chance.choice(self.kinds))

    def outage(self) -> None:
        link = self.chance.choice(self.star.links)
        self.count(f"take {link.propagation} down")
        link.proxy.refuse()
        for _ in range(2):
            self.strike(self.local_blows)
        link.proxy.resume()

    def promotion(self) -> None:
        database = self.chance.choice(self.star.databases)
        servers = Replicated(self.sandbox, database)
        servers.enable()
        servers.wait_until_ready()
        self.write()
        self.count(f"kill the {database.server.name}, and promote its standby")
        servers.fail_over_in_place()
        self.strike(self.local_blows)

    def automatic_split(self) -> None:
        link = self.chance.choice(self.star.fan_out)
        self.count(f"take {link.propagation} down until it is split off")
        link.proxy.refuse()
        self.star.hub.call("capture_adm.set_parameter", "the_capture", "split_threshold", "0")
        self.wait_until_split(link)
        self.star.hub.call("capture_adm.set_parameter", "the_capture", "split_threshold", None)
        self.strike(self.local_blows)
        link.proxy.resume()
        self.strike(self.chance.choice(self.kinds))

    def split_by_hand(self) -> None:
        link = self.chance.choice(self.star.fan_out)
        self.crash_during("split_streams", (link.propagation, "cloned_propagation", "cloned_queue", "cloned_capture"),
                          self.chance.choice(("split_after_slot_copied", *STEP_POINTS)), skip=0)
        self.wait_until_split(link)
        self.star.hub.call("capture_adm.start_capture", "cloned_capture")
        self.strike(self.chance.choice(self.kinds))
        self.crash_during("merge_streams", ("cloned_propagation",), self.chance.choice(STEP_POINTS),
                          skip=self.chance.randrange(2))

    def crash_during(self, routine: str, arguments: tuple[str, ...], point: str, skip: int) -> None:
        action = self.chance.choice(ACTIONS)
        self.write()
        self.count(f"{action} at {point} in {routine}({arguments[0]})")
        # The crash can come before the call has been answered.
        with fault(self.star.hub, point, action, skip), suppress(psycopg.OperationalError):
            self.star.hub.call(f"streams_adm.{routine}", *arguments)

    def wait_until_split(self, link: Link) -> None:
        name = link.propagation
        wait_until(lambda: self.star.open_splits().get(name) == "SPLIT DONE", f"{name} to be split off")

    def strike(self, blows: Blows) -> None:
        name = self.chance.choice(list(blows))
        self.write()
        self.count(name)
        blows[name]()
        Pgbench.assert_balanced(self.chance.choice(self.star.databases))

    def write(self) -> None:
        """Put DDL and a larger transaction on their way."""
        self.ddl.transaction()
        self.chance.choice(self.star.writers).execute(insert_events(1, self.chance.choice([1, 1, 10, 100])))
        self.star.stock.run(insert_events(1, self.chance.choice([1, 100])).replace("events", "shop.events"),
                            f"CREATE TABLE shop.t{self.faults} AS SELECT id FROM shop.events LIMIT 2",
                            f"UPDATE shop.events SET id = -id WHERE id = {self.faults % 9}")

    def count(self, name: str) -> None:
        self.faults += 1
        self.say(name)

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self.began:6.1f} s, fault {self.faults}: {text}", flush=True)


@pytest.mark.parametrize("seed, faults", [
    pytest.param(1, 25, id="short"),
    pytest.param(int(os.environ.get("SOAK_SEED", "2")), 500, id="long", marks=pytest.mark.soak)])
def test_three_servers_end_equal(sandbox: Sandbox, seed: int, faults: int) -> None:
    print(f"seed {seed}")
    soak = Soak(sandbox, Star(sandbox, SETTINGS), seed)
    soak.run(faults)
    assert soak.ddl.successes > faults
