"""A connection's tag goes with each of its changes, and rules choose by it."""

import pytest

from harness import Sandbox, Stream

TABLE = "CREATE TABLE t (id int PRIMARY KEY, note text)"


def arrived(stream: Stream) -> list[int]:
    stream.sync()
    return stream.destination.column("SELECT id FROM t ORDER BY id")


@pytest.mark.core
def test_tagged_changes_stay_local(stream: Stream) -> None:
    stream.replicate(TABLE)
    stream.source.run("INSERT INTO t VALUES (1)", r"SELECT streams.set_tag('\x17')", "INSERT INTO t VALUES (2)",
                      "WITH added AS (INSERT INTO t VALUES (3) RETURNING id) SELECT * FROM added",
                      "COPY t (id) FROM PROGRAM 'echo 4'", "UPDATE t SET note = 'local'", "TRUNCATE t",
                      "SELECT streams.set_tag()", "INSERT INTO t VALUES (5)")
    stream.sync()
    assert stream.destination.rows("TABLE t ORDER BY id") == [(1, None), (5, None)]


def test_a_tagged_batch_job_is_not_decoded(stream: Stream) -> None:
    stream.replicate(TABLE)
    stream.source.run(r"SELECT streams.set_tag('\x17')", "INSERT INTO t SELECT generate_series(2, 50000)",
                      "SELECT streams.set_tag()", "INSERT INTO t VALUES (1)")
    assert arrived(stream) == [1]
    decoded_bytes = stream.source.wait_for(
        "SELECT sum(total_bytes) FROM pg_stat_replication_slots WHERE slot_name = ANY (%s)", stream.source.slots())
    # A decoded row counts for more than 100 bytes.
    assert decoded_bytes < 500_000


@pytest.mark.parametrize("filler", [0, 60_000], ids=["small", "streamed"])
def test_the_tag_changes_inside_a_transaction_and_outlives_rollbacks(stream: Stream, filler: int) -> None:
    stream.replicate(TABLE)
    stream.source.run(
        "CREATE TABLE filler (id int)", "BEGIN", "INSERT INTO t VALUES (1)", "SAVEPOINT s",
        r"SELECT streams.set_tag('\x17')", "INSERT INTO t VALUES (2)", "SELECT streams.set_tag(NULL)",
        f"INSERT INTO filler SELECT generate_series(1, {filler})", r"SELECT streams.set_tag('\x18')",
        "ROLLBACK TO s", "INSERT INTO t VALUES (3)", "SELECT streams.set_tag('')", "INSERT INTO t VALUES (4)",
        r"SELECT streams.set_tag('\x19')", "INSERT INTO t VALUES (5)", "COMMIT",
        "BEGIN", r"SELECT streams.set_tag('\x20')", "ROLLBACK", "INSERT INTO t VALUES (6)")
    assert stream.source.call("streams.get_tag") == b"\x20"
    assert arrived(stream) == [1, 4]


def test_the_tag_changes_inside_a_statement(stream: Stream) -> None:
    stream.replicate(TABLE)
    stream.source.execute(r"""INSERT INTO t SELECT i, streams.set_tag(CASE i % 2 WHEN 0 THEN '\x01'::bytea END)::text
                              FROM generate_series(1, 5) i""")
    assert arrived(stream) == [1, 3, 5]


def test_each_connection_has_its_own(sandbox: Sandbox, stream: Stream) -> None:
    stream.replicate(TABLE)
    sessions = [sandbox.session(stream.source) for _ in range(12)]
    for number, session in enumerate(sessions):
        session.call("streams.set_tag", b"\x17" if number % 3 else None)
        session.run("BEGIN", f"INSERT INTO t VALUES ({number})")
    for session in reversed(sessions):
        session.execute("COMMIT")
    assert arrived(stream) == [0, 3, 6, 9]


def test_a_tagged_connection_commits_a_prepared_transaction(sandbox: Sandbox) -> None:
    stream = sandbox.own_stream(source={"max_prepared_transactions": 2})
    stream.replicate(TABLE)
    stream.source.run("BEGIN", "INSERT INTO t VALUES (1)", r"SELECT streams.set_tag('\x17')",
                      "INSERT INTO t VALUES (2)", "PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'")
    assert arrived(stream) == [1]


@pytest.mark.parametrize("stages, expected", [(["capture"], [2]), (["apply"], [2]), (["capture", "apply"], [1, 2])])
def test_every_stage_must_include_tagged_changes(stream: Stream, stages: list, expected: list[int]) -> None:
    stream.replicate(TABLE)
    for stage in stages:
        stream.add_rules(stage, "table", "t", include_tagged_lcr=True)
    stream.source.run(r"SELECT streams.set_tag('\x17')", "INSERT INTO t VALUES (1)", "SELECT streams.set_tag()",
                      "INSERT INTO t VALUES (2)")
    assert arrived(stream) == expected


def test_a_long_tag_is_refused(stream: Stream) -> None:
    stream.source.call("streams.set_tag", b"x" * 2000)
    assert "at most 2000 bytes" in stream.source.refusal("SELECT streams.set_tag(%s)", b"y" * 2001)
    assert stream.source.call("streams.get_tag") == b"x" * 2000


def test_an_ordinary_role_can_only_read_its_tag(stream: Stream) -> None:
    stream.source.execute("SET ROLE pg_read_all_stats")
    assert stream.source.call("streams.get_tag") is None
    assert "permission denied" in stream.source.refusal(r"SELECT streams.set_tag('\x17')")
    assert "permission denied" in stream.source.refusal(r"INSERT INTO streams_catalog.tag VALUES ('\x17')")
    stream.source.execute("RESET ROLE")
