-- Tags: a connection's mark on the changes that it makes.

-- Rows are deleted as soon as they are written. What counts is their trace in WAL, which only we can leave.
CREATE TABLE streams_catalog.tag (tag bytea);
ALTER TABLE streams_catalog.tag ALTER tag SET STORAGE PLAIN;

CREATE FUNCTION streams.set_tag(tag bytea DEFAULT NULL) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION streams.set_tag IS
    'Tags this connection''s changes from now on, also after a rollback; NULL or DISCARD ALL ends that';

CREATE FUNCTION streams.get_tag() RETURNS bytea PARALLEL RESTRICTED LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION streams.get_tag IS 'Returns this connection''s tag';
