"""A stream in which one stage has the rules under test, and the others pass everything."""

from typing import Any

from .stream import STAGES, Stage, Stream


class RuledStage:
    def __init__(self, stream: Stream, stage: Stage, definitions: str, at_destination: str | None = None) -> None:
        self.stream = stream
        self.stage = stage
        self.home = stream.home(stage)
        stream.create_tables(definitions, at_destination)
        stream.create_queues()
        for other in STAGES:
            if other != stage:
                stream.add_rules(other, "global")

    def add(self, level: str, *arguments: str, **options: object) -> list[str]:
        """Add table, schema, global or subset rules, and return their names."""
        before = self.names()
        self.stream.add_rules(self.stage, level, *arguments, **options)
        return [name for name in self.names() if name not in before]

    def names(self) -> list[str]:
        return self.home.column("SELECT rule_name FROM dba_streams_rules WHERE streams_type = upper(%s)", self.stage)

    def call(self, routine: str, *positional: object, **named: object) -> Any:
        return self.home.call(f"streams_adm.{routine}", *positional, **named)

    def start(self) -> None:
        self.stream.destination.call("apply_adm.set_global_instantiation_scn", self.stream.source_name,
                                     self.stream.scn(), recursive=True)
        self.stream.start("capture", "apply")

    def arrived(self, query: str) -> list[tuple[Any, ...]]:
        self.stream.sync()
        return self.stream.destination.rows(query)
