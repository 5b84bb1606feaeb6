-- The sequences of a group. Each member takes every 16th value, from its own number on.

CREATE FUNCTION streams_catalog.is_group_sequence(relation oid) RETURNS boolean STABLE LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, streams_catalog.own_group
                   WHERE c.oid = relation AND relkind = 'S' AND nspname = ANY (schema_names))
$$;

-- One that has no such value is used up.
CREATE FUNCTION streams_catalog.move_sequence(relation regclass, next_value numeric) RETURNS void LANGUAGE sql AS $$
    SELECT setval(relation, least(greatest(next_value, seqmin), seqmax)::bigint, next_value NOT BETWEEN seqmin
                    AND seqmax)
    FROM pg_sequence WHERE seqrelid = relation
$$;

-- Moves it on to a value of this member, unless its next is one.
CREATE FUNCTION streams_catalog.align_sequence(own streams_catalog.group_sequence, may_wait boolean) RETURNS void
LANGUAGE sql AS $$
    SELECT streams_catalog.move_sequence(own.relation, last_value + own.step::numeric * steps)
    FROM streams_catalog.read_sequence(own.relation, may_wait),
         LATERAL (SELECT (
             ((streams_catalog.own_member()).number + 1 - floor(last_value::numeric / own.step)) % 16 + 16) % 16)
             AS distance (steps)
    WHERE steps <> 0
$$;

-- For one that is new, or that DDL may have given another increment or value.
CREATE FUNCTION streams_catalog.interleave_sequence(sequence regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    increment bigint := (SELECT seqincrement FROM pg_sequence WHERE seqrelid = sequence);
BEGIN
    IF NOT EXISTS (SELECT FROM streams_catalog.group_sequence WHERE relation = sequence AND 16 * step = increment) THEN
        INSERT INTO streams_catalog.group_sequence VALUES (sequence, increment)
        ON CONFLICT (relation) DO UPDATE SET step = increment;
        PERFORM streams_catalog.alter_as(relowner, format('ALTER SEQUENCE %s INCREMENT %s', sequence, 16 * increment),
                                         true)
        FROM pg_class WHERE oid = sequence;
    END IF;
    PERFORM streams_catalog.align_sequence(s, true) FROM streams_catalog.group_sequence s WHERE relation = sequence;
END
$$;

-- As [name, step, last value].
CREATE FUNCTION streams_catalog.describe_sequences() RETURNS jsonb LANGUAGE sql AS $$
    SELECT coalesce(jsonb_agg(jsonb_build_array(relation::text, step, last_value)), '[]')
    FROM streams_catalog.group_sequence, streams_catalog.read_sequence(relation, may_wait => true)
$$;

-- Moves it past a value, and past those in the columns that it fills. Other members have given those.
CREATE FUNCTION streams_catalog.pass_used_values(own streams_catalog.group_sequence, used numeric) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    filled record;
    direction int := sign(own.step);
BEGIN
    FOR filled IN
        SELECT attrelid::regclass AS relation, attname, relowner FROM (
            SELECT refobjid, refobjsubid FROM pg_depend
            WHERE (classid, objid, refclassid) = ('pg_class'::regclass, own.relation, 'pg_class'::regclass)
            UNION
            SELECT adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
            WHERE (refclassid, refobjid) = ('pg_class'::regclass, own.relation)) AS fed (id, number)
        JOIN pg_attribute ON (attrelid, attnum) = (id, number) JOIN pg_class c ON c.oid = id
        WHERE atttypid = ANY ('{int2,int4,int8,numeric}'::regtype[]) AND NOT relispartition AND relkind IN ('r', 'p')
    LOOP
        used := direction * greatest(direction * used, direction * streams_catalog.execute_as(filled.relowner, format(
            'SELECT pg_catalog.%s(%I) FROM %s', CASE direction WHEN 1 THEN 'max' ELSE 'min' END, filled.attname,
            filled.relation))::numeric);
    END LOOP;
    PERFORM streams_catalog.move_sequence(own.relation, used + own.step)
    FROM streams_catalog.read_sequence(own.relation, may_wait => true) WHERE direction * used >= direction * last_value;
END
$$;

-- At a new member, whose copy has the increments already.
CREATE FUNCTION streams_catalog.adopt_sequences(described jsonb) RETURNS void LANGUAGE sql AS $$
    INSERT INTO streams_catalog.group_sequence
    SELECT to_regclass(item ->> 0), (item -> 1)::bigint FROM jsonb_array_elements(described) AS item
    WHERE streams_catalog.is_group_sequence(to_regclass(item ->> 0)) ON CONFLICT DO NOTHING;
    SELECT streams_catalog.pass_used_values(s, (item -> 2)::numeric)
    FROM jsonb_array_elements(described) AS item
    JOIN streams_catalog.group_sequence s ON relation = to_regclass(item ->> 0);
$$;

CREATE FUNCTION streams_catalog.restore_sequences() RETURNS void LANGUAGE sql AS $$
    SELECT streams_catalog.alter_as(relowner, format('ALTER SEQUENCE %s INCREMENT %s', relation, step), true),
           streams_catalog.pass_used_values(s, NULL)
    FROM streams_catalog.group_sequence s JOIN pg_class c ON c.oid = relation;
    DELETE FROM streams_catalog.group_sequence;
$$;
