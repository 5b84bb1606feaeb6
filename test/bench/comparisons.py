"""The questions that the benchmark answers. Each sets its first replicator against the others."""

from dataclasses import dataclass, field
from typing import Callable, Mapping, Sequence

from . import groups, variants
from .catch_up import catch_up, catch_up_watching_memory, writing
from .general_workloads import GENERAL, GROWING
from .migration import LargeTable, SmallTables, VeryManyPartitions, VeryManyTables, copy_database, cut_over
from .real_workloads import REAL, Shop
from .repair import MillionRows, repair
from .quiet import Markers, idling, lone_transactions, transactions_under_load
from .replicators import Native, Pglogical, PgStreams, Replicator
from .rig import Figures
from .workloads import HEADLINE, BulkInsert, Oltp, Small, Workload

Procedure = Callable[[type[Replicator], Workload], Figures]


@dataclass
class Comparison:
    title: str
    workloads: Sequence[type[Workload]]
    replicators: Sequence[type[Replicator]]
    # Of those that the procedure returns. Less is better.
    figures: Sequence[str] = ("seconds",)
    procedure: Procedure = catch_up
    # Multiplies the workloads' sizes.
    size: float = 1.0
    is_run_once: bool = False
    # The least ratio that the first figure should have, by workload.
    targets: Mapping[str, float] = field(default_factory=dict)
    # A target that is no such ratio.
    goal: str = ""


# For all but the main questions, so that the whole takes under an hour.
_SMALLER = 0.3
_MEMORY = "peak private MB of a process"
_SOURCE_CPU = ["CPU seconds at the source"]
_NONE_SLOWER = {workload.name: 1.0 for workload in HEADLINE}

COMPARISONS = {
    "peers": Comparison("Plain tables", HEADLINE, [PgStreams, Native, Pglogical],
                        targets={"oltp": 4, "small": 5, "bulk_insert": 4, "bulk_update": 2.5}),
    "real": Comparison("Real schemas", REAL, [PgStreams, Native, Pglogical],
                       targets={"indexed": 3, "shop": 3.5, "many_tables": 3, "cold": 4}),
    "general": Comparison("Other workloads", GENERAL, [PgStreams, Native], size=_SMALLER),
    "release": Comparison("Against the last release", HEADLINE, [PgStreams, variants.LastRelease], size=_SMALLER),
    "streaming": Comparison("Against native's streaming", [BulkInsert], [PgStreams, variants.NativeStreaming],
                            size=_SMALLER),
    "newest": Comparison("On the newest PostgreSQL", HEADLINE, [variants.PgStreamsOnNewest, variants.NativeOnNewest],
                         size=_SMALLER),
    "copy": Comparison("Copying a large table", [LargeTable], [PgStreams, variants.PgDump, variants.Pgcopydb, Native],
                       procedure=copy_database, targets={"large_table": 1.5}),
    "database": Comparison("Copying small tables", [SmallTables], [PgStreams, variants.PgDump, variants.Pgcopydb],
                           procedure=copy_database, targets={"500_tables": 1}),
    "catalog": Comparison("Copying very many tables", [VeryManyTables, VeryManyPartitions], [PgStreams],
                          ["seconds", _MEMORY], copy_database, is_run_once=True,
                          goal="at most 25 times as long as 500 tables take, and under 256 MB"),
    "repair": Comparison("Repairing a gap", [MillionRows], [PgStreams],
                         ["seconds of the copy", "seconds of the repair", "percent of the table sent"], repair,
                         goal="under half the time of the copy, and under 2% sent"),
    "cut_over": Comparison("The cut-over", [Oltp], [PgStreams], ["longest pause, seconds"], cut_over,
                           goal="under a second"),
    "latency": Comparison("Commit to visible, for lone transactions", [Markers], [PgStreams, Native],
                          ["median, ms", "99th percentile, ms"], lone_transactions, targets={"markers": 0.8}),
    "loaded_latency": Comparison("Commit to visible, under 1,500 pgbench transactions a second", [Oltp],
                                 [PgStreams, Native], ["95th percentile, ms", "median, ms"], transactions_under_load,
                                 targets={"oltp": 1}),
    "idle": Comparison("Idle, all workers at both ends", [Markers], [PgStreams], ["percent of a core"], idling,
                       is_run_once=True),
    "growth": Comparison("Growth", GROWING, [PgStreams], ["seconds", _MEMORY], catch_up_watching_memory,
                         is_run_once=True),
    "apply": Comparison("Four apply servers against one", [Small, BulkInsert, Shop],
                        [variants.FourApplyServers, variants.OneApplyServer],
                        targets={"small": 1, "bulk_insert": 1, "shop": 1}),
    "fan_out": Comparison("Four destinations", [Oltp], [variants.PgStreamsToFour, variants.NativeToFour], _SOURCE_CPU,
                          size=_SMALLER),
    "downstream": Comparison("From a stock source", HEADLINE, [variants.Downstream, Native], size=_SMALLER,
                             targets=_NONE_SLOWER | {"oltp": 1.5}),
    "downstream_fan_out": Comparison("From a stock source to four destinations", [Oltp],
                                     [variants.DownstreamToFour, variants.NativeToFour], _SOURCE_CPU, size=_SMALLER,
                                     targets={"oltp": 3}),
    "remote": Comparison("To a stock destination", HEADLINE, [variants.OverALink, Native], size=_SMALLER,
                         targets=_NONE_SLOWER | {"oltp": 1.5, "bulk_insert": 2}),
    "remote_distance": Comparison("To a stock destination over a distance", [Oltp, BulkInsert],
                                  [variants.DistantOverALink, variants.NearOverALink], is_run_once=True,
                                  targets={"oltp": 0.8, "bulk_insert": 0.8}),
    "group": Comparison("A group, with a tenth of the changes in conflict", [Oltp],
                        [groups.GroupWithRivals, Native, groups.PglogicalWithRivals], size=_SMALLER,
                        targets={"oltp": 2}),
    "group_writes": Comparison("pgbench at a member of a group, and at the source of a one-way stream", [Oltp],
                               [groups.GroupMember, PgStreams], procedure=writing, size=_SMALLER,
                               targets={"oltp": 0.85}),
    "distance": Comparison("Over a distance", [Oltp, BulkInsert], [variants.Distant, variants.Near], size=_SMALLER),
    "rules": Comparison("Many rules at the capture and the apply", [Small], [variants.ManyRules, PgStreams],
                        targets={"small": 0.9}),
    "capture": Comparison("A costly condition at the capture", [Small],
                          [variants.CostlyConditionShared, variants.CostlyCondition], size=_SMALLER),
    "ddl_hooks": Comparison("pgbench at the source, with the library and no DDL rule, and without it", [Oltp],
                            [PgStreams, variants.NoLibrary], procedure=writing, size=_SMALLER),
}
