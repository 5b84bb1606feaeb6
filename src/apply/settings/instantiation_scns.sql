-- The apply_adm package: the SCNs up to which this database's tables already hold a source's changes.

-- In these, `source` is an instantiation_key.

-- Whether a table of the scope goes by an SCN of a narrower one.
CREATE FUNCTION streams_catalog.has_nearer_scn(source text, scope streams_catalog.scope, member streams_catalog.scope)
RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (
        SELECT FROM streams_catalog.instantiation i
        WHERE i.source_database = source AND (i.object_name IS NOT NULL OR i.is_recursive)
          AND streams_catalog.covers((i.schema_name, i.object_name), member.schema_name, member.object_name)
          AND num_nonnulls(i.schema_name, i.object_name) > num_nonnulls(scope.schema_name, scope.object_name))
$$;

-- A table that is instantiated anew may arrive by another route.
CREATE FUNCTION streams_catalog.forget_routes(source text, scope streams_catalog.scope)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM streams_catalog.table_route r
    USING streams_catalog.keyed_apply a
    WHERE a.process_id = r.process_id AND a.source_database = source
      AND streams_catalog.covers(scope, r.schema_name, r.object_name)
      AND (scope.object_name IS NOT NULL
           OR NOT streams_catalog.has_nearer_scn(source, scope, (r.schema_name, r.object_name)));
END
$$;

CREATE FUNCTION streams_catalog.set_instantiation_scn(
    scope streams_catalog.scope, source_name text, new_scn pg_lsn, link text, recursive boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    source text := streams_catalog.instantiation_key(
        streams_catalog.streams_name(streams_catalog.required(source_name, 'source_database_name')),
        streams_catalog.apply_link(link));
    was_recursive boolean;
BEGIN
    PERFORM streams_catalog.check_owns(q.owner, streams_catalog.label(p))
    FROM streams_catalog.keyed_apply a
    JOIN streams_catalog.process p USING (process_id)
    JOIN streams_catalog.queue q USING (queue_id)
    WHERE a.source_database = source;

    -- No index serves IS NOT DISTINCT FROM, and a copy comes here for each of its tables.
    IF scope.object_name IS NOT NULL THEN
        DELETE FROM streams_catalog.instantiation i
        WHERE (i.source_database, i.schema_name, i.object_name) = (source, scope.schema_name, scope.object_name);
    ELSE
        DELETE FROM streams_catalog.instantiation i
        WHERE i.source_database = source AND i.object_name IS NULL
          AND i.schema_name IS NOT DISTINCT FROM scope.schema_name
        RETURNING i.is_recursive INTO was_recursive;
    END IF;
    IF new_scn IS NOT NULL THEN
        INSERT INTO streams_catalog.instantiation
        VALUES (source, scope.schema_name, scope.object_name, new_scn, recursive IS TRUE, clock_timestamp())
        ON CONFLICT (source_database, schema_name, object_name)
            DO UPDATE SET scn = excluded.scn, is_recursive = excluded.is_recursive, set_time = excluded.set_time;
    END IF;
    IF scope.object_name IS NOT NULL OR recursive OR was_recursive THEN
        PERFORM streams_catalog.forget_routes(source, scope);
    END IF;
    IF scope.object_name IS NOT NULL OR recursive AND new_scn IS NOT NULL THEN
        PERFORM streams_catalog.settle_notes_in(source, scope, new_scn);
    END IF;
END
$$;

CREATE FUNCTION apply_adm.set_table_instantiation_scn(
    source_object_name text, source_database_name text, instantiation_scn pg_lsn, apply_database_link text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_instantiation_scn(
        streams_catalog.table_scope(source_object_name, 'source_object_name'),
        source_database_name, instantiation_scn, apply_database_link, false);
END
$$;
COMMENT ON FUNCTION apply_adm.set_table_instantiation_scn IS
    'Has applies skip what a source committed to a table up to an SCN; NULL removes the entry';

CREATE FUNCTION apply_adm.set_schema_instantiation_scn(
    source_schema_name text, source_database_name text, instantiation_scn pg_lsn, apply_database_link text DEFAULT NULL,
    recursive boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_instantiation_scn(
        streams_catalog.schema_scope(source_schema_name, 'source_schema_name'),
        source_database_name, instantiation_scn, apply_database_link, recursive);
END
$$;
COMMENT ON FUNCTION apply_adm.set_schema_instantiation_scn IS
    'Sets a schema''s instantiation SCN; if recursive, it holds for the tables that have none of their own';

CREATE FUNCTION apply_adm.set_global_instantiation_scn(
    source_database_name text, instantiation_scn pg_lsn, apply_database_link text DEFAULT NULL,
    recursive boolean DEFAULT false)
RETURNS void LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.set_instantiation_scn(
        streams_catalog.global_scope(), source_database_name, instantiation_scn, apply_database_link, recursive);
END
$$;
COMMENT ON FUNCTION apply_adm.set_global_instantiation_scn IS
    'Sets a source''s instantiation SCN; if recursive, it holds for the tables that have no nearer one';
