-- The views of administrators and of grants on queues.

CREATE VIEW @extschema@.dba_streams_administrator AS
SELECT streams_catalog.role_name(role) AS username,
       CASE WHEN has_schema_privilege(role, 'streams_adm', 'USAGE') THEN 'YES' ELSE 'NO' END AS local_privileges,
       CASE WHEN rolcanlogin THEN 'YES' ELSE 'NO' END AS access_from_remote
FROM streams_catalog.administrator JOIN pg_roles ON oid = role;
COMMENT ON VIEW @extschema@.dba_streams_administrator IS 'The roles that grant_admin_privilege made administrators';

CREATE VIEW @extschema@.dba_queue_privileges AS
SELECT CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE streams_catalog.role_name(grantee) END AS grantee,
       streams_catalog.role_name(owner) AS owner, name, streams_catalog.role_name(grantor) AS grantor, privilege,
       CASE WHEN is_grantable THEN 'YES' ELSE 'NO' END AS grantable
FROM streams_catalog.queue_privilege JOIN streams_catalog.queue USING (queue_id);
COMMENT ON VIEW @extschema@.dba_queue_privileges IS 'Each grant of ENQUEUE or DEQUEUE';
