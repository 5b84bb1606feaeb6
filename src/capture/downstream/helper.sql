-- The helper that tells a downstream capture of its source's DDL. These routines are lent to a schema there, which has
-- the capture's name, and which others can only read.
--
-- Any user can emit a logical message, so an event trigger writes to a published table instead, and deletes the row at
-- once. Each row is a JSON *entry*: see journal.h. The same trigger publishes a new table before it has rows. It never
-- makes a statement fail: what it leaves undone, the capture's next inspection finds.

-- Its state between events is in settings, which a rollback takes back with the statement. Users can change them, and
-- so can keep their own statements from being replayed. Nothing that they put there gives them another role's rights.
CREATE FUNCTION streams_catalog.helper_state(name name, key text) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT substring(current_setting(name || '.' || key, true)
                     FROM '^' || extract(epoch FROM statement_timestamp()) || ' (.*)')
$$;

CREATE FUNCTION streams_catalog.set_helper_state(name name, key text, value text, is_local boolean) RETURNS text
LANGUAGE sql AS $$
    SELECT set_config(name || '.' || key, concat(extract(epoch FROM statement_timestamp()), ' ' || value), is_local)
$$;

-- A scan of the table would make serializable transactions fail each other.
CREATE FUNCTION streams_catalog.write_entry(name name, entry jsonb) RETURNS void
SET enable_seqscan = off SET enable_tidscan = on LANGUAGE plpgsql AS $$
DECLARE
    written tid;
BEGIN
    EXECUTE format('INSERT INTO %I.journal VALUES ($1) RETURNING ctid', name) INTO written USING entry::text;
    EXECUTE format('DELETE FROM %I.journal WHERE ctid = $1', name) USING written;
END
$$;

-- The relation that an object is or belongs to.
CREATE FUNCTION streams_catalog.relation_of(class oid, object oid) RETURNS oid STABLE LANGUAGE sql AS $$
    SELECT coalesce((SELECT refobjid FROM pg_depend
                     WHERE (classid, objid, refclassid) = (class, object, 'pg_class'::regclass)
                       AND deptype IN ('a', 'i') AND NOT EXISTS (
                           SELECT FROM pg_class WHERE (tableoid, oid) = (class, object) AND relkind IN ('r', 'p'))
                     ORDER BY deptype LIMIT 1),
                    CASE class WHEN 'pg_class'::regclass THEN object END)
$$;

-- The objects that the statement has made or changed, as entries name them. The first is its subject.
CREATE FUNCTION streams_catalog.changed_objects(tag text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'type', object_type, 'identity', object_identity, 'schema_name', CASE object_type
            WHEN 'schema' THEN names[1]
                ELSE coalesce(schema_name, (streams_catalog.scope_of(relation)).schema_name) END,
        'object_name', CASE WHEN object_type <> 'schema' THEN names[cardinality(names)] END, 'relation', relation,
        'relation_name', (streams_catalog.scope_of(relation)).object_name, 'id', objid,
        'owner', (SELECT pg_get_userbyid(owner) FROM streams_catalog.owned_object
                  WHERE (class, object) = (classid, objid)))
        ORDER BY command_tag <> tag, ordinality), '[]')
    FROM pg_event_trigger_ddl_commands() WITH ORDINALITY, streams_catalog.relation_of(classid, objid) AS relation,
         LATERAL (SELECT (pg_identify_object_as_address(classid, objid, 0)).object_names) AS address (names)
    WHERE coalesce(schema_name, '') !~ '^pg_temp' AND NOT streams_catalog.is_of_repack(classid, objid)
$$;

