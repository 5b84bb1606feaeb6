-- The tables that a rule or an instantiation SCN is about. Their names follow PostgreSQL's rules, but need not exist.

-- One table; with no object_name a whole schema; with neither name the whole database.
CREATE TYPE streams_catalog.scope AS (schema_name text, object_name text);

CREATE FUNCTION streams_catalog.schema_on_path(table_name text, role regrole, search_path text) RETURNS text
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'find_schema_on_path';

-- The parts of a dotted name, folded and cut to length as in a statement.
CREATE FUNCTION streams_catalog.identifiers(argument text, parameter text, max_parts int, form text) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    parts text[];
BEGIN
    BEGIN
        parts := parse_ident(streams_catalog.required(argument, parameter))::name[];
    EXCEPTION WHEN invalid_parameter_value THEN
        parts := NULL;
    END;
    IF parts IS NULL OR cardinality(parts) > max_parts THEN
        RAISE invalid_name USING
            MESSAGE = format('%L is not valid as %s', argument, parameter),
            HINT = format('Write %s, with double quotes where a statement would need them.', form);
    END IF;
    RETURN parts;
END
$$;

CREATE FUNCTION streams_catalog.identifier(argument text, parameter text) RETURNS text LANGUAGE sql AS $$
    SELECT (streams_catalog.identifiers(argument, parameter, 1, 'one name'))[1]
$$;

-- The items of 'a, "B"', each still as it was typed. An array typed without a cast arrives here as text too.
CREATE FUNCTION streams_catalog.name_list(list text) RETURNS text[] IMMUTABLE LANGUAGE sql
RETURN CASE WHEN list ~ '^\s*\{' THEN list::text[]
            ELSE ARRAY(SELECT item[1] FROM regexp_matches(list, '(?:[^,"]|"[^"]*(?:"|$))+', 'g') AS item
                       WHERE item[1] ~ '\S') END;

CREATE FUNCTION streams_catalog.name_list(list text[]) RETURNS text[] IMMUTABLE LANGUAGE sql RETURN list;

CREATE FUNCTION streams_catalog.table_scope(argument text, parameter text) RETURNS streams_catalog.scope
LANGUAGE plpgsql AS $$
DECLARE
    parts text[] := streams_catalog.identifiers(argument, parameter, 2, 'one [schema.]table');
    schema_name text;
BEGIN
    IF cardinality(parts) = 2 THEN
        RETURN (parts[1], parts[2]);
    END IF;
    schema_name := streams_catalog.schema_on_path(
        parts[1], streams_catalog.caller(), streams_catalog.caller_search_path());
    IF schema_name IS NULL THEN
        RAISE invalid_schema_name USING
            MESSAGE = format('search_path gives no schema for table %I', parts[1]),
            HINT = 'Write schema.table.';
    END IF;
    RETURN (schema_name, parts[1]);
END
$$;

CREATE FUNCTION streams_catalog.schema_scope(argument text, parameter text) RETURNS streams_catalog.scope
LANGUAGE sql AS $$
    SELECT streams_catalog.identifier(argument, parameter), NULL::text
$$;

CREATE FUNCTION streams_catalog.global_scope() RETURNS streams_catalog.scope IMMUTABLE LANGUAGE sql AS $$
    SELECT NULL::text, NULL::text
$$;

CREATE FUNCTION streams_catalog.covers(scope streams_catalog.scope, schema_name text, object_name text)
RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
    SELECT (scope.schema_name IS NULL OR scope.schema_name = $2)
       AND (scope.object_name IS NULL OR scope.object_name = $3)
$$;

CREATE FUNCTION streams_catalog.any_covers(scopes streams_catalog.scope[], covered streams_catalog.scope)
RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM unnest(scopes) AS s
                   WHERE streams_catalog.covers(s, covered.schema_name, covered.object_name))
$$;

CREATE FUNCTION streams_catalog.scopes_from(list jsonb) RETURNS streams_catalog.scope[] IMMUTABLE LANGUAGE sql
RETURN ARRAY(SELECT s FROM jsonb_populate_recordset(NULL::streams_catalog.scope, list) AS s);
