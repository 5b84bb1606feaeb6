-- Foreign keys at the far end of a link, whose user may not set session_replication_role.
--
-- They act there, so tables could not be filled one by one, nor replaced. Those around a copied table are dropped for
-- the time of the copy, and made again like a new table's.

-- It is lent. Returns the statements that make again all that it has dropped so far: each is kept as a receipt until it
-- has run.
CREATE FUNCTION streams_catalog.drop_foreign_keys(home text, tables text[]) RETURNS text[]
SET lock_timeout = '5 s' LANGUAGE plpgsql AS $$
DECLARE
    dropped record;
    creations text[];
BEGIN
    FOR dropped IN
        SELECT DISTINCT child::regclass, name, pg_get_constraintdef(id) AS definition,
                        obj_description(id, 'pg_constraint') AS comment
        FROM unnest(tables) AS table_name, streams_catalog.foreign_keys_around(to_regclass(table_name))
        WHERE NOT streams_catalog.is_replica()
    LOOP
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', dropped.child, dropped.name);
        PERFORM streams_catalog.add_receipt(home, format('foreign key %s %s', dropped.child::oid, dropped.name),
                                            concat_ws(
            '; ', format('ALTER TABLE %s ADD CONSTRAINT %I %s', dropped.child, dropped.name, dropped.definition),
            format('COMMENT ON CONSTRAINT %I ON %s IS ', dropped.name, dropped.child)
                || quote_literal(dropped.comment)), '{}');
    END LOOP;
    EXECUTE format($sql$SELECT ARRAY(SELECT note FROM %I.receipt WHERE subject ^@ 'foreign key ')$sql$,
                   home) INTO creations;
    RETURN creations;
END
$$;

-- It is lent, for an apply that is dropped before its copy has ended. Returns the statements that have failed.
CREATE FUNCTION streams_catalog.restore_foreign_keys(home text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    creation text;
    failed text;
BEGIN
    IF to_regnamespace(home) IS NULL THEN
        RETURN NULL;
    END IF;
    FOR creation IN EXECUTE format($sql$SELECT note FROM %I.receipt WHERE subject ^@ 'foreign key '$sql$, home) LOOP
        CONTINUE WHEN streams_catalog.try_definition(creation, NULL, NULL, NULL) ->> 'failure' IS NULL;
        CONTINUE WHEN streams_catalog.try_definition(
            regexp_replace(creation, '(; COMMENT ON CONSTRAINT .*)?$', ' NOT VALID\1'), NULL, NULL,
            NULL) ->> 'failure' IS NULL;
        failed := concat(failed, E'\n', creation, ';');
    END LOOP;
    RETURN failed;
END
$$;

CREATE FUNCTION streams_catalog.postpone_foreign_keys(owing_id int, tables streams_catalog.scope[]) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO streams_catalog.owed_statement (apply_id, phase, statement)
    SELECT owing_id, 'FOREIGN KEY', creation FROM unnest(streams_catalog.write_target(
        owing_id, 'SELECT streams_catalog.drop_foreign_keys($1, $2::text[])', streams_catalog.far_schema(owing_id),
        ARRAY(SELECT streams_catalog.target_name(owing_id, t) FROM unnest(tables) AS t)::text)::text[]) AS creation
    WHERE creation NOT IN (SELECT statement FROM streams_catalog.owed_statement WHERE apply_id = owing_id)
$$;

CREATE FUNCTION streams_catalog.forget_postponed_key(owed streams_catalog.owed_statement) RETURNS void
LANGUAGE sql AS $$
    SELECT streams_catalog.write_target(owed.apply_id, format(
        $sql$DELETE FROM %I.receipt WHERE subject ^@ 'foreign key ' AND note = $1$sql$, object_name), owed.statement)
    FROM streams_catalog.remote_apply WHERE process_id = owed.apply_id AND owed.phase = 'FOREIGN KEY'
$$;