CREATE FUNCTION streams_catalog.dropped_objects() RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'type', object_type, 'identity', object_identity, 'id', objid, 'is_named', original,
        'schema_name', CASE object_type WHEN 'schema' THEN object_name ELSE schema_name END,
        'object_name', CASE WHEN object_type <> 'schema' THEN address_names[cardinality(address_names)] END,
        'relation', CASE WHEN classid = 'pg_class'::regclass THEN objid
                         WHEN object_type IN ('trigger', 'rule', 'policy', 'table constraint')
                         THEN to_regclass(format('%I.%I', address_names[1], address_names[2]))::oid END,
        'relation_name', CASE WHEN classid = 'pg_class'::regclass OR object_type IN ('trigger', 'rule', 'policy')
                              THEN address_names[2] END)), '[]')
    FROM pg_event_trigger_dropped_objects()
    WHERE NOT is_temporary AND (original OR object_type IN ('table', 'table column', 'table constraint'))
      AND NOT coalesce(streams_catalog.is_repack_schema(to_regnamespace(quote_ident(schema_name))), false)
$$;

-- The tables whose facts the statement may have changed. This transaction's rows have no age.
CREATE FUNCTION streams_catalog.affected_tables(objects jsonb, tag text) RETURNS oid[]
STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH RECURSIVE named AS (
            SELECT * FROM jsonb_to_recordset(objects) AS (type text, id oid, relation oid)
        ), family (id) AS (
            SELECT relation FROM named WHERE relation IS NOT NULL
            UNION
            SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = id
        ), touched (id) AS (
            SELECT relation FROM named WHERE relation IS NOT NULL
            UNION
            SELECT id FROM family JOIN pg_class c ON c.oid = id
            WHERE age(c.xmin) <= 0 OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = id AND age(xmin) <= 0)
               OR EXISTS (SELECT FROM pg_index WHERE indrelid = id AND age(xmin) <= 0)
            UNION
            SELECT oid FROM pg_class WHERE relnamespace IN (SELECT id FROM named WHERE type = 'schema')
                                       AND tag = 'ALTER SCHEMA' AND relkind IN ('r', 'p')
            UNION
            SELECT oid FROM pg_class WHERE current_query() ~* '\mdetach\M' AND age(xmin) <= 0 AND relkind IN ('r', 'p')
            UNION
            SELECT streams_catalog.tables_using_type(id) FROM named WHERE type = 'type' AND tag = 'ALTER TYPE'
            UNION
            -- The index may have been a table's replica identity.
            SELECT oid FROM pg_class WHERE tag = 'DROP INDEX' AND relreplident = 'i')
        TABLE touched
        UNION
        -- A default partition's constraint follows the other partitions.
        SELECT partdefid FROM pg_partitioned_table WHERE partdefid <> 0 AND (
            tag = 'DROP TABLE' OR partrelid IN (TABLE touched)
            OR partrelid IN (SELECT inhparent FROM pg_inherits WHERE inhrelid IN (TABLE touched)))
        UNION
        SELECT partrelid FROM pg_partitioned_table WHERE tag = 'DROP TABLE');
END
$$;

-- Whether a table that was filled as it was created can be given its rows again, once it is published.
CREATE FUNCTION streams_catalog.can_be_refilled(id oid, name name) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.is_published(id, name) AND pg_relation_size(id) > 0
           AND bool_and(has_table_privilege(streams_catalog.helper_state(name, 'role'), id, privilege))
    FROM unnest('{SELECT,INSERT,DELETE}'::text[]) AS privilege
$$;

-- Notes which schemas have a wanted name now, and forgets what was noted under a name that is no longer wanted.
CREATE FUNCTION streams_catalog.note_wanted_schemas(name name, forgets boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        WITH chosen AS MATERIALIZED (
            SELECT schema_name::name
            FROM %1$I.wanted, jsonb_to_recordset(tables -> 'chosen') AS (schema_name text, object_name text)
            WHERE schema_name IS NOT NULL AND object_name IS NULL
        ), forgotten AS (
            DELETE FROM %1$I.wanted_schema
            WHERE $1 AND (wanted_as NOT IN (TABLE chosen) OR id NOT IN (SELECT oid FROM pg_namespace)))
        INSERT INTO %1$I.wanted_schema
        SELECT oid, nspname FROM pg_namespace WHERE nspname IN (TABLE chosen) EXCEPT TABLE %1$I.wanted_schema$sql$,
        name) USING forgets;
END
$$;

