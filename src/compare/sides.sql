-- What each end says about its table, and how the two are then read so that they agree on text and on order.

-- Two columns with the same answer sort alike. NULL if that cannot be known.
CREATE FUNCTION streams_catalog.ordering_of(type regtype, collation_id oid) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    default_collation constant oid := 100;
BEGIN
    RETURN (
        SELECT CASE
            WHEN type = ANY ('{int2,int4,int8}'::regtype[]) THEN 'integer'
            WHEN type = ANY ('{numeric,float4,float8,uuid,date,time,timestamp,timestamptz,interval,bytea,bool,inet,cidr,
                               macaddr,oid,pg_lsn}'::regtype[]) THEN type::text
            WHEN type = ANY ('{text,varchar,bpchar}'::regtype[]) THEN (
                -- The catalogs' columns differ between versions.
                SELECT concat_ws(' ', type = 'bpchar'::regtype, getdatabaseencoding(), version,
                                 string_agg(value, ' '
                                            ORDER BY substring(key FROM 'collate|provider|rules') NULLS FIRST))
                FROM (SELECT to_jsonb(d), pg_database_collation_actual_version(oid) FROM pg_database d
                      WHERE datname = current_database() AND collation_id = default_collation
                      UNION ALL
                      SELECT to_jsonb(c), pg_collation_actual_version(oid) FROM pg_collation c
                      WHERE oid = collation_id AND collation_id <> default_collation) AS found (facts, version),
                     jsonb_each_text(facts)
                WHERE key ~ '(collate|provider|locale|rules)$' GROUP BY version)
        END);
END
$$;

CREATE FUNCTION streams_catalog.compared_columns(table_id oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        WITH RECURSIVE typed (attnum, type_id) AS (
            SELECT attnum, atttypid FROM pg_attribute WHERE attrelid = table_id AND attnum > 0 AND NOT attisdropped
            UNION ALL
            SELECT attnum, typbasetype FROM typed JOIN pg_type t ON t.oid = type_id WHERE typtype = 'd')
        SELECT jsonb_object_agg(attname, jsonb_strip_nulls(jsonb_build_object(
            'number', attnum, 'type', format_type(type_id, -1), 'modifier', nullif(atttypmod, -1),
            'is_number', nullif(type_id = ANY ('{int2,int4,int8,numeric,float4,float8}'::regtype[]), false),
            'is_generated', nullif(attgenerated <> '', false), 'is_fixed', nullif(attidentity = 'a', false),
            'ordering', streams_catalog.ordering_of(type_id, attcollation),
            'equals', (SELECT format('OPERATOR(%s.=)', oprnamespace::regnamespace) FROM pg_operator
                       WHERE (oprname, oprleft, oprright, oprnamespace) = ('=', type_id, type_id, typnamespace)
                         AND typnamespace <> 'pg_catalog'::regnamespace))))
        FROM typed JOIN pg_attribute USING (attnum) JOIN pg_type t ON t.oid = type_id
        WHERE attrelid = table_id AND typtype <> 'd');
END
$$;

-- The indexes that tell every row from every other, best first.
CREATE FUNCTION streams_catalog.row_keys(table_id oid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object('index', index_name, 'columns', columns) ORDER BY rank), '[]')
        FROM streams_catalog.unique_keys(table_id));
END
$$;

-- Called at both ends. It tells nothing of the table's rows.
CREATE FUNCTION streams_catalog.receiver_describe_table(wanted_schema text, wanted_table text) RETURNS jsonb
STABLE LANGUAGE streams_admin AS $$
DECLARE
    target pg_class := (SELECT c FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                        WHERE nspname = wanted_schema AND relname = wanted_table AND relkind IN ('r', 'p'));
BEGIN
    IF target.oid IS NULL THEN
        RAISE undefined_table USING
            MESSAGE = format('table %I.%I does not exist', wanted_schema, wanted_table),
            HINT = 'A comparison needs a table at both ends. Names are folded to lower case unless quoted.';
    ELSIF NOT has_table_privilege(streams_catalog.caller(), target.oid, 'SELECT') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for table %I.%I', wanted_schema, wanted_table),
            HINT = format('Grant SELECT on it to role %s.', streams_catalog.caller());
    END IF;
    RETURN jsonb_build_object(
        'database', streams_catalog.global_name(), 'is_partitioned', target.relkind = 'p',
        'columns', streams_catalog.compared_columns(target.oid), 'keys', streams_catalog.row_keys(target.oid),
        'code_settings', (
            SELECT streams_catalog.code_settings(0) || jsonb_build_object(
                'search_path', streams_catalog.safe_search_path(target.relowner, target.relnamespace))
            WHERE (streams_catalog.code_dependence(target.oid)).on_settings OR EXISTS (
                SELECT FROM streams_catalog.table_tree(target.oid) t
                WHERE relhastriggers OR EXISTS (SELECT FROM pg_attrdef WHERE adrelid = t.oid))),
        'plans_need_path', (streams_catalog.code_dependence(target.oid)).on_path,
        'captures_tagged', EXISTS (
            SELECT FROM streams_catalog.effective_rule JOIN streams_catalog.local_capture USING (process_id)
            WHERE include_tagged_lcr AND coalesce(schema_name = wanted_schema, true)
              AND coalesce(object_name = wanted_table, true)
              AND rule_type IS DISTINCT FROM 'DDL' AND (NOT is_negative OR bound_condition IS NULL)
            GROUP BY process_id HAVING NOT bool_or(is_negative)));
