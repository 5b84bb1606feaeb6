-- The far end's half of running a source's DDL: see far_ddl.h and ddl/execution.cpp. All of this is lent there.

-- The users' objects of the kinds that have privileges, or a name that the server chooses.
CREATE VIEW streams_catalog.made_object AS
SELECT * FROM (
    SELECT tableoid, oid, xmin FROM pg_catalog.pg_class
    UNION ALL SELECT tableoid, oid, xmin FROM pg_catalog.pg_proc
    UNION ALL SELECT tableoid, oid, xmin FROM pg_catalog.pg_type
    UNION ALL SELECT tableoid, oid, xmin FROM pg_catalog.pg_namespace
    UNION ALL SELECT tableoid, oid, xmin FROM pg_catalog.pg_constraint
    UNION ALL SELECT tableoid, oid, xmin FROM pg_catalog.pg_statistic_ext) AS listed (class, object, writer)
WHERE object >= 16384;

CREATE FUNCTION streams_catalog.runner_of(request jsonb) RETURNS regrole LANGUAGE plpgsql AS $$
DECLARE
    me regrole := streams_catalog.caller();
    role regrole := to_regrole(quote_ident(request ->> 'role'));
BEGIN
    IF streams_catalog.is_superuser(me) AND request -> 'is_by_superuser' = 'false' THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s could run as a superuser: role %s is none at the source, but the link''s user is one',
                             request ->> 'command_type', request ->> 'role'),
            HINT =
                'Give the link a user that is no superuser. Then retry the transaction with apply_adm.execute_error.';
    END IF;
    RETURN CASE WHEN streams_catalog.can_become(me, role) THEN role ELSE me END;
END
$$;