-- Publishes those of the tables that are wanted, and keeps the published ones fit for the application's updates.
CREATE FUNCTION streams_catalog.publish_affected(ids oid[], name name) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wanted jsonb;
    relation pg_class;
BEGIN
    -- A schema stays wanted under a new name, of which the capture may not have heard yet.
    EXECUTE format($sql$
        SELECT jsonb_set(tables, '{chosen}', tables -> 'chosen' || to_jsonb(ARRAY(
            SELECT jsonb_build_object('schema_name', nspname) FROM pg_namespace
            WHERE oid IN (SELECT id FROM %1$I.wanted_schema))))
        FROM %1$I.wanted$sql$, name) INTO wanted;
    FOR relation IN
        SELECT * FROM pg_class c
        WHERE oid = ANY (ids) AND relkind = 'r' AND relpersistence = 'p'
          AND (streams_catalog.is_published(oid, name) OR (
              SELECT bool_or(streams_catalog.any_covers(streams_catalog.scopes_from(wanted -> 'chosen'), s))
                     AND NOT bool_or(streams_catalog.any_covers(streams_catalog.scopes_from(wanted -> 'excluded'), s)
                                     OR streams_catalog.is_internal_schema(s.schema_name))
              FROM (SELECT c.oid UNION SELECT pg_partition_ancestors(c.oid)) AS tree (id),
                   streams_catalog.scope_of(id) AS s))
    LOOP
        BEGIN
            IF streams_catalog.publishing_obstacle(relation, wanted) IS NOT NULL THEN
                PERFORM streams_catalog.unpublish_table(relation.oid, name)
                WHERE streams_catalog.is_published(relation.oid, name);
            ELSE
                PERFORM streams_catalog.publish_table(relation, name, wanted);
            END IF;
        EXCEPTION WHEN OTHERS THEN
            RAISE LOG 'table % could not be published: %', relation.oid::regclass, SQLERRM;
        END;
    END LOOP;
END
$$;

-- GRANT does not say which objects it has changed, so these are the candidates.
CREATE FUNCTION streams_catalog.regranted_objects() RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_object('schema_name', nspname, 'object_name', name, 'relation', relation)),
                    '[]')
    FROM (SELECT relnamespace, relname, streams_catalog.relation_of(tableoid, oid) FROM pg_class c
          WHERE age(xmin) <= 0 OR oid IN (SELECT attrelid FROM pg_attribute WHERE attacl IS NOT NULL AND age(xmin) <= 0)
          UNION SELECT pronamespace, proname, NULL FROM pg_proc WHERE age(xmin) <= 0
          UNION SELECT typnamespace, typname, NULL FROM pg_type WHERE age(xmin) <= 0 AND typacl IS NOT NULL
    ) AS changed (schema_id, name, relation) JOIN pg_namespace n ON n.oid = schema_id
$$;

-- What a replay of the statement needs. `context` is PG_CONTEXT, if the statement is not the client's own.
CREATE FUNCTION streams_catalog.statement_facts(name name, tag text, objects jsonb, path jsonb, context text)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    runner oid := quote_ident(streams_catalog.helper_state(name, 'role'))::regrole;
    named oid[] := ARRAY(
        SELECT oid FROM pg_roles WHERE rolname IN (SELECT jsonb_array_elements(objects) ->> 'owner') OR rolname IN (
            SELECT coalesce(replace(word[1], '""', '"'), lower(word[2]))
            FROM regexp_matches(CASE WHEN tag ~ 'GRANT|REVOKE|PRIVILEGES|POLICY'
                                THEN coalesce(context, current_query()) END,
                                '(?:\m(?:to|from|role|user)\M|,)\s*(?:"((?:[^"]|"")+)"|(\w+))', 'gi') AS word));
    query text := CASE WHEN context IS NULL AND streams_catalog.helper_state(name, 'sent') IS NULL
                       THEN current_query() END;
