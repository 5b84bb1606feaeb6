-- compare_database: all that a stream covers, in one call, while the source is being written.
--
-- The ends are read at different moments, so a difference counts only if it is still there after the stream has
-- delivered what it held. Nothing is stored, and the destination is only read.

-- What must be known of each end before anything is compared.
CREATE FUNCTION streams_catalog.outline_of_database() RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_build_object(
        'major', current_setting('server_version_num')::int / 10000, 'database', quote_ident(current_database()),
        'relations', (SELECT count(*) FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'S')),
        'built_in', ARRAY(SELECT pg_identify_object_as_address(class, object, 0)
                          FROM streams_catalog.regranted_built_in))
$$;

CREATE FUNCTION streams_catalog.receiver_comparison_terms() RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN streams_catalog.outline_of_database() || jsonb_build_object(
        'kept', streams_catalog.stream_roles(streams_catalog.caller()),
        'captures_ddl', EXISTS (SELECT FROM streams_catalog.capture_scope WHERE rule_type IS DISTINCT FROM 'DML'));
END
$$;

-- What a propagation carries: what maintain_* was asked for, or else what the rules of its queue's captures name.
CREATE FUNCTION streams_catalog.carried_scopes(sender streams_catalog.process) RETURNS streams_catalog.scope[]
STABLE LANGUAGE sql AS $$
    SELECT coalesce(nullif(streams_catalog.maintained_scopes(sender.process_id), '{}'), ARRAY(
        SELECT DISTINCT (r.schema_name, r.object_name)::streams_catalog.scope
        FROM streams_catalog.process p JOIN streams_catalog.effective_rule r USING (process_id)
        WHERE streams_type = 'CAPTURE' AND queue_id = sender.queue_id AND NOT is_negative))
$$;

-- The present and the former names of what replicated statements have renamed at a capture's source.
CREATE FUNCTION streams_catalog.renamed_scopes(capture_id int)
RETURNS TABLE (scope streams_catalog.scope, former_scope streams_catalog.scope) STABLE LANGUAGE sql AS $$
    SELECT scope, former_scope FROM streams_catalog.renamed_source_table WHERE process_id = capture_id
    UNION
    SELECT CASE WHEN table_id IS NULL THEN (present_schema, NULL)::streams_catalog.scope
                ELSE streams_catalog.scope_of(table_id) END,
           (schema_name, CASE WHEN table_id IS NOT NULL THEN object_name END)::streams_catalog.scope
    FROM streams_catalog.former_name
    WHERE (table_id IS NULL OR EXISTS (SELECT FROM pg_class WHERE oid = table_id))
      AND NOT streams_catalog.is_downstream(capture_id)
$$;

-- Rules go on matching a table or a schema after a replicated rename.
CREATE FUNCTION streams_catalog.with_renamed(scopes streams_catalog.scope[], capture_id int)
RETURNS streams_catalog.scope[] STABLE LANGUAGE sql AS $$
    SELECT scopes || ARRAY(SELECT DISTINCT scope FROM streams_catalog.renamed_scopes(capture_id)
                           WHERE streams_catalog.any_covers(scopes, former_scope))
$$;

CREATE FUNCTION streams_catalog.missing_scopes(scopes jsonb) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT jsonb_agg(s) FROM unnest(streams_catalog.scopes_from(scopes)) AS s
    WHERE streams_catalog.missing_object(s) IS NOT NULL
$$;

CREATE FUNCTION streams_catalog.missing_at(source streams_catalog.source, scopes streams_catalog.scope[])
RETURNS streams_catalog.scope[] STABLE LANGUAGE sql AS $$
    SELECT streams_catalog.scopes_from(streams_catalog.ask_source(
        source, 'SELECT streams_catalog.missing_scopes($1::jsonb)', to_jsonb(scopes)::text)::jsonb)
$$;

-- The terms of comparing one stream, which most of the functions for that take. With no `sender`, there is only a link,
-- and the whole databases are compared. `schemas` narrows either.
CREATE FUNCTION streams_catalog.comparison_terms(link text, sender streams_catalog.process,
                                                 schemas streams_catalog.scope[])
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    source streams_catalog.source := streams_catalog.source_behind(sender.process_id);
    capture int := coalesce(
        (SELECT capture_id FROM streams_catalog.destination WHERE propagation_id = sender.process_id),
                            (SELECT min(process_id) FROM streams_catalog.process
                             WHERE streams_type = 'CAPTURE' AND queue_id = sender.queue_id HAVING count(*) = 1));
    near jsonb;
    far jsonb := streams_catalog.ask_destination(streams_catalog.find_destination(link), streams_catalog.caller(),
                                            'SELECT streams_catalog.receiver_comparison_terms()', VARIADIC '{}');
    scopes streams_catalog.scope[] := CASE WHEN sender.process_id IS NULL THEN ARRAY[streams_catalog.global_scope()]
                                           ELSE streams_catalog.carried_scopes(sender) END;