END
$$;

-- Waits until the streams from here to a database have delivered all that has committed. Returns DRAINED, NONE if
-- there is no such stream, or else what holds it up.
CREATE FUNCTION streams_catalog.receiver_drain(destination text) RETURNS text LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_adm.wait_for_sync(destination);
    RETURN 'DRAINED';
EXCEPTION
    WHEN undefined_object THEN
        RETURN 'NONE';
    WHEN object_not_in_prerequisite_state THEN
        RETURN SQLERRM;
END
$$;

CREATE FUNCTION streams_catalog.run_on_servers(
    role regrole, tag bytea, local_server oid, local_path text, local_sql text,
    remote_server oid, remote_path text, remote_sql text, OUT here text, OUT there text)
LANGUAGE c AS 'MODULE_PATHNAME';

CREATE TYPE streams_catalog.side_column AS (
    name text,
    type text,
    is_generated boolean,
    is_updatable boolean,
    -- The column of the row `t`, as text that is the same at both ends if the values are.
    as_text text,
    -- For a key: the type of its bounds, or NULL if the ends sort it differently and so go by the bytes of its text.
    bound_type text,
    -- For a key: the operator that finds it in an index, or NULL if the ends' types differ.
    equals text
);

CREATE TYPE streams_catalog.side AS (
    database text,
    -- 0 for this database.
    server oid,
    is_bare boolean,
    table_name text,
    -- The table as a FROM item, without the tables that inherit from it.
    source text,
    captures_tagged boolean,
    -- The key's come first.
    columns streams_catalog.side_column[],
    key_length int,
    -- For the table's own code; NULL if it has none.
    code_settings jsonb,
    plans_need_path boolean
);

-- Adds to a table's description how its database is reached. A bare one goes by its link's name.
CREATE FUNCTION streams_catalog.reached_by(described jsonb, server oid, bare_name text) RETURNS jsonb
IMMUTABLE LANGUAGE sql AS $$
    SELECT described || jsonb_build_object('server', server, 'is_bare', bare_name IS NOT NULL,
                                           'database', coalesce(bare_name, described ->> 'database'))
$$;

CREATE FUNCTION streams_catalog.make_side(table_name text, own jsonb, other jsonb, names text[], key_length int)
RETURNS streams_catalog.side STABLE LANGUAGE sql AS $$
    SELECT own ->> 'database', (own ->> 'server')::oid, own -> 'is_bare' = 'true', table_name,
           CASE WHEN (own -> 'is_partitioned')::boolean THEN '' ELSE 'ONLY ' END || table_name || ' AS t',
           (own -> 'captures_tagged')::boolean,
           array_agg((
               name, mine ->> 'type', mine ? 'is_generated',
               NOT mine ?| '{is_generated,is_fixed}' AND place > key_length,
               format(CASE WHEN mine ? 'is_number' AND theirs ? 'is_number' AND NOT are_integers
                                AND (mine -> 'type', mine -> 'modifier')
                                    IS DISTINCT FROM (theirs -> 'type', theirs -> 'modifier')
                           -- PostgreSQL 12 has no trim_scale.
                           THEN $sql$regexp_replace(t.%I::numeric::text, '\.0+$|(\.\d*[1-9])0+$', '\1')$sql$
                           ELSE 't.%I::text' END, name),
               CASE WHEN are_integers THEN 'bigint'
                    WHEN mine -> 'ordering' = theirs -> 'ordering' THEN mine ->> 'type' END,
               CASE WHEN mine -> 'ordering' = theirs -> 'ordering' OR mine -> 'type' = theirs -> 'type'
                         OR mine ->> 'type' IN ('text', 'character varying')
                    THEN coalesce(mine ->> 'equals', '=') END
           )::streams_catalog.side_column ORDER BY place),
           key_length, nullif(own -> 'code_settings', 'null'), own -> 'plans_need_path' = 'true'
    FROM unnest(names) WITH ORDINALITY AS listed (name, place),
    LATERAL (SELECT own -> 'columns' -> name, other -> 'columns' -> name) AS pair (mine, theirs),
    LATERAL (SELECT coalesce(mine ->> 'ordering' = 'integer' AND theirs ->> 'ordering' = 'integer', false))
        AS kind (are_integers)
$$;

