-- A publication FOR ALL TABLES takes our catalog too, and a subscriber stops at the first row of a table that it lacks.
-- Once it has the tables it passes over their rows, since they are no part of its subscription.

-- Lists such publications; NULL if there are none. It runs at either end of a link.
CREATE FUNCTION streams_catalog.publications_query() RETURNS text IMMUTABLE LANGUAGE sql
RETURN $$SELECT string_agg(format('publication %I', pubname), ' and ' ORDER BY pubname)
         FROM pg_publication WHERE puballtables$$;

CREATE FUNCTION streams_catalog.warn_of_subscribers(publications text, place text) RETURNS void
STRICT LANGUAGE plpgsql AS $$
BEGIN
    RAISE WARNING 'the rows of schema streams_catalog % go to the subscribers of %', place, publications USING
        DETAIL = 'A subscriber that lacks those tables stops at their first row, and goes on once it has them.',
        HINT =
            'Add pg_streams to shared_preload_libraries at each subscriber, and run CREATE EXTENSION pg_streams there.';
END
$$;

CREATE FUNCTION streams_catalog.warn_at_first_row() RETURNS trigger LANGUAGE streams_admin AS $$
DECLARE
    publications text;
    watched regclass;
    has_rows boolean;
BEGIN
    EXECUTE streams_catalog.publications_query() INTO publications;
    FOR watched IN SELECT tgrelid FROM pg_trigger
                   WHERE publications IS NOT NULL AND tgfoid = 'streams_catalog.warn_at_first_row'::regproc LOOP
        EXECUTE format('SELECT EXISTS (TABLE %s)', watched) INTO has_rows;
        IF has_rows THEN
            RETURN NEW;
        END IF;
    END LOOP;
    PERFORM streams_catalog.warn_of_subscribers(publications, 'here');
    RETURN NEW;
END
$$;

-- Every other table gets its rows after one of these.
DO $$
DECLARE
    watched text;
BEGIN
    FOREACH watched IN ARRAY '{administrator, build, compared_column, comparison, conflict_column, database_name,
                               handler, instantiation, key_column, preparation, queue, rule, rule_set,
                               standby}'::text[] LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER warn_at_first_row BEFORE INSERT ON streams_catalog.%I '
                       'FOR EACH ROW EXECUTE FUNCTION streams_catalog.warn_at_first_row()', watched);
    END LOOP;
END
$$;