BEGIN
    -- Nobody sees more of a source than their own login there shows.
    source.role := streams_catalog.caller();
    near := streams_catalog.ask_source(source, 'SELECT streams_catalog.outline_of_database()');
    scopes := streams_catalog.with_renamed(scopes, capture);
    IF schemas IS NOT NULL THEN
        scopes := ARRAY(SELECT s FROM unnest(schemas) AS s WHERE streams_catalog.any_covers(scopes, s)
                        UNION SELECT s FROM unnest(scopes) AS s WHERE streams_catalog.any_covers(schemas, s));
    END IF;
    RETURN far || near - 'major' || jsonb_build_object(
        'link', link, 'source', source, 'source_database', source.name, 'scopes', scopes, 'sender', sender.process_id,
        'queue', (SELECT destination_identity FROM streams_catalog.propagation WHERE process_id = sender.process_id),
        'capture', capture, 'is_maintained',
        sender.process_id IN (SELECT propagation_id FROM streams_catalog.destination),
        'two_way', source.server = 0 AND EXISTS (SELECT FROM streams_catalog.apply
                                                 WHERE source_database = streams_catalog.database_behind(link)),
        'mixed', far -> 'major' <> near -> 'major',
        'built_in', CASE WHEN streams_catalog.global_scope() = ANY (scopes)
                         THEN (far -> 'built_in') || (near -> 'built_in') ELSE '[]' END);
END
$$;

-- The final shape of each table in the scopes.
CREATE FUNCTION streams_catalog.table_shapes(terms jsonb) RETURNS jsonb SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    sent jsonb[] := '{}';
    source streams_catalog.source := streams_catalog.compared_source(terms);
    -- By name, since after a gap the source may be another server.
    former_names jsonb := (
        SELECT jsonb_object_agg(scope::text, names)
        FROM (SELECT scope, jsonb_agg(ARRAY[(former_scope).schema_name, (former_scope).object_name]) AS names
              FROM streams_catalog.renamed_source_table WHERE process_id = (terms ->> 'capture')::int
              GROUP BY scope) AS renamed);
    schemas jsonb := streams_catalog.schema_facts((terms ->> 'capture')::int);
    shape jsonb;
    process int;
BEGIN
    FOR shape IN SELECT jsonb_array_elements(streams_catalog.ask_source(source, $sql$
        SELECT jsonb_agg(streams_catalog.source_shape(id) ORDER BY id)
        FROM streams_catalog.copied_tables(streams_catalog.scopes_from($1::jsonb)) AS id$sql$,
            terms ->> 'scopes')::jsonb)
    LOOP
        IF source.server <> 0 THEN
            SELECT shape || jsonb_build_object('former_names', coalesce(former_names -> scope::text, '[]')
                                               || streams_catalog.names_in_former_schemas(schemas, shape))
            INTO shape FROM jsonb_populate_record(NULL::streams_catalog.scope, shape) AS scope;
        END IF;
        FOREACH process IN ARRAY array_remove(ARRAY[terms ->> 'capture', terms ->> 'sender']::int[], NULL) LOOP
            shape := streams_catalog.shape_after_rules(shape, process, terms ->> 'source_database');
        END LOOP;
        sent := sent || shape;
    END LOOP;
    -- The destination has no say in which table is read here, nor in which filters are trusted.
    RETURN (SELECT coalesce(
        jsonb_agg(final || jsonb_build_object('relation', own -> 'relation', 'source_name', own -> 'source_name',
                                              'leaves', own -> 'leaves', 'own_filters', own -> 'filters')), '[]')
            FROM ROWS FROM (unnest(sent), jsonb_array_elements(streams_catalog.query_link(
                streams_catalog.find_receiver(terms ->> 'link'), streams_catalog.caller(),
                'SELECT streams_catalog.receiver_final_shapes($1::jsonb, $2::jsonb)', terms::text,
                to_jsonb(sent)::text)::jsonb))
                AS ends (own, final));
END
$$;

