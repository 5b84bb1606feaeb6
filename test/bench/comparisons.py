"""The questions that the benchmark answers. Each sets its first replicator against the others."""

from dataclasses import dataclass
from typing import Callable, Sequence

from . import variants
from .catch_up import Cost
from .replicators import Native, Pglogical, PgStreams, Replicator
from .workloads import WORKLOADS


@dataclass
class Comparison:
    title: str
    workloads: Sequence[str]
    replicators: Sequence[type[Replicator]]
    measure: Callable[[Cost], float]


def _seconds(cost: Cost) -> float:
    return cost.seconds


COMPARISONS = {
    "peers": Comparison("Seconds, against the peers:", list(WORKLOADS), [PgStreams, Native, Pglogical], _seconds),
    "apply": Comparison("Seconds, with four apply servers and with one:", list(WORKLOADS),
                        [PgStreams, variants.OneApplyServer], _seconds),
    "fan_out": Comparison("The source's CPU seconds, with four destinations:", ["oltp"],
                          [variants.PgStreamsToFour, variants.NativeToFour], lambda cost: cost.source_cpu_seconds),
    "distance": Comparison("Seconds, over a distance and on loopback:", ["oltp", "bulk_insert"],
                           [variants.Distant, PgStreams], _seconds),
    "rules": Comparison("Seconds, with many rules at the capture and the apply, and with one for each table:",
                        ["small"], [variants.ManyRules, PgStreams], _seconds),
    "capture": Comparison("Seconds, with a costly condition at the capture:", ["small"],
                          [variants.CostlyConditionShared, variants.CostlyCondition], _seconds),
}
