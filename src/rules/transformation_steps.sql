-- The steps of rules' declarative transformations.

CREATE TABLE streams_catalog.transformation (
    transformation_id serial PRIMARY KEY,
    rule_id int NOT NULL REFERENCES streams_catalog.rule ON DELETE CASCADE,
    step_number numeric NOT NULL,
    -- The kind, as its place in declarative_types(). It orders the steps that have one number.
    precedence int NOT NULL CHECK (precedence BETWEEN 1 AND 6),
    schema_name text NOT NULL,
    object_name text,
    to_schema_name text,
    to_object_name text,
    -- Those kept; the one deleted or added; or the old name and the new.
    column_names text[],
    value_type text CHECK (value_type IN ('OLD', 'NEW', '*')),
    -- Of an added column.
    type_schema text,
    type_name text,
    column_value text,
    column_function text
);
CREATE INDEX ON streams_catalog.transformation (rule_id);
CREATE TRIGGER announce_change AFTER INSERT OR DELETE ON streams_catalog.transformation
    FOR EACH ROW EXECUTE FUNCTION streams_catalog.announce_change();

CREATE FUNCTION streams_catalog.declarative_types() RETURNS text[] IMMUTABLE LANGUAGE sql
RETURN ARRAY['KEEP COLUMNS', 'DELETE COLUMN', 'RENAME COLUMN', 'ADD COLUMN', 'RENAME TABLE', 'RENAME SCHEMA'];
