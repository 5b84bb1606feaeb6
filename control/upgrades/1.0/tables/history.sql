ALTER TABLE streams_catalog.instantiation ADD COLUMN set_time timestamptz;
