-- The text of the statements that a comparison runs at a side. Each returns one text, mostly JSON. What one side
-- said reaches the other only inside literals.

CREATE FUNCTION streams_catalog.texts_sql(columns streams_catalog.side_column[]) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT format('ARRAY[%s]::text[]', string_agg(as_text || ' COLLATE "C"', ', ')) FROM unnest(columns)
$$;

CREATE FUNCTION streams_catalog.image_sql(side streams_catalog.side) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT format('convert_to(%s::text, ''UTF8'')', streams_catalog.texts_sql(side.columns))
$$;

CREATE FUNCTION streams_catalog.hash_sql(side streams_catalog.side) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT format('encode(substr(sha256(%s), 1, 8), ''hex'')', streams_catalog.image_sql(side))
$$;

-- Where the row `t` stands in the order that both sides share, by the first so many columns of the key.
CREATE FUNCTION streams_catalog.position_sql(side streams_catalog.side, length int) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT string_agg(CASE WHEN bound_type IS NULL THEN format('convert_to(%s, ''UTF8'')', as_text)
                           ELSE format('t.%I', name) END, ', ')
    FROM unnest(side.columns[:length])
$$;

-- Compares the row's position with a key, or with the start of one. True if there is no key.
CREATE FUNCTION streams_catalog.bound_sql(side streams_catalog.side, operator text, key text[]) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT CASE WHEN key[1] IS NULL THEN 'true' ELSE
        format('(%s) %s (%s)', streams_catalog.position_sql(side, cardinality(key)), operator,
               string_agg(CASE WHEN bound_type IS NULL THEN format('%L::bytea', convert_to(key[ordinality], 'UTF8'))
                               ELSE format('%L::%s', key[ordinality], bound_type) END, ', ')) END
    FROM unnest(side.columns[:cardinality(key)]) WITH ORDINALITY
$$;

-- A binary search for the scan that holds the row; NULL if none does. The scans are in the keys' order.
CREATE FUNCTION streams_catalog.bucket_sql(side streams_catalog.side, scans streams_catalog.scan[]) RETURNS text
STABLE LANGUAGE plpgsql AS $$
DECLARE
    half int := cardinality(scans) / 2;
BEGIN
    IF half = 0 THEN
        RETURN format('CASE WHEN %s AND %s THEN %s END', streams_catalog.bound_sql(side, '>=', scans[1].lower_key),
                      streams_catalog.bound_sql(side, '<', scans[1].upper_key), scans[1].scan_id);
    END IF;
    RETURN format('CASE WHEN %s THEN %s ELSE %s END', streams_catalog.bound_sql(side, '<', scans[half + 1].lower_key),
                  streams_catalog.bucket_sql(side, scans[:half]), streams_catalog.bucket_sql(side, scans[half + 1:]));
END
$$;

CREATE FUNCTION streams_catalog.is_indexed(side streams_catalog.side) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
    SELECT (side.columns[1]).bound_type IS NOT NULL
$$;

-- Chooses the rows of the scans in a way that an index can serve. Ranges that touch are joined.
CREATE FUNCTION streams_catalog.ranges_sql(side streams_catalog.side, scans streams_catalog.scan[]) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT string_agg(
        CASE WHEN ordinality = 1 OR lower_key <> (scans[ordinality - 1]).upper_key
             THEN CASE WHEN ordinality > 1 THEN ' OR ' ELSE '' END || streams_catalog.bound_sql(side, '>=', lower_key)
             ELSE '' END
        || CASE WHEN upper_key = (scans[ordinality + 1]).lower_key THEN ''
                ELSE ' AND ' || streams_catalog.bound_sql(side, '<', upper_key) END, '' ORDER BY ordinality)
    FROM unnest(scans) WITH ORDINALITY
$$;

