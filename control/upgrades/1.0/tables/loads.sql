ALTER TABLE streams_catalog.load ADD COLUMN row_versions text;
ALTER TABLE streams_catalog.load ADD COLUMN rows_inserted bigint, ADD COLUMN rows_deleted bigint,
    ADD COLUMN is_logged boolean, ADD COLUMN attempt uuid;
ALTER TABLE streams_catalog.table_copy ADD COLUMN rows_inserted bigint, ADD COLUMN rows_deleted bigint;
