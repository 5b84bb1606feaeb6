-- Which triggers fire once, at the database where a change is made, and not again under apply.

-- A trigger that has no row was made here and went nowhere. A partition's clone goes by the row of its root.
CREATE TABLE streams_catalog.trigger_property (
    -- Zero for an event trigger.
    table_id regclass,
    trigger_name name,
    origin text NOT NULL CHECK (origin IN ('LOCAL', 'SENT', 'RECEIVED')),
    -- NULL leaves it to the origin.
    fire_once boolean,
    PRIMARY KEY (table_id, trigger_name)
);

CREATE FUNCTION streams_catalog.root_trigger(id oid) RETURNS SETOF pg_trigger STABLE LANGUAGE sql AS $$
    WITH RECURSIVE line AS (
        SELECT * FROM pg_trigger WHERE oid = id
        UNION ALL
        SELECT parent.* FROM pg_trigger parent JOIN line ON parent.oid = line.tgparentid)
    SELECT * FROM line WHERE tgparentid = 0
$$;

-- Whether an apply must skip the trigger. One that was sent to a destination has fired there already for the changes
-- that come back. A NULL source means any.
CREATE FUNCTION streams_catalog.fires_once(its_table oid, its_name name, source text) RETURNS boolean
STABLE LANGUAGE sql AS $$
    SELECT EXISTS (
        SELECT FROM streams_catalog.trigger_property
        WHERE (table_id, trigger_name) = (its_table::regclass, its_name)
          AND coalesce(fire_once, origin = 'RECEIVED' OR origin = 'SENT' AND EXISTS (
              SELECT FROM streams_catalog.propagation
              WHERE link_name IS NOT NULL AND destination_database = coalesce(source, destination_database))))
$$;

