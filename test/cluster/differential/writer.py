"""Random transactions of DML."""

import threading

from .application import Application
from .schema import KEYS

# By type name, which survives moving the type. `{n}` is a small number that differs from row to row.
_VALUES = {
    "int4": "{n} % 50", "int8": "{n} * 1000003::int8", "numeric": "{n} / 4.0", "amount": "{n} % 90 + 0.25",
    "float8": "{n} / 7.0::float8", "interval": "{n} * interval '1 day 1 s'", "uuid": "gen_random_uuid()",
    "timestamptz": "timestamptz '2024-01-01 00:00Z' + {n} % 90 * interval '1 h'",
    "text": "(ARRAY['Éa', 'éA', 'it''s', '', NULL, 'Zoë'])[{n} % 6 + 1]",
    "citext": "(ARRAY['a', 'A', 'b', NULL])[{n} % 4 + 1]", "jsonb": "jsonb_build_object('n', {n})",
    "bytea": "(SELECT string_agg(sha256(int4send(i)), '') FROM generate_series(1, {n} % 7 * 20) i)",
    "mood": "(enum_range(NULL::lib.mood))[{n} % 5 + 1]", "_mood": "(enum_range(NULL::lib.mood))[:{n} % 5]",
    "place": "jsonb_populate_record(NULL::lib.place, jsonb_build_object('city', 'a \"b\"', 'floor', {n}))",
}
_COLUMNS = """SELECT quote_ident(attname), typname::text FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
              WHERE attrelid = to_regclass(%s) AND attnum > 0 AND attgenerated = '' AND attidentity = ''
                AND attname NOT IN ('id', 'k') ORDER BY attnum"""


class Writer(Application):
    commits = 0

    def work_until(self, end: threading.Event) -> None:
        with self.session:
            while not end.is_set():
                self.transaction()

    def transaction(self) -> None:
        statements = [self.statement() for _ in range(self.random.randint(1, 4))]
        self.session.execute("BEGIN")
        for statement in statements:
            self.session.execute("SAVEPOINT step")
            if not self.attempt(statement) or self.random.random() < 0.05:
                self.session.execute("ROLLBACK TO step")
        self.attempt("COMMIT" if self.random.random() < 0.95 else "ROLLBACK")
        self.commits += 1

    def statement(self) -> str:
        table, low, salt = self.relation(), self.random.randrange(120), self.random.randrange(1000)
        rows = f"id BETWEEN {low} AND {low + self.random.randrange(12)}"
        values = {name: _VALUES[kind] for name, kind in self.session.rows(_COLUMNS, table) if kind in _VALUES}
        kind = self.random.choices(["insert", "update", "move", "delete"], [4, 4, 1, 2])[0]
        if kind == "insert" or not values:
            made = [value.replace("{n}", f"(g + {salt})") for value in values.values()]
            return (f"INSERT INTO {table} ({', '.join(['id', 'k', *values])}) "
                    f"SELECT {', '.join(['g', f'(g + {salt}) % {KEYS}', *made])} "
                    f"FROM generate_series({low}, {low + 5}) g ON CONFLICT DO NOTHING")
        if kind == "update":
            names = self.random.sample(list(values), min(len(values), self.random.randint(1, 2)))
            changes = [f"{name} = {values[name].replace('{n}', f'(id + {salt})')}" for name in names]
            return f"UPDATE {table} SET {', '.join(changes)} WHERE {rows}"
        if kind == "move":
            change = self.random.choice([f"k = (k + {salt}) % {KEYS}", f"id = {salt % 120}"])
            return f"UPDATE {table} SET {change} WHERE id = {low}"
        return f"DELETE FROM {table} WHERE {rows}"