-- A comparison as its tables are now.
CREATE TYPE streams_catalog.comparison_plan AS (
    comparison streams_catalog.comparison, here streams_catalog.side, there streams_catalog.side);

CREATE FUNCTION streams_catalog.plan_comparison(target streams_catalog.comparison)
RETURNS streams_catalog.comparison_plan LANGUAGE plpgsql AS $$
DECLARE
    server oid := streams_catalog.find_link(target.link_name);
    bare_name text := CASE WHEN streams_catalog.is_bare(target.link_name) THEN target.link_name END;
    question constant text := 'SELECT streams_catalog.receiver_describe_table($1, $2)';
    far_name text[] := ARRAY[target.remote_schema_name, target.remote_object_name];
    tables text[] := ARRAY[format('%I.%I', target.schema_name, target.object_name),
                           format('%I.%I', target.remote_schema_name, target.remote_object_name)];
    ends jsonb[] := ARRAY[
        streams_catalog.reached_by(
            streams_catalog.receiver_describe_table(target.schema_name, target.object_name), 0, NULL),
        streams_catalog.reached_by(CASE WHEN bare_name IS NULL
            THEN streams_catalog.query_link(server, streams_catalog.caller(), question, VARIADIC far_name)
            ELSE streams_catalog.query_bare(server, streams_catalog.caller(), question, '', VARIADIC far_name)
            END::jsonb, server, bare_name)];
    names text[] := target.key_columns || ARRAY(
        SELECT name FROM unnest(coalesce(target.column_names, ARRAY(SELECT jsonb_object_keys(ends[1] -> 'columns'))))
            AS name
        WHERE name <> ALL (target.key_columns) GROUP BY name ORDER BY name);
    missing text;
BEGIN
    FOR side IN 1..2 LOOP
        SELECT string_agg(quote_ident(name), ', ') INTO missing FROM unnest(names) AS name
        WHERE NOT ends[side] -> 'columns' ? name;
        IF missing IS NOT NULL THEN
            RAISE undefined_column USING
                MESSAGE = format('table %s at %s has no column %s', tables[side], ends[side] ->> 'database', missing),
                HINT = 'Name the columns that both tables have in column_list.';
        ELSIF NOT EXISTS (SELECT FROM jsonb_array_elements(ends[side] -> 'keys') AS key
                          WHERE to_jsonb(target.key_columns) @> (key -> 'columns')) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('table %s at %s has no key on (%s)', tables[side], ends[side] ->> 'database',
                                 array_to_string(target.key_columns, ', ')),
                HINT = 'Give it a primary key, or a unique index on NOT NULL columns.';
        END IF;
    END LOOP;
    RETURN (target,
            streams_catalog.make_side(tables[1], ends[1], ends[2], names, cardinality(target.key_columns)),
            streams_catalog.make_side(tables[2], ends[2], ends[1], names, cardinality(target.key_columns)));
END
$$;

CREATE FUNCTION streams_catalog.code_path(side streams_catalog.side) RETURNS text IMMUTABLE LANGUAGE sql
RETURN CASE WHEN side.plans_need_path THEN side.code_settings ->> 'search_path' END;

CREATE FUNCTION streams_catalog.run_at_sides(
    plan streams_catalog.comparison_plan, local_sql text, remote_sql text, tag bytea DEFAULT NULL,
    OUT here text, OUT there text)
LANGUAGE sql AS $$
    SELECT * FROM streams_catalog.run_on_servers(
        streams_catalog.caller(), tag, (plan.here).server, streams_catalog.code_path(plan.here), local_sql,
        (plan.there).server, streams_catalog.code_path(plan.there), remote_sql)
$$;

CREATE FUNCTION streams_catalog.run_plan(
    plan streams_catalog.comparison_plan, local_sql text, remote_sql text, OUT here json, OUT there json)
LANGUAGE sql AS $$
    SELECT here::json, there::json FROM streams_catalog.run_at_sides(plan, local_sql, remote_sql)
$$;

-- What receiver_drain says of the streams that leave each side for the other. Those of a bare side start here.
CREATE FUNCTION streams_catalog.drain_streams(plan streams_catalog.comparison_plan, OUT outward text, OUT inward text)
LANGUAGE plpgsql AS $$
DECLARE
    is_written boolean := (plan.there).is_bare AND streams_catalog.has_remote_apply((plan.there).database);
BEGIN
    outward := CASE WHEN (plan.there).is_bare AND NOT is_written THEN 'NONE'
        ELSE streams_catalog.receiver_drain((plan.there).database) END;
    inward := CASE
        WHEN (plan.here).is_bare OR is_written THEN 'NONE'
        WHEN (plan.there).is_bare THEN streams_catalog.receiver_drain((plan.there).database)
        ELSE (streams_catalog.run_at_sides(
            plan, NULL, format('SELECT streams_catalog.receiver_drain(%L)', (plan.here).database))).there END;
END
$$;
