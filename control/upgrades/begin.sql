\echo Use "ALTER EXTENSION pg_streams UPDATE" to load this file. \quit

-- How every upgrade begins: the means to bring an older installation to what the install script describes.
--
-- Users' views and grants hang on the OIDs of our routines and views, so each is replaced in place wherever the server
-- allows that. The others are moved into this schema, and dropped at the end, when nothing of ours uses them any more.
CREATE SCHEMA streams_upgrade;

DO $$
BEGIN
    CREATE FUNCTION streams_upgrade.execute_outside_script(statement text) RETURNS void
        STRICT LANGUAGE c AS 'MODULE_PATHNAME';
EXCEPTION WHEN undefined_function THEN
    RAISE SQLSTATE '55S03' USING
        MESSAGE = 'the server is still running an older pg_streams library',
        HINT = 'Restart the server, then run ALTER EXTENSION pg_streams UPDATE again.';
END
$$;

CREATE VIEW streams_upgrade.member AS
SELECT classid, objid, type, identity
FROM pg_depend JOIN pg_extension e ON (refclassid, refobjid) = (e.tableoid, e.oid),
     pg_identify_object(classid, objid, 0)
WHERE extname = 'pg_streams' AND deptype = 'e' AND schema IS DISTINCT FROM 'streams_upgrade';

-- The objects that hold no data. CREATE OR REPLACE needs the same `shape`, which for a view may grow at its end.
CREATE VIEW streams_upgrade.definition AS
SELECT 'ROUTINE' AS kind, objid, identity,
       concat_ws(' ', pg_get_function_identity_arguments(objid), pg_get_function_result(objid)) AS shape,
       pronargdefaults AS defaults
FROM streams_upgrade.member JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
UNION ALL
SELECT CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TYPE' END, objid, identity,
       (SELECT string_agg(format('%I %s %s,', attname, format_type(atttypid, atttypmod), attcollation), ''
                          ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
       0
FROM streams_upgrade.member
JOIN pg_class c ON relkind = 'v' AND (classid, objid) = (c.tableoid, c.oid)
                OR relkind = 'c' AND (classid, objid) = ('pg_type'::regclass, reltype);

-- Moves away what the `wanted` definitions cannot replace.
CREATE FUNCTION streams_upgrade.set_aside(wanted streams_upgrade.definition[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    turn text;
    old streams_upgrade.definition;
    catalog regclass;
BEGIN
    -- A routine's identity names its types, so it changes with a type that has moved.
    FOREACH turn IN ARRAY '{TYPE,VIEW,ROUTINE}'::text[] LOOP
        catalog := CASE turn WHEN 'TYPE' THEN 'pg_type' WHEN 'VIEW' THEN 'pg_class' ELSE 'pg_proc' END;
        FOR old IN
            SELECT * FROM streams_upgrade.definition d
            WHERE kind = turn AND NOT EXISTS (
                SELECT FROM unnest(wanted) w
                WHERE (w.kind, w.identity) = (d.kind, d.identity) AND w.defaults >= d.defaults
                  AND (w.shape = d.shape OR d.kind = 'VIEW' AND starts_with(w.shape, d.shape)))
        LOOP
            -- Namesakes from two schemas must not meet.
            EXECUTE format('ALTER %s %s RENAME TO %I', turn, (pg_identify_object(catalog, old.objid, 0)).identity,
                           lower(turn) || old.objid);
            EXECUTE format('ALTER %s %s SET SCHEMA streams_upgrade',
                           turn, (pg_identify_object(catalog, old.objid, 0)).identity);
        END LOOP;
    END LOOP;
END
$$;

-- Runs the install script over what exists. A table, type or schema that is there already stays as it is.
CREATE FUNCTION streams_upgrade.run(script text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old_tables constant oid[] := ARRAY(SELECT objid FROM streams_upgrade.member WHERE type = 'table');
    statement text;
BEGIN
    FOR statement IN SELECT regexp_split_to_table(script, '\n(?=(CREATE|COMMENT|ALTER|DO) )') LOOP
        IF statement ~ '^CREATE (UNIQUE )?INDEX'
           AND substring(statement FROM '\sON\s+([\w.]+)')::regclass = ANY (old_tables) THEN
            CONTINUE;
        ELSIF statement ~ '^CREATE (TABLE|UNLOGGED|SEQUENCE|TYPE|DOMAIN|SCHEMA|LANGUAGE|FOREIGN)' THEN
            BEGIN
                EXECUTE statement;
            EXCEPTION WHEN duplicate_table OR duplicate_object OR duplicate_schema THEN
                -- A user's object of that name must not pass for ours.
                IF NOT EXISTS (SELECT FROM streams_upgrade.member WHERE identity = substring(
                        statement FROM '^CREATE [A-Z ]+ ([a-z_0-9.]+)')) THEN
                    RAISE;
                END IF;
            END;
        ELSIF statement ~ '^DO ' THEN
            EXECUTE replace(statement, 'CREATE FUNCTION', 'CREATE OR REPLACE FUNCTION');
        ELSE
            EXECUTE regexp_replace(statement, '^CREATE (?=FUNCTION|PROCEDURE|VIEW)', 'CREATE OR REPLACE ');
        END IF;
    END LOOP;
END
$$;

CREATE FUNCTION streams_upgrade.redefine(script text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    wanted streams_upgrade.definition[];
BEGIN
    -- A trial with all definitions out of the way, and rolled back, tells what the script makes.
    BEGIN
        PERFORM streams_upgrade.set_aside('{}');
        PERFORM streams_upgrade.run(script);
        wanted := ARRAY(SELECT d FROM streams_upgrade.definition d);
        RAISE SQLSTATE 'P0T01';
    EXCEPTION WHEN SQLSTATE 'P0T01' THEN
    END;
    PERFORM streams_upgrade.set_aside(wanted);
    PERFORM streams_upgrade.run(script);
END
$$;

-- The script makes our triggers again. Until then they must not fire on the changes to tables.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgrelid IN (SELECT objid FROM streams_upgrade.member WHERE classid = 'pg_class'::regclass)
          AND tgfoid IN (SELECT objid FROM streams_upgrade.member WHERE classid = 'pg_proc'::regclass)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
