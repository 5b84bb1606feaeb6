-- health_check: what a set-up has left undone at this destination, since the link's user was not allowed to do it.

-- A finding lasts while its statement is still the one that is needed.
CREATE FUNCTION streams_catalog.undone_findings() RETURNS SETOF streams_catalog.finding LANGUAGE plpgsql AS $$
DECLARE
    undone streams_catalog.undone_definition;
    needed text;
BEGIN
    FOR undone IN SELECT * FROM streams_catalog.undone_definition LOOP
        -- Rolling back frees the lock on the object, of which there may be thousands.
        BEGIN
            needed := CASE
                WHEN undone.access IS NOT NULL THEN (
                    SELECT string_agg(text, E'\n' ORDER BY ordinality)
                    FROM unnest(streams_catalog.steps_toward(undone.access, undone.actor)) WITH ORDINALITY AS step,
                         streams_catalog.step_text((grantor, statement, takes_from_public)) AS text
                    WHERE text = ANY (undone.statements))
                WHEN (streams_catalog.find_object(undone.address)).object IS NULL
                    THEN array_to_string(undone.statements, E'\n') END;
            RAISE SQLSTATE '55S99';
        EXCEPTION WHEN SQLSTATE '55S99' THEN
        END;
        CONTINUE WHEN needed IS NULL;
        RETURN NEXT (
            'WARNING'::text,
            format('%s %s', undone.address ->> 'type',
                   (SELECT string_agg(quote_ident(name), '.')
                    FROM jsonb_array_elements_text(undone.address -> 'object_names') AS name)),
            coalesce('could not be copied: ' || undone.error_message,
                     format('lacks the source''s owner, privileges or settings, which role %s may not give it',
                            undone.actor)),
            streams_catalog.remark('Run this as a superuser.', streams_catalog.locally(concat_ws(
                E'\n',
                (SELECT string_agg(format(E'SELECT %L WHERE to_regrole(%L) IS NULL \\gexec',
                                          'CREATE ROLE ' || quote_ident(name), quote_ident(name)), E'\n')
                 FROM (SELECT DISTINCT streams_catalog.roles_in(undone.access)) AS named (name)
                 WHERE to_regrole(quote_ident(name)) IS NULL),
                needed))));
    END LOOP;
END
$$;