BEGIN
    PERFORM streams_catalog.set_helper_state(name, 'sent', '', is_local => true) WHERE query IS NOT NULL;
    RETURN jsonb_build_object(
        'query', query, 'context', context, 'role', pg_get_userbyid(runner), 'logon_user', session_user,
        'is_by_superuser', streams_catalog.is_superuser(runner), 'schemas', path -> 'schemas',
        'access', streams_catalog.statement_access(runner, named),
        'transaction_time', now(), 'statement_time', statement_timestamp(),
        'settings', path - 'schemas' || (
            SELECT jsonb_object_agg(setting, current_setting(setting)) FROM unnest('{
                array_nulls, backslash_quote, bytea_output, datestyle, default_table_access_method,
                default_text_search_config, extra_float_digits, intervalstyle, lc_monetary, lc_numeric, lc_time,
                standard_conforming_strings, timezone, transform_null_equals, xmlbinary,
                xmloption}'::text[]) AS setting),
        'regranted', CASE WHEN tag IN ('GRANT', 'REVOKE') THEN streams_catalog.regranted_objects() END,
        'creation', (
            SELECT format('CREATE %s TABLE %s (%s)', CASE relpersistence
                          WHEN 'u' THEN 'UNLOGGED' END, c.oid::regclass, (
                       SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod),
                                                ' COLLATE ' || streams_catalog.collation_name(
                                                    nullif(attcollation, 100))),
                                         ', ' ORDER BY attnum)
                       FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0))
            FROM pg_class c WHERE tag IN ('CREATE TABLE AS', 'SELECT INTO') AND oid = (objects #>> '{0,id}')::oid));
END
$$;

CREATE FUNCTION streams_catalog.journal_statement(name name, tag text, path jsonb, context text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    dropped jsonb := coalesce(streams_catalog.helper_state(name, 'dropped')::jsonb, '[]');
    objects jsonb := CASE WHEN tag ~ '^DROP' THEN jsonb_path_query_array(dropped, '$[*] ? (@.is_named == true)')
                          ELSE streams_catalog.changed_objects(tag) END;
    affected oid[] := streams_catalog.affected_tables(objects || dropped, tag);
    subject text := objects #>> '{0,id}';
    entry jsonb;
BEGIN
    PERFORM streams_catalog.set_helper_state(name, 'dropped', NULL, is_local => true) WHERE dropped <> '[]';
    IF objects = '[]' AND dropped = '[]' THEN
        RETURN;
    END IF;
    entry := streams_catalog.statement_facts(name, tag, objects, path, context) || jsonb_build_object(
        'tag', tag, 'objects', objects, 'ordinal', streams_catalog.helper_state(name, 'counts')::jsonb -> tag);
    PERFORM streams_catalog.set_helper_state(name, 'is_quiet', '', is_local => true);
    -- Only the capture deletes, so that it never waits for a user. Serializable transactions would fail each other.
    PERFORM streams_catalog.note_wanted_schemas(name, forgets => false)
    WHERE tag IN ('CREATE SCHEMA', 'ALTER SCHEMA') AND current_setting('transaction_isolation') <> 'serializable';
    PERFORM streams_catalog.publish_affected(affected, name);
    entry := entry || jsonb_build_object('tables', (
        SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(streams_catalog.facts_of(affected, name))
        WHERE value = 'null' OR value ?| '{membership,partitions}'));
    IF (CASE WHEN entry ->> 'creation' IS NOT NULL THEN streams_catalog.can_be_refilled(subject::oid, name) END) THEN
        entry := jsonb_set(entry, ARRAY['tables', subject, 'has_rows'], 'false')
                 || jsonb_build_object('refilled', subject);
        PERFORM set_config(name || '.refilled', subject, true);
    END IF;
    PERFORM streams_catalog.write_entry(name, entry);
    PERFORM streams_catalog.set_helper_state(name, 'is_quiet', NULL, is_local => true);
END
$$;

-- `context` is the trigger's PG_CONTEXT, whose first line is the trigger itself.
CREATE FUNCTION streams_catalog.take_ddl_event(name name, event text, tag text, path jsonb, context text) RETURNS void
SET search_path = pg_catalog, pg_temp SET jit = off SET row_security = off SET quote_all_identifiers = off
LANGUAGE plpgsql AS $$
DECLARE
    outer_context text := substring(context FROM E'\n(.*)');
    -- An extension's script is run again at the destination. It cannot create another extension.
    is_of_extension boolean := tag IN ('CREATE EXTENSION', 'ALTER EXTENSION');
    counts jsonb := coalesce(streams_catalog.helper_state(name, 'counts')::jsonb, '{}');
BEGIN
    IF is_of_extension AND event <> 'sql_drop' THEN
        PERFORM streams_catalog.set_helper_state(name, 'is_quiet', CASE event
                                                 WHEN 'ddl_command_start' THEN '' END, true);
    END IF;
    IF streams_catalog.helper_state(name, 'is_quiet') IS NOT NULL THEN
        RETURN;
    ELSIF event = 'sql_drop' THEN
        PERFORM streams_catalog.set_helper_state(name, 'dropped', streams_catalog.dropped_objects()::text, true);
        RETURN;
    ELSIF outer_context IS NULL THEN
        counts := counts || jsonb_build_object(tag, coalesce((counts ->> tag)::int, 0) + 1);
        PERFORM streams_catalog.set_helper_state(name, 'counts', counts::text, is_local => false);
    END IF;
    -- Temporary objects are common, and must cost little.
    IF (SELECT bool_and(schema_name IS NOT DISTINCT FROM 'pg_temp') FROM pg_event_trigger_ddl_commands()
        WHERE event = 'ddl_command_end') THEN
        RETURN;
    END IF;
    BEGIN
        PERFORM streams_catalog.journal_statement(name, tag, path, outer_context)
        WHERE tag !~ 'PUBLICATION|SUBSCRIPTION|SERVER|USER MAPPING|FOREIGN';
    EXCEPTION WHEN OTHERS THEN
        PERFORM streams_catalog.write_entry(name, jsonb_build_object('tag', tag, 'failure', SQLERRM));
    END;
END
$$;

-- The rest is lent for a moment only, to install and to remove the helper.

CREATE FUNCTION streams_catalog.remove_helper(name name) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    trigger_name name;
BEGIN
    FOR trigger_name IN SELECT evtname FROM pg_event_trigger WHERE starts_with(evtname, name) LOOP
        EXECUTE format('DROP EVENT TRIGGER %I', trigger_name);
    END LOOP;
    EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', name);
END
$$;

-- Makes the helper if `script`, which creates its routines, is given, and else removes it. Returns whether it has been
-- at work all along.
CREATE FUNCTION streams_catalog.set_up_helper(name name, wanted jsonb, script text) RETURNS boolean
SET lock_timeout = '1 s' LANGUAGE plpgsql AS $$
DECLARE
    schema_id oid := to_regnamespace(quote_ident(name));
    -- The triggers' rows are as old as the comment, unless somebody has changed them.
    version text := (SELECT concat(md5(script), ' ', string_agg(xmin::text, ' ' ORDER BY evtname))
                     FROM pg_event_trigger WHERE starts_with(evtname, name));
    is_intact boolean := obj_description(schema_id, 'pg_namespace') = version
                         AND streams_catalog.is_published(to_regclass(quote_ident(name) || '.journal'), name);
    grantee text;
BEGIN
    IF is_intact THEN
        EXECUTE format('UPDATE %I.wanted SET tables = $1 WHERE tables <> $1', name) USING wanted;
        PERFORM streams_catalog.note_wanted_schemas(name, forgets => true);
        RETURN true;
    END IF;
    PERFORM streams_catalog.remove_helper(name) WHERE schema_id IS NOT NULL;
    IF script IS NULL THEN
        RETURN false;
    END IF;
    EXECUTE format($sql$
        CREATE SCHEMA %1$I;
        CREATE TABLE %1$I.wanted AS SELECT %2$L::jsonb AS tables;
        CREATE TABLE %1$I.wanted_schema (id oid, wanted_as name);
        CREATE TABLE %1$I.journal (entry text);
        ALTER TABLE %1$I.wanted REPLICA IDENTITY FULL;
        ALTER TABLE %1$I.wanted_schema REPLICA IDENTITY FULL;
        ALTER TABLE %1$I.journal REPLICA IDENTITY FULL;
        ALTER PUBLICATION %1$I ADD TABLE %1$I.journal;
        %3$s;
        CREATE FUNCTION %1$I.on_ddl() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $body$
        DECLARE
            context pg_catalog.text;
        BEGIN
            GET DIAGNOSTICS context = PG_CONTEXT;
            PERFORM %1$I.take_ddl_event(%1$L, TG_EVENT, TG_TAG, pg_catalog.jsonb_build_object(
                'search_path', pg_catalog.current_setting('search_path'),
                'schemas', pg_catalog.current_schemas(false)), context);
        END
        $body$;
        -- These two run as the statement's own role, just before and after on_ddl.
        CREATE FUNCTION %1$I.note_role() RETURNS event_trigger SET search_path = pg_catalog, pg_temp
        LANGUAGE plpgsql AS $body$
        BEGIN
            PERFORM set_config('%1$s.role', extract(epoch FROM statement_timestamp()) || ' ' || current_user, true);
        END
        $body$;
        CREATE FUNCTION %1$I.refill() RETURNS event_trigger SET search_path = pg_catalog, pg_temp
        LANGUAGE plpgsql AS $body$
        DECLARE
            filled regclass := nullif(current_setting('%1$s.refilled', true), '')::oid;
        BEGIN
            IF filled IS NOT NULL THEN
                PERFORM set_config('%1$s.refilled', '', true);
                -- The count puts all deletes before the first insert, which is how the capture knows them.
                EXECUTE format('WITH gone (whole) AS (DELETE FROM %%1$s AS t RETURNING ROW(t.*)::%%1$s) '
                               'INSERT INTO %%1$s SELECT (whole).* FROM gone WHERE (SELECT count(*) FROM gone) > 0',
                               filled);
            END IF;
        END
        $body$ $sql$, name, wanted, script);
    PERFORM streams_catalog.note_wanted_schemas(name, forgets => false);
    -- Default privileges may have given others a right to the schema or to its tables.
    FOR grantee IN
        SELECT DISTINCT coalesce(nullif(acl.grantee, 0)::regrole::text, 'PUBLIC')
        FROM pg_namespace n JOIN pg_class ON relnamespace = n.oid, aclexplode(nspacl || relacl) AS acl
        WHERE nspname = name AND acl.grantee <> nspowner
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA %1$I FROM %2$s; REVOKE ALL ON ALL TABLES IN SCHEMA %1$I FROM %2$s',
                       name, grantee);
    END LOOP;
    -- Without these, pg_dump would fail for the database's owner.
    EXECUTE format('GRANT USAGE ON SCHEMA %1$I TO PUBLIC; GRANT SELECT ON ALL TABLES IN SCHEMA %1$I TO PUBLIC', name);
    -- An event's triggers fire in the order of their names.
    EXECUTE (
        SELECT string_agg(format('CREATE EVENT TRIGGER %1$I ON %2$s EXECUTE FUNCTION %3$I.%4$I(); '
                                 'ALTER EVENT TRIGGER %1$I ENABLE ALWAYS', name || suffix, event, name, routine), '; ')
        FROM (VALUES ('_start',
                      $sql$ddl_command_start WHEN TAG IN ('CREATE EXTENSION', 'ALTER EXTENSION')$sql$, 'on_ddl'),
                     ('_drop', 'sql_drop', 'on_ddl'),
                     ('_actor', 'ddl_command_end', 'note_role'),
                     ('_end', 'ddl_command_end', 'on_ddl'),
                     ('_refill', $sql$ddl_command_end WHEN TAG IN ('CREATE TABLE AS', 'SELECT INTO')$sql$, 'refill')
        ) AS each_trigger (suffix, event, routine));
    EXECUTE format('COMMENT ON SCHEMA %I IS %L', name, (
        SELECT concat(md5(script), ' ', string_agg(xmin::text, ' ' ORDER BY evtname))
        FROM pg_event_trigger WHERE starts_with(evtname, name)));
    RETURN false;
END
$$;