-- A FROM item and its condition: the rows `t` of the scans, each with its `b.bucket`.
CREATE FUNCTION streams_catalog.rows_sql(side streams_catalog.side, scans streams_catalog.scan[]) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT format('%s, LATERAL (SELECT %s) AS b (bucket) WHERE (%s) AND %s AND %s', side.source,
                  CASE WHEN cardinality(scans) = 1 THEN (scans[1]).scan_id::text
                       ELSE streams_catalog.bucket_sql(side, scans) END,
                  CASE WHEN cardinality(scans) = 1 OR streams_catalog.is_indexed(side)
                       THEN streams_catalog.ranges_sql(side, scans) ELSE 'b.bucket IS NOT NULL' END,
                  streams_catalog.bound_sql(side, '>=', ARRAY[(scans[1]).min_value]),
                  streams_catalog.bound_sql(side, '<=', ARRAY[(scans[1]).max_value]))
$$;

-- [scan, rows, sum of their hashes] for each scan that has rows.
CREATE FUNCTION streams_catalog.digests_sql(side streams_catalog.side, scans streams_catalog.scan[]) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT format($sql$SELECT json_agg(digest)::text FROM (
        SELECT json_build_array(b.bucket, count(*), sum(('x' || %s)::bit(64)::bigint)) FROM %s GROUP BY b.bucket
    ) AS found (digest)$sql$, streams_catalog.hash_sql(side), streams_catalog.rows_sql(side, scans))
$$;

-- [scan, key] for the keys that cut the scans into pieces, in order. `sizes` has the rows of a piece, by scan.
CREATE FUNCTION streams_catalog.cuts_sql(side streams_catalog.side, scans streams_catalog.scan[], sizes jsonb)
RETURNS text STABLE LANGUAGE sql AS $$
    SELECT format($sql$SELECT json_agg(json_build_array(bucket, key) ORDER BY bucket, before)::text FROM (
        SELECT b.bucket, %s, row_number() OVER (PARTITION BY b.bucket ORDER BY %s) - 1 FROM %s
    ) AS found (bucket, key, before) WHERE before > 0 AND before %% (%L::jsonb -> bucket::text)::bigint = 0$sql$,
                  streams_catalog.texts_sql(side.columns[:side.key_length]),
                  streams_catalog.position_sql(side, side.key_length), streams_catalog.rows_sql(side, scans), sizes)
    WHERE cardinality(scans) > 0
$$;

-- An object for each row of the scans: its scan `s`, key `k` and hash `h`.
CREATE FUNCTION streams_catalog.listing_sql(side streams_catalog.side, scans streams_catalog.scan[]) RETURNS text
STABLE LANGUAGE sql AS $$
    SELECT format('SELECT json_agg(r)::text FROM (SELECT b.bucket, %s, %s FROM %s) AS r (s, k, h)',
                  streams_catalog.texts_sql(side.columns[:side.key_length]), streams_catalog.hash_sql(side),
                  streams_catalog.rows_sql(side, scans))
$$;

-- The statements below are about single rows `w`, which come as JSON.

CREATE FUNCTION streams_catalog.wanted_sql(wanted json) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT format('WITH w AS (SELECT * FROM json_to_recordset(%L) AS w (row_id bigint, key text[], version text[], '
                  'texts text[])) ', wanted)
$$;

-- Keys that are equal for the index, such as 1.0 and 1.00, are still different rows to us.
CREATE FUNCTION streams_catalog.same_key_sql(side streams_catalog.side) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT string_agg(
        CASE WHEN equals IS NULL THEN ''
             ELSE format('t.%I::%s %s w.key[%s]::%s AND ', name, type, equals, ordinality, coalesce(bound_type, type))
        END
        || format('%s COLLATE "C" = w.key[%s]', as_text, ordinality), ' AND ')
    FROM unnest(side.columns[:side.key_length]) WITH ORDINALITY
$$;

CREATE FUNCTION streams_catalog.same_version_sql(side streams_catalog.side) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT streams_catalog.same_key_sql(side) || ' AND ARRAY[t.xmin::text, t.ctid::text] = w.version[2:3]'
$$;

