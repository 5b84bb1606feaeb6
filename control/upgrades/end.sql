-- How every upgrade ends.

-- Administrators and the users of links get what is new.
SELECT streams_upgrade.execute_outside_script('SELECT streams_catalog.settle_access()');

-- What was set aside goes, and the schema with it. Nothing outside may go too, so CASCADE is guarded.
DO $$
DECLARE
    users text;
BEGIN
    WITH RECURSIVE doomed AS (
        SELECT classid, objid FROM pg_depend
        WHERE (refclassid, refobjid) = ('pg_namespace'::regclass, 'streams_upgrade'::regnamespace)
        UNION
        SELECT d.classid, d.objid
        FROM doomed JOIN pg_depend d ON (refclassid, refobjid) = (doomed.classid, doomed.objid)
        WHERE deptype IN ('i', 'a'))
    SELECT string_agg(DISTINCT pg_describe_object(d.classid, d.objid, 0), ', ') INTO users
    FROM doomed JOIN pg_depend d ON (refclassid, refobjid) = (doomed.classid, doomed.objid)
    WHERE (d.classid, d.objid) NOT IN (TABLE doomed);
    IF users IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = 'other objects use internal routines or views of pg_streams that this release does not have',
            DETAIL = format('They are: %s.', users),
            HINT = 'Drop them, and run ALTER EXTENSION pg_streams UPDATE again.';
    END IF;
    SET LOCAL client_min_messages = warning;
    DROP SCHEMA streams_upgrade CASCADE;
END
$$;