-- The definitions of a table that rules transform or discard are meant to differ.
CREATE FUNCTION streams_catalog.with_left_out(terms jsonb, shapes jsonb) RETURNS jsonb STABLE LANGUAGE sql AS $$
    SELECT terms || jsonb_build_object('left_out', ARRAY(
        SELECT unnest(ARRAY[jsonb_populate_record(NULL::streams_catalog.scope, shape -> 'source_name'),
                            (shape ->> 'schema_name', shape ->> 'object_name')::streams_catalog.scope])
        FROM jsonb_array_elements(shapes) AS shape WHERE shape ?| '{is_transformed,is_discarded}'))
$$;

CREATE FUNCTION streams_catalog.without_partitions_of_missing(terms jsonb, found streams_catalog.difference[])
RETURNS SETOF streams_catalog.difference STABLE LANGUAGE sql AS $$
    SELECT * FROM unnest(found) WHERE object_type <> 'table' OR object_name NOT IN (
        SELECT unnest(streams_catalog.ask_source(streams_catalog.compared_source(terms), $sql$
            WITH missing AS MATERIALIZED (SELECT name, to_regclass(name) AS id FROM unnest($1::text[]) AS name)
            SELECT array_agg(name) FROM missing
            WHERE pg_partition_root(id) <> id AND pg_partition_root(id) IN (SELECT id FROM missing)$sql$,
            ARRAY(SELECT object_name FROM unnest(found)
                  WHERE object_type = 'table' AND difference = 'is missing at the destination')::text)::text[]))
$$;

-- Those that are still there once the stream has delivered the DDL that was on its way.
CREATE FUNCTION streams_catalog.lasting_definition_differences(terms jsonb) RETURNS SETOF streams_catalog.difference
LANGUAGE plpgsql AS $$
DECLARE
    found streams_catalog.difference[] := ARRAY(SELECT streams_catalog.definition_differences(terms));
BEGIN
    IF found <> '{}' AND streams_catalog.receiver_drain(terms ->> 'link') = 'DRAINED' THEN
        found := ARRAY(SELECT d FROM streams_catalog.definition_differences(terms) AS d
                       WHERE (d.object_type, d.object_name) IN (SELECT object_type, object_name FROM unnest(found)));
    END IF;
    RETURN QUERY SELECT * FROM streams_catalog.without_partitions_of_missing(terms, found);
END
$$;

