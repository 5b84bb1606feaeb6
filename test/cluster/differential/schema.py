"""Draws a database as applications have them. Every table has the columns id, k and v; the rest is chance."""

import random
from dataclasses import dataclass
from itertools import count

ZONES = ["Asia/Tokyo", "America/St_Johns", "Europe/Berlin", "Pacific/Kiritimati", "UTC"]
DATE_STYLES = ["ISO, MDY", "ISO, DMY"]
KEYS = 8

# Most of these functions are as applications write them: IMMUTABLE in name, but reading the zone or the path.
LIBRARY = """
    CREATE SCHEMA lib; CREATE SCHEMA app; CREATE SCHEMA "Sales Data";
    CREATE EXTENSION citext SCHEMA lib; CREATE EXTENSION unaccent SCHEMA lib; CREATE EXTENSION amcheck SCHEMA lib;
    CREATE TYPE lib.mood AS ENUM ('sad', 'calm', 'glad');
    CREATE TYPE lib.place AS (city text, floor int);
    CREATE DOMAIN lib.amount AS numeric(12, 2) DEFAULT 1 CHECK (VALUE >= 0);
    CREATE FUNCTION lib.day(timestamptz) RETURNS date IMMUTABLE LANGUAGE sql AS 'SELECT $1::date';
    CREATE FUNCTION lib.twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
    CREATE FUNCTION lib.plain(text) RETURNS text IMMUTABLE LANGUAGE plpgsql {path}
        AS 'BEGIN RETURN lower(unaccent($1)); END';
    CREATE FUNCTION lib.is_a(lib.citext) RETURNS boolean IMMUTABLE LANGUAGE plpgsql {path}
        AS $$BEGIN RETURN $1 = 'a'; END$$;
    CREATE FUNCTION lib.stamp(at timestamptz DEFAULT clock_timestamp()) RETURNS bigint IMMUTABLE LANGUAGE sql
        AS 'SELECT (extract(epoch FROM $1) * 1e6)::bigint';
    CREATE TABLE app.log (entry uuid PRIMARY KEY DEFAULT gen_random_uuid(), what text);
    CREATE FUNCTION lib.bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := NEW.v + 1; RETURN NEW; END';
    CREATE FUNCTION lib.audit() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO app.log (what) VALUES (TG_OP); RETURN NULL; END'"""

# Columns, and the indexes and constraints that may come with them.
FEATURES: list[tuple[str, list[str]]] = [
    ("at timestamptz DEFAULT now()", [
        "CREATE INDEX ON {table} (lib.day(at))", "CREATE INDEX ON {table} (v) WHERE lib.day(at) > '2024-01-02'",
        "ALTER TABLE {table} ADD on_day date GENERATED ALWAYS AS (lib.day(at)) STORED",
        "ALTER TABLE {table} ADD CHECK (at::date = lib.day(at))"]),
    ("name text", [
        "CREATE INDEX ON {table} (lib.plain(name))", "CREATE INDEX ON {table} (name, id) WHERE v % 2 = 0",
        "ALTER TABLE {table} ADD folded text GENERATED ALWAYS AS (lib.plain(name)) STORED"]),
    ("code lib.citext", [
        "CREATE INDEX ON {table} (code)", "CREATE INDEX ON {table} (id) WHERE lib.is_a(code)",
        "ALTER TABLE {table} ADD is_first boolean GENERATED ALWAYS AS (lib.is_a(code)) STORED"]),
    ("mood lib.mood", ["CREATE INDEX ON {table} (mood)"]),
    ("moods lib.mood[]", []),
    ("price lib.amount", ["CREATE INDEX ON {table} (price)"]),
    ("place lib.place", []),
    ("doc jsonb", ["CREATE INDEX ON {table} USING gin (doc)", "CREATE INDEX ON {table} ((doc ->> 'n'))"]),
    ("body bytea", ["ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL"]),
    ("ratio float8, span interval", []),
    ("number bigint GENERATED ALWAYS AS IDENTITY", ["CREATE INDEX ON {table} (number)"]),
    ("token uuid DEFAULT gen_random_uuid()", ["CREATE UNIQUE INDEX ON {table} (token, k)"]),
]
TRIGGERS = [
    "CREATE TRIGGER {new} BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION lib.bump()",
    "CREATE TRIGGER {new} AFTER DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION lib.audit()",
    "CREATE TRIGGER {new} AFTER TRUNCATE ON {table} EXECUTE FUNCTION lib.audit()",
]
ALWAYS = "; ALTER TABLE {table} ENABLE ALWAYS TRIGGER {new}"
# The first rows break it.
UNPROVEN = "ALTER TABLE {table} ADD CHECK (v <> 13) NOT VALID"


