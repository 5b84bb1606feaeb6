-- health_check. The health_of_*.sql files have its checks.
--
-- Advice is a psql script. Its comments contain no names, since a name may contain a line break. What only the DBA can
-- know is a psql variable, so that the statement fails until it is set.

CREATE TYPE streams_catalog.finding AS (severity text, component text, finding text, advice text);

CREATE FUNCTION streams_catalog.remark(note text, statements text) RETURNS text IMMUTABLE LANGUAGE sql
RETURN '-- ' || note || E'\n' || statements;

-- For DDL that suits only this database, and that a capture here would send to the others.
CREATE FUNCTION streams_catalog.locally(statements text) RETURNS text STABLE LANGUAGE sql
RETURN CASE WHEN EXISTS (SELECT FROM streams_catalog.capture_scope WHERE rule_type IS DISTINCT FROM 'DML')
            THEN concat_ws(E'\n', $$SELECT streams.set_tag('\x00');$$, statements, 'SELECT streams.set_tag(NULL);')
            ELSE statements END;

CREATE FUNCTION streams_adm.health_check() RETURNS TABLE (severity text, component text, finding text, advice text)
LANGUAGE streams_admin AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RETURN QUERY SELECT 'INFO', 'server', 'is a standby, where no stream runs', '-- Run the check at the primary.';
        RETURN;
    END IF;
    -- Any other advice would be wrong for a copy that must stay off.
    IF EXISTS (TABLE streams_catalog.copied_process)
       OR EXISTS (SELECT FROM streams_catalog.queue WHERE home IS DISTINCT FROM streams_catalog.home()) THEN
        RETURN QUERY SELECT 'ERROR', 'database', streams_catalog.copy_message(), streams_catalog.remark(
            'Set replaces_original to true only if the original will never run again.',
            E'SELECT streams_adm.adopt_configuration() WHERE :replaces_original;\n'
             'SELECT streams_adm.remove_streams_configuration() WHERE NOT :replaces_original;');
        RETURN;
    END IF;
    RETURN QUERY
    SELECT * FROM (
        SELECT * FROM streams_catalog.setting_findings()
        UNION SELECT * FROM streams_catalog.wal_findings()
        UNION SELECT * FROM streams_catalog.process_findings()
        UNION SELECT * FROM streams_catalog.copy_findings()
        UNION SELECT * FROM streams_catalog.source_findings()
        UNION SELECT * FROM streams_catalog.undone_findings()
        UNION SELECT * FROM streams_catalog.cut_over_findings()
        UNION SELECT * FROM streams_catalog.failover_findings()
        UNION SELECT * FROM streams_catalog.unverified_findings()
        UNION SELECT * FROM streams_catalog.row_findings()
        UNION SELECT * FROM streams_catalog.queue_findings()
        UNION SELECT * FROM streams_catalog.logging_findings()
        UNION SELECT * FROM streams_catalog.instantiation_findings()
        UNION SELECT * FROM streams_catalog.privilege_findings()
        UNION SELECT * FROM streams_catalog.foreign_key_findings()
        UNION SELECT * FROM streams_catalog.code_setting_findings()
        UNION SELECT * FROM streams_catalog.trigger_findings()
        UNION SELECT * FROM streams_catalog.conflict_findings()
        UNION SELECT * FROM streams_catalog.sequence_findings()) AS f
    ORDER BY array_position('{ERROR,WARNING,INFO}', f.severity), f.component, f.finding;
END
$$;
COMMENT ON FUNCTION streams_adm.health_check IS
    'What is wrong or risky in this database''s streams, each with the statements that fix it';
