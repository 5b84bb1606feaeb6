-- At the destination: a resync whose snapshot shows a table under a name that it does not have here yet.
--
-- To the loads that looks like a lost table and a new one. But emptying the first would leave its views and foreign keys
-- with no rows, so it stays as it is, and the second fails.

-- Returns the failure, or NULL if the request is not of that kind. The load under the former name has just been begun.
CREATE FUNCTION streams_catalog.fail_overtaken_rename(the_load streams_catalog.load, request jsonb) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    former streams_catalog.scope := jsonb_populate_record(NULL::streams_catalog.scope, request -> 'former_name');
    lost streams_catalog.load;
BEGIN
    UPDATE streams_catalog.load l SET is_filled = true
    WHERE (apply_id, schema_name, object_name) = (the_load.apply_id, former.schema_name, former.object_name)
      AND state = 'LOADING' AND scn = (request ->> 'scn')::pg_lsn AND NOT keeps_definition AND definition IS NULL
      AND streams_catalog.target_id(l) IS NOT NULL
    RETURNING * INTO lost;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    -- Its changes up to the snapshot, held or still to come, are passed over: the next resync brings them.
    PERFORM streams_catalog.set_loaded_scn(lost.apply_id, former, lost.scn);
    PERFORM streams_catalog.close_load(lost.load_id, ranges => 0), streams_catalog.give_up_load(the_load.load_id);
    RETURN format('it was %s when its resync began. Once the destination has it under its new name and with the '
                  'source''s definition, if need be by hand, call resync_table for it, and retry any queued '
                  'transaction',
                  streams_catalog.scope_name(former));
END
$$;
