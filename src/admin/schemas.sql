\echo Use "CREATE EXTENSION pg_streams" to load this file. \quit

CREATE SCHEMA streams_catalog;
CREATE SCHEMA streams;
CREATE SCHEMA streams_adm;
CREATE SCHEMA capture_adm;
CREATE SCHEMA propagation_adm;
CREATE SCHEMA apply_adm;

-- PL/pgSQL that runs as the function's owner under fixed settings, like SECURITY DEFINER, but still knows who
-- called it and with which search_path: see streams_catalog.caller and caller_search_path.
CREATE FUNCTION streams_catalog.admin_call_handler() RETURNS language_handler LANGUAGE c AS 'MODULE_PATHNAME';
CREATE LANGUAGE streams_admin HANDLER streams_catalog.admin_call_handler;

CREATE FUNCTION streams_catalog.caller() RETURNS regrole STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'admin_caller';
CREATE FUNCTION streams_catalog.caller_search_path() RETURNS text
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'admin_caller_search_path';

-- Where a queue was made, which lets a restored or cloned database recognise itself. The home changes with a dump, a
-- template or pg_upgrade; the place changes with another data directory or a promotion.
CREATE FUNCTION streams_catalog.home() RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'database_home';
CREATE FUNCTION streams_catalog.place() RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'database_place';
