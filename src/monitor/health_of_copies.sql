-- health_check: what a set-up has left undone at this destination, since the link's user was not allowed to do it.

-- Those of the statements that are still needed, after those that make the roles that they name.
CREATE FUNCTION streams_catalog.still_undone(address jsonb, access jsonb, actor regrole, statements text[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    needed text;
BEGIN
    needed := CASE
        WHEN access IS NOT NULL THEN (
            SELECT string_agg(text, E'\n' ORDER BY ordinality)
            FROM unnest(streams_catalog.steps_toward(access, actor)) WITH ORDINALITY AS step,
                 streams_catalog.step_text((grantor, statement, takes_from_public)) AS text
            WHERE text = ANY (statements))
        WHEN (streams_catalog.find_object(address)).object IS NULL THEN array_to_string(statements, E'\n') END;
    -- Rolling back frees the lock on the object, of which there may be thousands.
    RAISE SQLSTATE '55S99';
EXCEPTION WHEN SQLSTATE '55S99' THEN
    RETURN (SELECT coalesce(string_agg(format(E'SELECT %L WHERE to_regrole(%L) IS NULL \\gexec\n',
                                              'CREATE ROLE ' || quote_ident(name), quote_ident(name)), ''), '')
            FROM (SELECT DISTINCT streams_catalog.roles_in(access)) AS named (name)
            WHERE to_regrole(quote_ident(name)) IS NULL) || needed;
END
$$;

-- A finding lasts while its statement is still the one that is needed. A link that is down has findings of its own.
CREATE FUNCTION streams_catalog.undone_findings() RETURNS SETOF streams_catalog.finding LANGUAGE plpgsql AS $$
DECLARE
    undone streams_catalog.undone_definition;
    link text;
    needed text;
BEGIN
    FOR undone IN SELECT * FROM streams_catalog.undone_definition JOIN streams_catalog.process ON process_id = apply_id
                  WHERE failures = 0 OR NOT streams_catalog.is_remote(apply_id) LOOP
        link := (SELECT link_name FROM streams_catalog.remote_apply WHERE process_id = undone.apply_id);
        BEGIN
            needed := streams_catalog.ask_target(
                undone.apply_id, 'SELECT streams_catalog.still_undone($1::jsonb, $2::jsonb, $3::oid, $4::text[])',
                undone.address::text, undone.access::text, undone.actor::oid::text, undone.statements::text);
        EXCEPTION WHEN connection_exception THEN
            CONTINUE;
        END;
        CONTINUE WHEN needed IS NULL;
        RETURN NEXT (
            'WARNING'::text,
            format('%s %s', undone.address ->> 'type',
                   (SELECT string_agg(quote_ident(name), '.')
                    FROM jsonb_array_elements_text(undone.address -> 'object_names') AS name)),
            coalesce('could not be copied: ' || undone.error_message,
                     format('lacks the source''s owner, privileges or settings, which %s may not give it',
                            coalesce('the user of link ' || link, 'role ' || undone.actor))),
            CASE WHEN link IS NULL
                THEN streams_catalog.remark('Run this as a superuser.', streams_catalog.locally(needed))
                 ELSE streams_catalog.remark('Run this at the destination, as a superuser.', needed) END);
    END LOOP;
END
$$;
