-- Comparisons, their scans, and the rows that differ.

CREATE SCHEMA comparison;

CREATE TABLE streams_catalog.comparison (
    comparison_id serial PRIMARY KEY,
    name text NOT NULL UNIQUE,
    owner regrole NOT NULL,
    schema_name text NOT NULL,
    object_name text NOT NULL,
    link_name text NOT NULL,
    remote_schema_name text NOT NULL,
    remote_object_name text NOT NULL,
    index_name text NOT NULL,
    key_columns text[] NOT NULL,
    -- NULL is all that the local table has at the time.
    column_names text[],
    scan_mode text NOT NULL,
    scan_percent numeric,
    -- Where the next CYCLIC scan begins.
    cycle_key text[],
    local_converge_tag bytea,
    remote_converge_tag bytea,
    max_num_buckets int NOT NULL,
    min_rows_in_bucket int NOT NULL,
    last_update_time timestamptz NOT NULL DEFAULT now()
);

-- A range of keys. Below a root, only ranges that differed are kept. At one depth, scan_id follows the keys' order.
CREATE TABLE streams_catalog.scan (
    scan_id bigserial PRIMARY KEY,
    comparison_id int NOT NULL REFERENCES streams_catalog.comparison ON DELETE CASCADE,
    -- From the root down to the parent.
    ancestors bigint[] NOT NULL DEFAULT '{}',
    -- The first is in the range, the second is not; NULL is no bound.
    lower_key text[],
    upper_key text[],
    -- A CUSTOM scan's limits on the key's first column.
    min_value text,
    max_value text,
    is_leaf boolean NOT NULL DEFAULT false,
    -- What is to be done with it next; NULL outside a call.
    step text CHECK (step IN ('HASH', 'SPLIT', 'LIST')),
    local_rows bigint,
    remote_rows bigint,
    status text,
    current_dif_count bigint,
    initial_dif_count bigint,
    last_update_time timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON streams_catalog.scan (comparison_id, step, scan_id);

-- A row's version is {hash, xmin, ctid, bytes}, or NULL where the row is missing.
CREATE TABLE streams_catalog.row_dif (
    row_id bigserial PRIMARY KEY,
    scan_id bigint NOT NULL REFERENCES streams_catalog.scan ON DELETE CASCADE,
    key text[] NOT NULL,
    -- DIF or SUC; NULL until the row is known to differ.
    status text,
    is_in_doubt boolean NOT NULL DEFAULT true,
    local_version text[],
    remote_version text[],
    -- How often it has changed at each side while in doubt.
    local_changes int NOT NULL DEFAULT 0,
    remote_changes int NOT NULL DEFAULT 0,
    last_update_time timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON streams_catalog.row_dif (scan_id);
CREATE INDEX ON streams_catalog.row_dif (row_id) WHERE is_in_doubt;

CREATE VIEW @extschema@.dba_comparison AS
SELECT streams_catalog.role_name(owner) AS owner, name AS comparison_name, schema_name, object_name,
       remote_schema_name, remote_object_name, link_name AS dblink_name, scan_mode, scan_percent,
       array_to_string(cycle_key, ',') AS cyclic_index_value, local_converge_tag, remote_converge_tag,
       max_num_buckets, min_rows_in_bucket, last_update_time, index_name, key_columns, column_names
FROM streams_catalog.comparison;
COMMENT ON VIEW @extschema@.dba_comparison IS 'Comparisons of a table with its copy in another database';

CREATE VIEW @extschema@.dba_comparison_scan AS
SELECT streams_catalog.role_name(owner) AS owner, name AS comparison_name, scan_id,
       ancestors[cardinality(ancestors)] AS parent_scan_id, coalesce(ancestors[1], scan_id) AS root_scan_id, status,
       current_dif_count, initial_dif_count, local_rows AS count_rows, scan.last_update_time,
       remote_rows AS remote_count_rows
FROM streams_catalog.scan JOIN streams_catalog.comparison USING (comparison_id);
COMMENT ON VIEW @extschema@.dba_comparison_scan IS 'Each run of a comparison, and the key ranges in which it differed';

-- Keys are the users' data, so they show only to the comparison's owner.
CREATE VIEW @extschema@.dba_comparison_row_dif WITH (security_barrier) AS
SELECT streams_catalog.role_name(owner) AS owner, name AS comparison_name, scan_id,
       local_version[3]::tid AS local_rowid, remote_version[3]::tid AS remote_rowid,
       array_to_string(key, ',') AS index_value, row_dif.status, row_dif.last_update_time,
       coalesce(ancestors[1], scan_id) AS root_scan_id, key AS key_values
FROM streams_catalog.row_dif
JOIN streams_catalog.scan USING (scan_id) JOIN streams_catalog.comparison USING (comparison_id)
WHERE pg_has_role(owner, 'USAGE');
COMMENT ON VIEW @extschema@.dba_comparison_row_dif IS 'The rows that the reader''s comparisons found to differ';
