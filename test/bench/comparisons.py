"""The questions that the benchmark answers. Each sets its first replicator against the others."""

from dataclasses import dataclass
from typing import Callable, Sequence

from . import groups, variants
from .catch_up import catch_up, catch_up_watching_memory, writing
from .general_workloads import GENERAL, GROWING
from .migration import LargeTable, SmallTables, VeryManyPartitions, VeryManyTables, copy_database, cut_over
from .real_workloads import REAL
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


COMPARISONS = {
    "peers": Comparison("Against the peers", HEADLINE, [PgStreams, Native, Pglogical]),
    "real": Comparison("Real schemas", REAL, [PgStreams, Native, Pglogical]),
    "release": Comparison("Against the last release", HEADLINE, [PgStreams, variants.LastRelease]),
    "streaming": Comparison("Against native's streaming", [BulkInsert], [PgStreams, variants.NativeStreaming]),
    "newest": Comparison("On the newest PostgreSQL", HEADLINE, [variants.PgStreamsOnNewest, variants.NativeOnNewest]),
    "general": Comparison("Other workloads", GENERAL, [PgStreams, Native]),
    "copy": Comparison("The initial copy", [LargeTable], [PgStreams, variants.PgDump, variants.Pgcopydb, Native],
                       procedure=copy_database),
    "database": Comparison("Copying a database of small tables", [SmallTables, VeryManyTables, VeryManyPartitions],
                           [PgStreams, variants.PgDump], ["seconds", "peak private MB of a process"], copy_database),
    "repair": Comparison("Repairing a gap", [MillionRows], [PgStreams],
                         ["seconds of the copy", "seconds of the repair", "percent of the table sent"], repair),
    "cut_over": Comparison("The cut-over", [Oltp], [PgStreams], ["longest pause, seconds"], cut_over),
    "latency": Comparison("Commit to visible, for lone transactions", [Markers], [PgStreams, Native],
                          ["median, ms", "99th percentile, ms"], lone_transactions),
    "loaded_latency": Comparison("Commit to visible, under 1,500 pgbench transactions a second", [Oltp],
                                 [PgStreams, Native], ["median, ms", "95th percentile, ms"], transactions_under_load),
    "idle": Comparison("Idle, all workers at both ends", [Markers], [PgStreams], ["percent of a core"], idling),
    "growth": Comparison("Growth", GROWING, [PgStreams], ["seconds", "peak private MB of a process"],
                         catch_up_watching_memory),
    "apply": Comparison("Four apply servers against one", HEADLINE,
                        [variants.FourApplyServers, variants.OneApplyServer]),
    "fan_out": Comparison("Four destinations", [Oltp], [variants.PgStreamsToFour, variants.NativeToFour],
                          ["CPU seconds at the source"]),
    "downstream": Comparison("From a stock source", HEADLINE, [variants.Downstream, Native]),
    "downstream_fan_out": Comparison("From a stock source to four destinations", [Oltp],
                                     [variants.DownstreamToFour, variants.NativeToFour], ["CPU seconds at the source"]),
    "remote": Comparison("To a stock destination", HEADLINE, [variants.OverALink, Native]),
    "remote_distance": Comparison("To a stock destination over a distance", [Oltp, BulkInsert],
                                  [variants.DistantOverALink, variants.NearOverALink]),
    "group": Comparison("A group, with a tenth of the changes in conflict", [Oltp],
                        [groups.GroupWithRivals, Native, groups.PglogicalWithRivals]),
    "group_writes": Comparison("pgbench at a member of a group, and at the source of a one-way stream", [Oltp],
                               [groups.GroupMember, PgStreams], procedure=writing),
    "distance": Comparison("Over a distance", [Oltp, BulkInsert], [variants.Distant, variants.Near]),
    "rules": Comparison("Many rules at the capture and the apply", [Small], [variants.ManyRules, PgStreams]),
    "capture": Comparison("A costly condition at the capture", [Small],
                          [variants.CostlyConditionShared, variants.CostlyCondition]),
    "ddl_hooks": Comparison("pgbench at the source, with the library and no DDL rule, and without it", [Oltp],
                            [variants.HooksOnly, variants.NoLibrary], procedure=writing),
}
