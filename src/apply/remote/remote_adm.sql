-- Making and dropping an apply over a link, and what it cannot have.

CREATE FUNCTION streams_catalog.refuse_for_remote(is_asked boolean, what text, hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF is_asked THEN
        RAISE feature_not_supported USING MESSAGE = format('an apply over a link cannot have %s', what), HINT = hint;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.refuse_far_code(is_asked boolean, what text) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.refuse_for_remote(is_asked, what, 'That needs pg_streams where the tables are.')
$$;

-- NULL if the argument is blank.
CREATE FUNCTION streams_catalog.apply_link(argument text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    wanted text := streams_catalog.streams_name(argument);
BEGIN
    PERFORM streams_catalog.find_link(wanted) WHERE wanted IS NOT NULL;
    RETURN wanted;
END
$$;

-- What is written over a link has no tag, so a capture there would take it for new. A link's name stands for its
-- database.
CREATE FUNCTION streams_catalog.check_no_loop(source text, destination text, is_remote boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        WITH RECURSIVE reached (database, is_untagged) AS (
            SELECT destination, is_remote
            UNION
            SELECT streams_catalog.target_database(process_id), is_untagged OR streams_catalog.is_remote(process_id)
            FROM reached JOIN streams_catalog.apply ON source_database = database)
        SELECT FROM reached WHERE database = source AND is_untagged
    ) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('changes would go round in a loop between %s and %s', source, destination),
            HINT = 'An apply over a link cannot tag its changes. To turn a stream round, call streams_adm.cut_over.';
    END IF;
END
$$;

-- A destination's name must mean one way to it.
CREATE FUNCTION streams_catalog.check_one_way_to(link text, is_remote boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF is_remote AND EXISTS (SELECT FROM streams_catalog.propagation WHERE link_name = link)
       OR NOT is_remote AND streams_catalog.has_remote_apply(link) THEN
        RAISE object_in_use USING
            MESSAGE = format('database link %s is used by %s', link,
                             CASE WHEN is_remote THEN 'a propagation' ELSE 'an apply' END),
            HINT = CASE WHEN is_remote THEN 'Leave out remote_apply, or use another link.'
                        ELSE 'Pass remote_apply => true, or use another link.' END;
    END IF;
END
$$;

CREATE FUNCTION streams_catalog.check_propagations_link() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.check_one_way_to(NEW.link_name, is_remote => false);
    RETURN NEW;
END
$$;
CREATE TRIGGER check_link BEFORE INSERT ON streams_catalog.propagation
    FOR EACH ROW WHEN (NEW.link_name IS NOT NULL) EXECUTE FUNCTION streams_catalog.check_propagations_link();

CREATE FUNCTION streams_catalog.make_far_schema(apply_id int) RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.write_target(apply_id, 'SELECT streams_catalog.make_apply_schema($1)', object_name)
    FROM streams_catalog.remote_apply WHERE process_id = apply_id
$$;

-- For an apply that has just been made.
CREATE FUNCTION streams_catalog.make_remote(created streams_catalog.process, link text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.check_one_way_to(link, is_remote => true);
    IF EXISTS (SELECT FROM streams_catalog.process
               WHERE streams_type = 'APPLY' AND queue_id = created.queue_id AND process_id <> created.process_id
                 AND streams_catalog.target_database(process_id) <> link)
       AND EXISTS (SELECT FROM streams_catalog.propagation WHERE local_queue_id = created.queue_id) THEN
        RAISE object_in_use USING
            MESSAGE = format('%s has an apply that writes elsewhere', streams_catalog.queue_label(created.queue_id)),
            HINT = 'Give each link a queue of its own.';
    END IF;
    INSERT INTO streams_catalog.remote_apply (process_id, link_name) VALUES (created.process_id, link);
    INSERT INTO streams_catalog.parameter VALUES (created.process_id, 'PARALLELISM', '1');
    UPDATE streams_catalog.apply SET tag = NULL WHERE process_id = created.process_id;
    PERFORM streams_catalog.make_far_schema(created.process_id);
END
$$;

CREATE FUNCTION streams_catalog.check_remote_parameter() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.refuse_for_remote(
        NEW.name = 'PARALLELISM' AND NEW.value <> '1' AND streams_catalog.is_remote(NEW.process_id), 'parallelism',
        'It writes over one connection, without waiting for answers.');
    RETURN NEW;
END
$$;
CREATE TRIGGER check_remote BEFORE INSERT ON streams_catalog.parameter
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.check_remote_parameter();

CREATE FUNCTION streams_catalog.check_remote_handler() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    PERFORM streams_catalog.refuse_far_code(streams_catalog.is_remote(NEW.process_id), 'a handler');
    RETURN NEW;
END
$$;
CREATE TRIGGER check_remote BEFORE INSERT ON streams_catalog.handler
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.check_remote_handler();

-- Whoever changes what is set for a link's far end must manage the applies that write there.
CREATE FUNCTION streams_catalog.set_far_key_columns(target streams_catalog.scope, typed text[], link text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    names text[] := ARRAY(SELECT DISTINCT streams_catalog.identifier(item, 'a column''s name') FROM unnest(typed) item);
BEGIN
    PERFORM streams_catalog.check_manages(p)
    FROM streams_catalog.process p JOIN streams_catalog.remote_apply USING (process_id) WHERE link_name = link;
    PERFORM streams_catalog.query_bare(
        streams_catalog.find_link(link), streams_catalog.caller(),
        'SELECT streams_catalog.existing_columns($1::regclass, $2::text[])', '', streams_catalog.scope_name(target),
        typed::text)
    WHERE names <> '{}';
    DELETE FROM streams_catalog.remote_key_column
    WHERE (link_name, schema_name, object_name) = (link, target.schema_name, target.object_name);
    INSERT INTO streams_catalog.remote_key_column SELECT link, target.schema_name, target.object_name, unnest(names);
END
$$;
CREATE TRIGGER announce_change AFTER INSERT OR DELETE ON streams_catalog.remote_key_column
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

-- Removal. It waits for the commit, since the apply needs its schema until then.

-- A row lives only until its transaction commits.
CREATE TABLE streams_catalog.dropped_remote_apply (link_name text NOT NULL, object_name text NOT NULL,
                                                   role regrole NOT NULL);

-- A copy of the database must leave the original's schema alone.
CREATE FUNCTION streams_catalog.note_dropped_remote_apply() RETURNS trigger LANGUAGE streams_admin AS $$
BEGIN
    INSERT INTO streams_catalog.dropped_remote_apply
    SELECT link_name, object_name, OLD.run_as FROM streams_catalog.remote_apply
    WHERE process_id = OLD.process_id AND process_id NOT IN (TABLE streams_catalog.copied_process);
    RETURN OLD;
END
$$;
CREATE TRIGGER note_dropped_remote_apply BEFORE DELETE ON streams_catalog.process
    FOR EACH ROW WHEN (OLD.streams_type = 'APPLY') EXECUTE FUNCTION streams_catalog.note_dropped_remote_apply();

-- It is lent.
CREATE FUNCTION streams_catalog.drop_apply_schema(home text, OUT unmade_keys text)
SET client_min_messages = error SET lock_timeout = '10 s' LANGUAGE plpgsql AS $$
BEGIN
    PERFORM streams_catalog.end_apply_connections(home);
    unmade_keys := streams_catalog.restore_foreign_keys(home);
    EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', home);
END
$$;

CREATE FUNCTION streams_catalog.clear_far_end() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    unmade_keys text;
BEGIN
    DELETE FROM streams_catalog.dropped_remote_apply;
    BEGIN
        unmade_keys := streams_catalog.query_joined(
            streams_catalog.find_link(NEW.link_name), NEW.role, 'SELECT streams_catalog.drop_apply_schema($1)',
            NEW.object_name, false, NEW.object_name);
        IF unmade_keys IS NOT NULL THEN
            RAISE WARNING 'foreign keys that a copy has dropped at % cannot be made again', NEW.link_name
                USING HINT = 'Once their tables are complete, run there:' || unmade_keys;
        END IF;
    EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'the apply is dropped, but its schema is left at %: %', NEW.link_name, SQLERRM USING
            HINT = format('Run there: SELECT note FROM %1$I.receipt WHERE subject ^@ ''foreign key ''; then any '
                          'statement that it shows; then DROP SCHEMA %1$I CASCADE;', NEW.object_name);
    END;
    RETURN NULL;
END
$$;
CREATE CONSTRAINT TRIGGER clear_far_end AFTER INSERT ON streams_catalog.dropped_remote_apply
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION streams_catalog.clear_far_end();
