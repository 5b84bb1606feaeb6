-- A change as rule conditions, transformations and handlers see it.

CREATE TYPE streams.lcr AS (
    source_database_name text, command_type text, object_owner text, object_name text, tag bytea, transaction_id text,
    scn pg_lsn, commit_scn pg_lsn, commit_time timestamptz, old_values jsonb, new_values jsonb,
    ddl_text text, object_type text, current_schema_name text, logon_user text);
COMMENT ON TYPE streams.lcr IS
    'A logical change record. Each value is its column''s text as a JSON string, or null; one not sent has no key';
