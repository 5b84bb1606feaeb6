"""A connection of the application, which looks at the catalog to write statements that mostly fit."""

import random

import psycopg

from harness import Database

from .schema import Settings

_RELATIONS = """
    SELECT format('%%I.%%I', nspname, relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE {} AND relpersistence <> 't' AND nspname !~ '^(pg_|streams|information_schema)' ORDER BY c.oid"""
HAS_OUR_COLUMNS = "relkind IN ('r', 'p') AND relname <> 'log'"

# Faults that a busy application meets by itself: bad data, a lost race with DDL, a deadlock or its own lock_timeout.
_OWN_FAULTS = ("22", "54", "23", "25", "2B", "3F", "40", "42", "0A", "54", "55000", "55006", "55P03", "55P04")
# The server's own races between DDL and a look at the catalog.
_RACES = ("cache lookup failed", "could not open relation with OID", "tuple concurrently", "could not find",
          "unexpected chunk", "invalid attribute number")


class Application:
    def __init__(self, database: Database, settings: Settings, seed: str) -> None:
        self.random = random.Random(seed)
        self.session = database.session()
        self.session.run(*settings.statements())
        self.last_error: psycopg.Error | None = None

    def attempt(self, statement: str) -> bool:
        try:
            self.session.execute(statement)
        except psycopg.Error as error:
            is_own = (error.sqlstate or "").startswith(_OWN_FAULTS) or any(race in str(error) for race in _RACES)
            assert is_own, f"{statement}: {error.sqlstate} {error}"
            self.last_error = error
            return False
        return True

    def pick(self, query: str, *parameters: object) -> str:
        return str(self.random.choice(self.session.column(query, *parameters) or ["nothing"]))

    def relation(self, condition: str = HAS_OUR_COLUMNS, *parameters: object) -> str:
        query = _RELATIONS.format(condition)
        return self.pick(query if parameters else query.replace("%%", "%"), *parameters)
