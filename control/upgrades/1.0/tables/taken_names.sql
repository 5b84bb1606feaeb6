ALTER TABLE streams_catalog.owed_statement ADD COLUMN named jsonb;
