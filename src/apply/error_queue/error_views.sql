-- The views of the error queue. Only those who manage an apply see values of rows in them.

CREATE TYPE streams_catalog.shown_message AS (
    number bigint, source_owner text, source_name text, owner text, name text, primary_key text, scn pg_lsn,
    operation text, message text);

CREATE FUNCTION streams_catalog.list_error_messages(error_id bigint, first_message bigint)
    RETURNS SETOF streams_catalog.shown_message STRICT LANGUAGE c AS 'MODULE_PATHNAME';

-- Whoever reads the view may call this, so it checks for itself.
CREATE FUNCTION streams_catalog.shown_messages(id bigint, first_message bigint)
RETURNS SETOF streams_catalog.shown_message LANGUAGE streams_admin AS $$
DECLARE
    is_owner boolean := (SELECT streams_catalog.owns_error(streams_catalog.caller(), owner, queue_owner)
                         FROM streams_catalog.owned_error WHERE error_id = id);
BEGIN
    RETURN QUERY
    SELECT number, source_owner, source_name, owner, name, CASE WHEN is_owner THEN primary_key END, scn, operation,
           CASE WHEN is_owner THEN message END
    FROM streams_catalog.list_error_messages(id, first_message);
END
$$;

CREATE VIEW @extschema@.dba_apply_error AS
SELECT apply_name, queue_name, streams_catalog.role_name(queue_owner) AS queue_owner,
       error_id::text AS local_transaction_id, source_database, source_xid::text AS source_transaction_id,
       commit_scn AS source_commit_scn, message_number, error_number,
       CASE WHEN streams_catalog.owns_error(quote_ident(current_user)::regrole, owner, queue_owner) THEN error_message
            ELSE summary END AS error_message,
       run_as::oid AS recipient_id, streams_catalog.role_name(run_as) AS recipient_name, message_count,
       creation_time AS error_creation_time,
       sqlstate, commit_time AS source_commit_time
FROM streams_catalog.owned_error;
COMMENT ON VIEW @extschema@.dba_apply_error IS 'Each transaction in the error queue, and why it failed';

CREATE VIEW @extschema@.dba_apply_error_messages AS
SELECT e.local_transaction_id, m.number AS transaction_message_number,
       CASE m.number WHEN e.message_number THEN e.error_number END AS error_number,
       CASE m.number WHEN e.message_number THEN e.error_message END AS error_message,
       m.source_owner AS source_object_owner, m.source_name AS source_object_name,
       m.owner AS object_owner, m.name AS object_name, m.primary_key, m.scn AS position, m.operation, m.message,
       CASE m.number WHEN e.message_number THEN e.sqlstate END AS sqlstate
FROM @extschema@.dba_apply_error e
JOIN streams_catalog.error_segment s ON s.error_id = e.local_transaction_id::bigint,
LATERAL streams_catalog.shown_messages(s.error_id, s.first_message) m;
COMMENT ON VIEW @extschema@.dba_apply_error_messages IS 'Each LCR of the transactions in the error queue';