-- At the destination: the values of the sequences that a parcel names, in its order; null for one that is missing.
CREATE FUNCTION streams_catalog.receiver_read_sequences(parcel jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN (SELECT jsonb_object_agg(name, jsonb_build_array(last_value, is_called))
            FROM streams_catalog.open_parcel(parcel, streams_catalog.caller()),
                 streams_catalog.read_sequence(sequence_id, may_wait => true)
            WHERE has_sequence_privilege(streams_catalog.caller(), sequence_id, 'SELECT, USAGE'));
END
$$;

-- At the source: a parcel of the sequences that a stream carries, in which each also has its step and whether it
-- cycles. `requests` are those of sequence_requests, or NULL for all.
CREATE FUNCTION streams_catalog.compared_sequences(scopes jsonb, requests jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_agg(jsonb_build_array(nspname, relname, last_value, is_called, seqincrement, seqcycle))
    FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace,
         streams_catalog.read_sequence(c.oid, may_wait => true)
    WHERE relpersistence = 'p' AND NOT streams_catalog.is_internal_schema(nspname)
      AND (nspname = ANY (ARRAY(SELECT DISTINCT schema_name FROM unnest(streams_catalog.scopes_from(scopes)))))
          IS NOT FALSE
      AND has_sequence_privilege(streams_catalog.caller(), seqrelid, 'SELECT, USAGE')
      AND (requests IS NULL OR c.oid IN (SELECT sequence_id FROM jsonb_array_elements(requests) AS request,
                                                                 streams_catalog.requested_sequences(request)))
$$;

CREATE FUNCTION streams_catalog.sequences_now(terms jsonb) RETURNS jsonb LANGUAGE sql AS $$
    SELECT streams_catalog.ask_source(
        streams_catalog.compared_source(terms), 'SELECT streams_catalog.compared_sequences($1::jsonb, $2::jsonb)',
        terms ->> 'scopes', CASE WHEN terms ->> 'sender' IS NOT NULL THEN to_jsonb(ARRAY(
            SELECT request FROM streams_catalog.sequence_requests((terms ->> 'sender')::int)))::text END)::jsonb
$$;

-- Those of the parcel's sequences that, at the destination, have not reached its values or have passed the present
-- ones.
CREATE FUNCTION streams_catalog.astray_sequences(terms jsonb, parcel jsonb)
RETURNS TABLE (name text, own_value bigint, far_value bigint, is_behind boolean) LANGUAGE plpgsql AS $$
DECLARE
    far jsonb := streams_catalog.ask_destination(streams_catalog.find_destination(terms ->> 'link'),
                                            streams_catalog.caller(),
                                            'SELECT streams_catalog.receiver_read_sequences($1::jsonb)', parcel::text);
BEGIN
    RETURN QUERY
    SELECT sent.name, last_value, there.value, lags
    FROM (SELECT format('%I.%I', item ->> 0, item ->> 1), (item ->> 2)::bigint, (item ->> 3)::boolean
          FROM jsonb_array_elements(parcel) AS item) AS sent (name, value, is_used)
    JOIN (SELECT format('%I.%I', item ->> 0, item ->> 1), (item ->> 2)::bigint, (item ->> 3)::boolean,
                 sign((item ->> 4)::numeric), (item ->> 5)::boolean
          FROM jsonb_array_elements(streams_catalog.sequences_now(terms)) AS item)
         AS present (name, last_value, is_called, way, cycles) ON present.name = sent.name,
         LATERAL (SELECT (far -> sent.name ->> 0)::bigint, (far -> sent.name ->> 1)::boolean) AS there (value, is_used),
         LATERAL (SELECT (there.value * way, there.is_used) < (sent.value * way, sent.is_used)) AS state (lags)
    -- One that cycles has no order, so it is judged only while it stands still.
    WHERE (lags OR (there.value * way, there.is_used) > (last_value * way, is_called))
      AND (NOT cycles OR sent.value = last_value);
END
$$;

-- Sequences follow with a delay, so those that lag are awaited until their job has run twice more.
CREATE FUNCTION streams_catalog.sequence_differences(terms jsonb) RETURNS SETOF streams_catalog.difference
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    parcel jsonb := CASE WHEN NOT (terms -> 'two_way')::boolean THEN streams_catalog.sequences_now(terms) END;
    looks timestamptz[] := '{}';
BEGIN
    WHILE parcel IS NOT NULL AND EXISTS (SELECT FROM streams_catalog.astray_sequences(terms, parcel)) LOOP
        looks := ARRAY(SELECT unnest(looks) UNION
                       SELECT next_look FROM streams_catalog.sequence_job WHERE process_id = (terms ->> 'sender')::int);
        IF streams_catalog.receiver_drain(terms ->> 'link') <> 'DRAINED' OR cardinality(looks) NOT IN (1, 2) THEN
            RETURN QUERY SELECT 50, 'sequence', name,
                format('is at %s at the source, but at %s at the destination', own_value, far_value),
                                streams_catalog.advice_at_source(
                                    format('SELECT streams_adm.sync_sequences(%L);', terms ->> 'link'), terms),
                false
                         FROM streams_catalog.astray_sequences(terms, parcel);
            RETURN;
        END IF;
        PERFORM pg_sleep(0.1), streams_catalog.pause(began);
    END LOOP;
END
$$;

CREATE FUNCTION streams_catalog.receiver_compare_large_objects(source text, described jsonb) RETURNS jsonb
LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    RETURN (SELECT jsonb_object_agg(id, difference) FROM streams_catalog.large_object_differences(source, described)
            WHERE difference IS NOT NULL);
END
$$;

CREATE FUNCTION streams_catalog.large_object_report(terms jsonb) RETURNS SETOF streams_catalog.difference
LANGUAGE plpgsql AS $$
DECLARE
    server oid := streams_catalog.find_destination(terms ->> 'link');
    source streams_catalog.source := streams_catalog.compared_source(terms);
    ids oid[] := streams_catalog.shared_large_objects(source, server, streams_catalog.caller());
BEGIN
    FOR start IN 1..cardinality(ids) BY 500 LOOP
        RETURN QUERY
        SELECT 60, 'large object', key,
               CASE value WHEN 'MISSING' THEN 'is missing at the destination'
                   WHEN 'GONE' THEN 'is only at the destination'
                          WHEN 'ACCESS' THEN 'its owner, privileges or comment differ'
                          WHEN 'OWN' THEN 'the destination has one of its own under this OID'
                          ELSE 'its contents differ, or cannot be read' END,
               CASE value WHEN 'OWN' THEN format(E'-- At the destination\nSELECT lo_unlink(%s);', key::oid)
                          ELSE streams_catalog.advice_at_source(
                              format('SELECT streams_adm.sync_large_objects(%L);', terms ->> 'link'), terms) END, false
        FROM jsonb_each_text(streams_catalog.ask_destination(
            server, streams_catalog.caller(), 'SELECT streams_catalog.receiver_compare_large_objects($1, $2::jsonb)',
            streams_catalog.origin_at(server, source.name),
            streams_catalog.offer_of(source, ids[start:start + 499], streams_catalog.caller()) ->> 'objects')::jsonb);
    END LOOP;
END
$$;

CREATE FUNCTION streams_catalog.stream_differences(link text, sender streams_catalog.process,
                                                   schemas streams_catalog.scope[])
RETURNS SETOF streams_catalog.difference LANGUAGE plpgsql AS $$
DECLARE
    state text := streams_catalog.receiver_drain(link);
    terms jsonb := streams_catalog.comparison_terms(link, sender, schemas);
    shapes jsonb := streams_catalog.table_shapes(terms);
BEGIN
    RETURN QUERY SELECT 0, 'stream', link, 'holds changes back, which count as differences: ' || state,
                        '-- Follow the advice of streams_adm.health_check at both ends.', true
                 WHERE state NOT IN ('DRAINED', 'NONE');
    RETURN QUERY SELECT *
        FROM streams_catalog.lasting_definition_differences(streams_catalog.with_left_out(terms, shapes));
    RETURN QUERY SELECT * FROM streams_catalog.row_differences(terms, shapes);
    RETURN QUERY SELECT * FROM streams_catalog.sequence_differences(terms);
    IF streams_catalog.global_scope() = ANY (streams_catalog.scopes_from(terms -> 'scopes')) THEN
        RETURN QUERY SELECT * FROM streams_catalog.large_object_report(terms);
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.compare_database(argument text, schema_names text[])
RETURNS TABLE (object_type text, object_name text, difference text, advice text) SET jit = off LANGUAGE plpgsql AS $$
DECLARE
    wanted text := streams_catalog.streams_name(streams_catalog.required(argument, 'destination_database'));
    schemas streams_catalog.scope[] :=
        CASE WHEN cardinality(schema_names) > 0 THEN streams_catalog.listed_scopes(schema_names, 'schema_names') END;
    senders int[] := coalesce(nullif(ARRAY(SELECT process_id FROM streams_catalog.senders_to(wanted)), '{}'), '{0}');
    missing text := (
        SELECT min(format('schema %I', schema_name)) FROM (
            SELECT s.schema_name FROM unnest(senders) AS id,
                 unnest(streams_catalog.missing_at(streams_catalog.source_behind(id), schemas)) AS s
            WHERE schemas IS NOT NULL GROUP BY 1 HAVING count(*) = cardinality(senders)) AS nowhere);
BEGIN
    PERFORM streams_catalog.check_read_committed('compare_database');
    IF missing IS NOT NULL THEN
        RAISE invalid_schema_name USING
            MESSAGE = missing || ' does not exist', HINT = 'Names are folded to lower case unless they are quoted.';
    ELSIF streams_catalog.as_of_now(format('SELECT streams_catalog.copy_is_under_way(%L)', wanted))::boolean THEN
        PERFORM streams_adm.wait_for_sync(wanted, '1 year');
    END IF;
    RETURN QUERY
    SELECT d.object_type, d.object_name, d.difference, d.advice FROM (
        SELECT DISTINCT found.*
        FROM unnest(senders) AS id
        LEFT JOIN streams_catalog.process sender ON process_id = id
        LEFT JOIN streams_catalog.senders_to(NULL) USING (process_id),
             streams_catalog.stream_differences(coalesce(link_name, wanted), sender, schemas) AS found) AS d
    ORDER BY place, d.object_type, d.object_name, d.difference;
END
$$;

CREATE FUNCTION comparison.compare_database(destination_database text, schema_names text DEFAULT NULL)
RETURNS TABLE (object_type text, object_name text, difference text, advice text) LANGUAGE streams_admin AS $$
BEGIN
    RETURN QUERY SELECT *
        FROM streams_catalog.compare_database(destination_database, streams_catalog.name_list(schema_names));
END
$$;
COMMENT ON FUNCTION comparison.compare_database(text, text) IS
    'At the source: how a destination differs in rows, definitions, privileges, settings, sequences, large objects '
    'and roles';

CREATE FUNCTION comparison.compare_database(destination_database text, schema_names text[])
RETURNS TABLE (object_type text, object_name text, difference text, advice text) LANGUAGE streams_admin AS $$
BEGIN
    RETURN QUERY SELECT * FROM streams_catalog.compare_database(destination_database, schema_names);
END
$$;
COMMENT ON FUNCTION comparison.compare_database(text, text[]) IS 'compare_database, with the schemas as an array';
