ALTER TABLE streams_catalog.load ADD COLUMN row_versions text;
