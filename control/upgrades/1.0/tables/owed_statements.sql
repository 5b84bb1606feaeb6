ALTER TABLE streams_catalog.owed_statement
    ADD COLUMN named jsonb, ADD COLUMN access jsonb, ADD COLUMN run_as regrole, ADD COLUMN reported_address jsonb;
DROP INDEX streams_catalog.owed_statement_load_id_idx;
CREATE INDEX ON streams_catalog.owed_statement (load_id, phase, statement_id);
CREATE INDEX ON streams_catalog.owed_statement (phase, statement_id);
CREATE INDEX ON streams_catalog.owed_statement (load_id) WHERE error_message IS NOT NULL;