-- Sets them until the transaction ends, and returns what they were. Few statements depend on a locale, so one that this
-- machine lacks must not stop them all.
CREATE FUNCTION streams_catalog.swap_settings(settings jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    former jsonb := (SELECT pg_catalog.jsonb_object_agg(name, pg_catalog.current_setting(name, true))
                     FROM pg_catalog.jsonb_object_keys(settings) AS name);
    setting record;
BEGIN
    FOR setting IN SELECT * FROM pg_catalog.jsonb_each_text(settings) LOOP
        BEGIN
            PERFORM pg_catalog.set_config(setting.key, setting.value, true);
        EXCEPTION WHEN invalid_parameter_value THEN
            IF NOT pg_catalog.starts_with(setting.key, 'lc_') THEN
                RAISE;
            END IF;
        END;
    END LOOP;
    RETURN former;
END
$$;

-- Runs the texts as the role. False if their object is absent, and may be. A text's names are looked up again here,
-- where the same search_path may lead elsewhere: the subject's own name must then lead to its schema, if it is given.
CREATE FUNCTION streams_catalog.run_texts(
    texts text[], runner name, settings jsonb, may_be_absent boolean, subject streams_catalog.scope, creates boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    named pg_catalog.text := pg_catalog.quote_ident(subject.object_name);
    former pg_catalog.jsonb;
    found_in pg_catalog.text;
    statement pg_catalog.text;
BEGIN
    PERFORM pg_catalog.set_config('role', runner, true);
    former := streams_catalog.swap_settings(settings);
    found_in := CASE WHEN creates THEN pg_catalog.current_schema() ELSE (
        SELECT nspname FROM pg_catalog.pg_namespace n
        JOIN pg_catalog.pg_class c ON relnamespace OPERATOR(pg_catalog.=) n.oid
        WHERE c.oid OPERATOR(pg_catalog.=) pg_catalog.to_regclass(named)::pg_catalog.oid) END;
    IF found_in OPERATOR(pg_catalog.<>) subject.schema_name THEN
        RAISE wrong_object_type USING
            MESSAGE = pg_catalog.format('the statement was about schema %s at the source, but here its text means %s',
                                        subject.schema_name, found_in),
            HINT =
                'Retry the transaction with apply_adm.execute_error and a user_procedure that rewrites its ddl_text.';
    END IF;
    FOREACH statement IN ARRAY texts LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM streams_catalog.swap_settings(former);
    PERFORM pg_catalog.set_config('role', 'none', true);
    RETURN true;
EXCEPTION WHEN undefined_table OR undefined_object OR undefined_function THEN
    IF NOT may_be_absent THEN
        RAISE;
    END IF;
    RETURN false;
END
$$;

-- The source is about to send the table's rows anew.
CREATE FUNCTION streams_catalog.refuse_to_lose_data(relation regclass, replaced_rows bigint, resent jsonb) RETURNS void
STRICT LANGUAGE plpgsql AS $$
DECLARE
    own_column name := (
        SELECT min(attname::text) FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
          AND attgenerated = '' AND resent <> '[]' AND NOT resent ? attname::text);
    rows_here bigint := CASE WHEN replaced_rows >= 0 THEN streams_catalog.execute_as(
        streams_catalog.caller(), format('SELECT count(*) FROM %s', relation)) END;
BEGIN
    IF own_column IS NOT NULL OR rows_here > replaced_rows THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('ALTER TABLE would lose %s of %s, since the source sends its rows anew',
                             coalesce('the values of column ' || quote_ident(own_column), 'rows'), relation),
            HINT = 'Move what only the destination has to another table, retry the transaction with '
                   'apply_adm.execute_error, and put it back.';
    END IF;
END
$$;

-- Returns the named_parts that it has made, if the request "lists_parts".
CREATE FUNCTION streams_catalog.run_sent_ddl(request jsonb) RETURNS jsonb SET client_min_messages = error
LANGUAGE plpgsql AS $$
DECLARE
    access jsonb := nullif(request -> 'access', 'null');
    subject streams_catalog.scope := jsonb_populate_record(NULL::streams_catalog.scope, request);
    command text := request ->> 'command_type';
    -- Whether the text leaves it to the search_path to find the subject.
    is_looked_up boolean := request -> 'is_users_text' = 'false' AND strpos(
        translate(lower(request -> 'texts' ->> 0), E'" \n', ''),
        translate(lower(subject.schema_name), '" ', '') || '.') = 0;
    older oid[] := ARRAY(SELECT object FROM streams_catalog.made_object
                         WHERE request -> 'lists_parts' = 'true' OR command ^@ 'CREATE ' OR command = 'ALTER TABLE');
    runner regrole;
    classes oid[];
    objects oid[];
BEGIN
    PERFORM streams_catalog.make_roles(access -> 'roles', streams_catalog.caller()) WHERE access IS NOT NULL;
    runner := streams_catalog.runner_of(request);
    IF NOT streams_catalog.run_texts(
        ARRAY(SELECT jsonb_array_elements_text(request -> 'texts')), pg_get_userbyid(runner),
        (request -> 'settings') || jsonb_build_object(
            'search_path', concat_ws(', ', nullif(request #>> '{settings,search_path}', ''), 'pg_temp')),
        (request -> 'may_be_absent')::boolean,
        CASE WHEN is_looked_up AND command ~ '^(CREATE|ALTER|DROP) (TABLE|VIEW|SEQUENCE|MATERIALIZED VIEW)$'
            THEN subject END,
        command ^@ 'CREATE ') THEN
        RETURN '[]';
    END IF;
    PERFORM streams_catalog.refuse_to_lose_data(
        to_regclass(streams_catalog.scope_name(subject)), coalesce((request ->> 'replaced_rows')::bigint, -1),
        CASE request -> 'is_users_text' WHEN 'true' THEN '[]' ELSE request -> 'resent_columns' END)
    WHERE command = 'ALTER TABLE';

    SELECT array_agg(class), array_agg(object) INTO classes, objects FROM streams_catalog.made_object
    WHERE older <> '{}' AND age(writer) <= 0 AND object NOT IN (SELECT unnest(older));
    PERFORM streams_catalog.take_source_defaults(access, runner, classes, objects)
    WHERE access IS NOT NULL AND objects IS NOT NULL;
    RETURN to_jsonb(ARRAY(SELECT part FROM streams_catalog.named_parts(objects, objects, objects) AS part
                          WHERE request -> 'lists_parts' = 'true'));
END
$$;