CREATE FUNCTION streams_catalog.versions_sql(side streams_catalog.side, wanted json) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT streams_catalog.wanted_sql(wanted) || format($sql$SELECT json_agg(r)::text FROM (
        SELECT w.row_id, ARRAY[%s, t.xmin::text, t.ctid::text, length(%s)::text] FROM w JOIN %s ON %s
    ) AS r (row_id, version)$sql$, streams_catalog.hash_sql(side), streams_catalog.image_sql(side), side.source,
                                   streams_catalog.same_key_sql(side))
$$;

-- The contents of the rows that are still of the wanted version, and NULL for those that are still missing.
CREATE FUNCTION streams_catalog.contents_sql(side streams_catalog.side, wanted json) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT streams_catalog.wanted_sql(wanted) || format($sql$SELECT json_agg(r)::text FROM (
        SELECT w.row_id, %s FROM w JOIN %s ON %s
        UNION ALL
        SELECT w.row_id, NULL FROM w WHERE w.version IS NULL AND NOT EXISTS (SELECT FROM %2$s WHERE %s)
    ) AS r (row_id, texts)$sql$, streams_catalog.texts_sql(side.columns), side.source,
                                 streams_catalog.same_version_sql(side), streams_catalog.same_key_sql(side))
$$;

-- Gives the rows that are still of the wanted version their new contents, and returns [deleted, merged]. Rows are found
-- and values read under the comparison's settings. Only then do the table's take over, for the writes.
CREATE FUNCTION streams_catalog.repair_sql(side streams_catalog.side, wanted json) RETURNS text
IMMUTABLE LANGUAGE sql AS $$
    SELECT streams_catalog.wanted_sql(wanted) || format($sql$,
        r (table_id, place, is_deleted, %1$s) AS MATERIALIZED (
            SELECT t.tableoid, t.ctid, w.texts IS NULL, %2$s FROM w JOIN %3$s ON %4$s
            UNION ALL
            SELECT NULL, NULL, false, %2$s FROM w WHERE w.version IS NULL AND NOT EXISTS (SELECT FROM %3$s WHERE %5$s)),
        switched AS MATERIALIZED (SELECT count(set_config(key, value, true)) >= 0 FROM jsonb_each_text(%6$L)
                                  WHERE (SELECT count(*) FROM r) > 0),
        deleted AS (DELETE FROM %3$s USING r WHERE r.is_deleted AND %7$s RETURNING 1),
        updated AS (%8$s),
        inserted AS (INSERT INTO %9$s (%10$s) OVERRIDING SYSTEM VALUE SELECT %1$s FROM r
                     WHERE r.place IS NULL AND (TABLE switched) RETURNING 1)
        SELECT json_build_array((SELECT count(*) FROM deleted),
                                (SELECT count(*) FROM updated) + (SELECT count(*) FROM inserted))::text$sql$,
        string_agg('v' || ordinality, ', '), string_agg(format('w.texts[%s]::%s', ordinality, type), ', '),
        side.source, streams_catalog.same_version_sql(side), streams_catalog.same_key_sql(side),
        coalesce(side.code_settings, '{}'), is_found,
        coalesce('UPDATE ' || side.source || ' SET '
                 || string_agg(format('%I = r.v%s', name, ordinality), ', ') FILTER (WHERE is_updatable)
                 || ' FROM r WHERE NOT r.is_deleted AND ' || is_found || ' RETURNING 1', 'SELECT WHERE false'),
        side.table_name, string_agg(quote_ident(name), ', '))
    FROM unnest(side.columns) WITH ORDINALITY,
         (VALUES ('t.ctid = r.place AND t.tableoid = r.table_id AND (TABLE switched)')) AS condition (is_found)
    WHERE NOT is_generated GROUP BY is_found
$$;