@dataclass
class Settings:
    """The database's defaults, which are the same at both ends."""
    zone: str
    date_style: str
    path: str

    def statements(self, prefix: str = "") -> list[str]:
        return [f"{prefix} SET TimeZone = '{self.zone}'", f"{prefix} SET DateStyle = '{self.date_style}'",
                f"{prefix} SET search_path = {self.path}"]


class SchemaDraw:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self._numbers = count(1)
        self.settings = Settings(self.random.choice(ZONES), self.random.choice(DATE_STYLES),
                                 self.random.choice(["app, lib, public", "lib, public", "public, lib"]))

    def new_name(self) -> str:
        return f"n{next(self._numbers)}"

    def library(self, major: int) -> str:
        # From 17 on the server builds indexes under a path of its own, so applications had to name theirs.
        return LIBRARY.replace("{path}", "SET search_path = lib" if major >= 17 else "")

    def table(self, schema: str) -> list[str]:
        """The statements that make and fill one table."""
        choose, chance = self.random.choice, self.random.random
        table = f"{schema}.{self.new_name()}"
        features = self.random.sample(FEATURES, self.random.randint(1, 6))
        columns = ", ".join(["id int NOT NULL, k int NOT NULL, v int", *(column for column, _ in features)])
        if chance() < 0.4:
            statements = self._partitioned(table, columns)
        else:
            key = choose([", PRIMARY KEY (id)", ", PRIMARY KEY (id)", ", PRIMARY KEY (k, id)", ", UNIQUE (id)", ""])
            statements = [f"CREATE TABLE {table} ({columns}{key})"]
        statements += [extra for _, extras in features for extra in extras if chance() < 0.6]
        statements.append(f"INSERT INTO {table} (id, k, v) SELECT g, g % {KEYS}, g % 15 FROM generate_series(1, 40) g")
        if chance() < 0.3:
            statements.append(UNPROVEN)
        statements += [self.trigger() for _ in range(2) if chance() < 0.25]
        return [statement.format(table=table, new=self.new_name()) for statement in statements]

    def trigger(self) -> str:
        return self.random.choice(TRIGGERS) + self.random.choice([ALWAYS, ""])

    def _partitioned(self, table: str, columns: str) -> list[str]:
        has_own_keys = self.random.random() < 0.5
        method, bounds = self.random.choice([
            ("LIST", ["FOR VALUES IN (0, 1)", "FOR VALUES IN (2)", "DEFAULT"]),
            ("RANGE", ["FOR VALUES FROM (0) TO (2)", "FOR VALUES FROM (2) TO (4)", "DEFAULT"]),
            ("HASH", [f"FOR VALUES WITH (MODULUS 2, REMAINDER {remainder})" for remainder in range(2)])])
        key = "" if has_own_keys else ", PRIMARY KEY (id, k)"
        own_key = "(PRIMARY KEY (id))" if has_own_keys else ""
        return [f"CREATE TABLE {table} ({columns}{key}) PARTITION BY {method} (k)",
                *(f"CREATE TABLE {table}_{number} PARTITION OF {table} {own_key} {bound}"
                  for number, bound in enumerate(bounds))]
