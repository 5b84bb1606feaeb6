-- The checks of add_group_member, which ask every member before anything changes.

-- What this database lacks in order to have streams with those members, and the workers and slots that it needs more.
CREATE FUNCTION streams_catalog.receiver_survey_member(request jsonb) RETURNS jsonb LANGUAGE streams_admin AS $$
DECLARE
    is_new boolean := request -> 'is_new';
    has_capture boolean := EXISTS (TABLE streams_catalog.other_member);
BEGIN
    PERFORM streams_catalog.check_is_administrator();
    PERFORM streams_catalog.check_is_from_member(request) WHERE NOT is_new;
    RETURN jsonb_build_object(
        'owner_name', pg_get_userbyid(streams_catalog.caller()),
        'findings', ARRAY(
            SELECT format(
                'role %s has no working database link that leads to %s. Call streams_adm.create_database_link',
                streams_catalog.caller(), name)
            FROM jsonb_array_elements_text(request -> 'peers') AS name WHERE streams_catalog.link_back(name) IS NULL
            UNION ALL
            SELECT format('the database is in group %s. Call streams_adm.drop_group there', name)
            FROM streams_catalog.own_group WHERE is_new
            UNION ALL
            SELECT format('%s is %s. Wait for that, or remove it', name, lower(state))
            FROM streams_catalog.group_member WHERE NOT is_new AND state <> 'ACTIVE'
            UNION ALL
            SELECT unnest(streams_catalog.refusal_of('SELECT streams_catalog.check_capture_settings()')
                          || streams_catalog.refusal_of('SELECT streams_catalog.check_owns_database()')) WHERE is_new),
        'server', extract(epoch FROM pg_postmaster_start_time()),
        'workers', 2 * jsonb_array_length(request -> 'peers') + (NOT has_capture)::int
                   + (NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
                                    AND backend_type = 'pg_streams manager'))::int,
        'slots', (NOT has_capture)::int,
        'used_workers', (SELECT count(*) FROM pg_stat_activity WHERE backend_type NOT IN (
            'client backend', 'autovacuum launcher', 'autovacuum worker', 'background writer', 'checkpointer',
            'walwriter', 'archiver', 'walsender', 'io worker', 'walsummarizer', 'parallel worker')),
        'used_slots', (SELECT count(*) FROM pg_replication_slots),
        'most_workers', current_setting('max_worker_processes')::int,
        'most_slots', current_setting('max_replication_slots')::int);
END
$$;

-- Raises with every finding in one message. Returns the name of the role that the new member's streams will have.
CREATE FUNCTION streams_catalog.check_new_member(new_name text, link text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    own jsonb := streams_catalog.query_link(
        streams_catalog.find_link(link), (SELECT owner FROM streams_catalog.own_group),
        'SELECT streams_catalog.receiver_survey_member($1::jsonb)',
        jsonb_build_object('is_new', true, 'peers', ARRAY(SELECT name FROM streams_catalog.group_member))::text);
    findings text[];
BEGIN
    WITH survey AS MATERIALIZED (
        SELECT new_name AS name, own AS answer, 0 AS for_copy
        UNION ALL
        SELECT name, streams_catalog.ask_member(name, 'survey_member',
                                                jsonb_build_object('is_new', false, 'peers', ARRAY[new_name])),
               (link_name IS NULL)::int
        FROM streams_catalog.group_member)
    SELECT array_agg(finding ORDER BY finding) INTO findings FROM (
        SELECT format('at %s, %s', name, jsonb_array_elements_text(answer -> 'findings')) FROM survey
        UNION ALL
        SELECT format('at %s, %s is %s, but must be at least %s. Raise it, and restart the server', min(name), setting,
                      min((answer -> ('most_' || kind))::int),
                      min((answer -> ('used_' || kind))::int) + sum((answer -> kind)::int + for_copy))
        FROM survey,
            (VALUES ('workers', 'max_worker_processes'), ('slots', 'max_replication_slots')) AS limits (kind, setting)
        GROUP BY answer -> 'server', setting
        HAVING min((answer -> ('used_' || kind))::int) + sum((answer -> kind)::int + for_copy)
               > min((answer -> ('most_' || kind))::int)
    ) AS found (finding);
    IF findings IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format(E'cannot add %s to the group:\n- %s', new_name, array_to_string(findings, E'\n- ')),
            HINT = 'Nothing has been changed. Fix these and repeat the call.';
    END IF;
    RETURN own ->> 'owner_name';
END
$$;