CREATE FUNCTION streams_catalog.note_trigger_origin(its_table oid, its_name text, new_origin text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO streams_catalog.trigger_property AS p VALUES (its_table, its_name, new_origin)
    ON CONFLICT (table_id, trigger_name) DO UPDATE SET origin = new_origin WHERE p.origin <> 'RECEIVED'
$$;

-- The new name is NULL for a trigger that has been dropped.
CREATE FUNCTION streams_catalog.follow_trigger(its_table oid, old_name text, new_name text) RETURNS void
LANGUAGE sql AS $$
    DELETE FROM streams_catalog.trigger_property
    WHERE (table_id, trigger_name) = (its_table::regclass, coalesce(new_name, old_name)::name);
    UPDATE streams_catalog.trigger_property SET trigger_name = new_name
    WHERE (table_id, trigger_name) = (its_table::regclass, old_name::name);
$$;

-- At the destination: the statements of a set-up that are going to create triggers.
CREATE FUNCTION streams_catalog.receiver_owed_triggers(request jsonb) RETURNS text[] LANGUAGE streams_admin AS $$
DECLARE
    the_apply int := (streams_catalog.managed_apply(request ->> 'apply_name')).process_id;
BEGIN
    RETURN ARRAY(SELECT statement FROM streams_catalog.owed_statement
                 WHERE apply_id = the_apply AND statement ~ '^CREATE (CONSTRAINT |EVENT )?TRIGGER ');
END
$$;

-- At the source, with that answer and the request that the statements are from.
CREATE FUNCTION streams_catalog.note_sent_triggers(request json, owed text[]) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.note_trigger_origin(table_id, name, 'SENT')
    FROM jsonb_array_elements_text(request::jsonb -> 'entries') AS item
    CROSS JOIN jsonb_to_record(item::jsonb) AS entry (class oid, object oid, statements text[])
    JOIN unnest(owed) AS statement ON statement = statements[1]
    JOIN (SELECT tableoid, oid, tgrelid, tgname FROM pg_trigger
          UNION ALL SELECT tableoid, oid, 0, evtname FROM pg_event_trigger) AS t (class, object, table_id, name)
        USING (class, object)
$$;

-- Users' triggers and event triggers, each with the key of its row in trigger_property.
CREATE VIEW streams_catalog.users_trigger AS
SELECT nspname AS schema_name, relname AS table_name, tgname AS trigger_name, tgrelid AS table_id, relowner AS owner,
       tgenabled AS enabled
FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE NOT tgisinternal AND tgparentid = 0 AND relpersistence <> 't' AND nspname <> 'streams_catalog'
  AND NOT tgname ^@ '~streams_'
UNION ALL
SELECT NULL, NULL, evtname, 0, evtowner, evtenabled FROM pg_event_trigger;

CREATE FUNCTION apply_adm.set_trigger_firing_property(
    trig_owner text, trig_name text, fire_once boolean, table_name text DEFAULT NULL)
RETURNS void LANGUAGE streams_admin AS $$
DECLARE
    in_schema text := CASE WHEN trig_owner IS NOT NULL THEN streams_catalog.identifier(trig_owner, 'trig_owner') END;
    named text := streams_catalog.identifier(trig_name, 'trig_name');
    on_table text := CASE WHEN table_name IS NOT NULL THEN streams_catalog.identifier(table_name, 'table_name') END;
    t streams_catalog.users_trigger;
BEGIN
    FOR t IN
        SELECT * FROM streams_catalog.users_trigger u
        WHERE u.schema_name IS NOT DISTINCT FROM in_schema AND u.trigger_name = named
          AND (on_table IS NULL OR u.table_name = on_table)
    LOOP
        IF NOT pg_has_role(streams_catalog.caller(), t.owner, 'USAGE') THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('permission denied to set how trigger %I fires', named),
                HINT = format('It takes the rights of its owner, role %s.', t.owner::regrole);
        END IF;
        -- The lock keeps the trigger from being renamed or dropped meanwhile.
        IF t.table_id <> 0 THEN
            EXECUTE format('LOCK ONLY %s IN ACCESS SHARE MODE', t.table_id::regclass);
        END IF;
        INSERT INTO streams_catalog.trigger_property VALUES (t.table_id, named, 'LOCAL', fire_once)
        ON CONFLICT (table_id, trigger_name) DO UPDATE SET fire_once = excluded.fire_once;
    END LOOP;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = CASE WHEN in_schema IS NULL THEN format('event trigger %I does not exist', named)
                           WHEN on_table IS NULL THEN format('schema %I has no trigger %I', in_schema, named)
                           ELSE format('table %I.%I has no trigger %I of its own', in_schema, on_table, named) END,
            HINT = 'dba_apply_triggers lists the triggers. A partition follows the table that it has a trigger from.';
    END IF;
END
$$;
COMMENT ON FUNCTION apply_adm.set_trigger_firing_property IS
    'Sets whether a trigger that is enabled ALWAYS fires only where a change is made, or under apply too';

CREATE VIEW @extschema@.dba_apply_triggers AS
SELECT schema_name::text AS trigger_owner, trigger_name::text, table_name::text,
       CASE enabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' WHEN 'O' THEN 'ORIGIN'
           ELSE 'DISABLED' END AS enabled,
       coalesce(origin, 'LOCAL') AS origin,
       CASE WHEN coalesce(fire_once, origin = 'RECEIVED') THEN 'YES'
            WHEN fire_once IS NULL AND origin = 'SENT' THEN 'TWO-WAY' ELSE 'NO' END AS fire_once,
       CASE WHEN fire_once IS NULL THEN 'NO' ELSE 'YES' END AS set_by_user
FROM streams_catalog.users_trigger
LEFT JOIN (SELECT table_id::oid, trigger_name, origin, fire_once FROM streams_catalog.trigger_property) AS p
    USING (table_id, trigger_name);
COMMENT ON VIEW @extschema@.dba_apply_triggers IS 'Each trigger, where it came from, and whether it fires once';
