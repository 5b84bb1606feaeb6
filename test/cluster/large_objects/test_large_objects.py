"""Large objects are copied with the database, and made exact on request."""

import pytest

from harness import Database
from harness.migration import differences, follow_advice
from harness.one_call import OneCall

LISTING = """SELECT oid, lomowner::regrole::text, lomacl::text, obj_description(oid, 'pg_largeobject'), md5(lo_get(oid))
             FROM pg_largeobject_metadata ORDER BY oid"""
VERSIONS = "SELECT loid, array_agg(xmin::text ORDER BY pageno) FROM pg_largeobject GROUP BY loid"


@pytest.mark.core
def test_they_are_copied_and_only_changes_are_sent(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    source.execute("""
        SELECT lo_from_bytea(90000 + n, repeat(n::text, n)::bytea) FROM generate_series(0, 210) n;
        SELECT lo_put(90001, 9000000, 'after a hole'), lo_from_bytea(4000000000, 'the highest');
        ALTER LARGE OBJECT 90002 OWNER TO pg_monitor; GRANT SELECT ON LARGE OBJECT 90003 TO PUBLIC;
        COMMENT ON LARGE OBJECT 90003 IS 'open'""")
    pair.maintain("global")
    pair.sync()
    assert destination.rows(LISTING) == source.rows(LISTING)

    before = dict(destination.rows(VERSIONS))
    source.execute("""SELECT lo_unlink(90004), lo_put(90005, 1, 'x'), lo_from_bytea(80000, 'new'),
                             lo_truncate(lo_open(90006, 131072), 2);
                      GRANT UPDATE ON LARGE OBJECT 90003 TO pg_monitor""")
    found = differences(source)
    assert [row[1] for row in found] == ["80000", "90003", "90004", "90005", "90006"]
    follow_advice(source, destination, found)
    assert destination.rows(LISTING) == source.rows(LISTING)
    assert {id for id, versions in destination.rows(VERSIONS) if before.get(id) != versions} == {80000, 90005, 90006}


def test_the_destinations_own_are_left_alone(source: Database, destination: Database) -> None:
    pair = OneCall(source, destination)
    destination.execute("SELECT lo_from_bytea(90001, 'own'), lo_from_bytea(90002, 'own too')")
    source.execute("SELECT lo_from_bytea(90001, 'sent'), lo_from_bytea(90003, 'sent too')")
    source.execute("SELECT lo_from_bytea(90002, 'own too')")
    pair.maintain("global")
    pair.sync()
    assert "lo_unlink(90001)" in source.refusal("SELECT streams_adm.sync_large_objects('east')")
    contents = "SELECT lo_get(oid) FROM pg_largeobject_metadata ORDER BY oid"
    assert destination.column(contents) == [b"own", b"own too", b"sent too"]

    source.execute("SELECT lo_unlink(90002)")
    follow_advice(source, destination, differences(source))
    source.call("streams_adm.sync_large_objects", " East ")
    assert destination.column(contents) == [b"sent", b"own too", b"sent too"]
