-- An application's schema with one of nearly everything, in the schema app.
SET search_path = app;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, b text);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE DOMAIN price AS numeric(10, 2) CONSTRAINT positive CHECK (VALUE > 0);
CREATE COLLATION plain (locale = 'C');
CREATE SEQUENCE ticket START 100;
CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n * 2;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN NEW.stamped := clock_timestamp(); RETURN NEW; END $$;
CREATE PROCEDURE idle() LANGUAGE sql BEGIN ATOMIC SELECT 1; SELECT 2; END;
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
CREATE OPERATOR ### (rightarg = int, function = twice);
CREATE TEXT SEARCH CONFIGURATION words (copy = simple);

CREATE TABLE customer (
    id serial PRIMARY KEY, name text COLLATE plain NOT NULL UNIQUE, feeling mood, extra pair, stamped timestamptz,
    doubled int GENERATED ALWAYS AS (twice(id)) STORED);
CREATE TABLE purchase (
    id int GENERATED ALWAYS AS IDENTITY, customer_id int REFERENCES customer DEFERRABLE, day date, cost price,
    PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE purchase_2024 PARTITION OF purchase FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
CREATE TABLE purchase_rest PARTITION OF purchase DEFAULT;
CREATE TABLE "Audit Log" (line text, during span);
CREATE TABLE audit_child (more int) INHERITS ("Audit Log");
CREATE INDEX ON purchase (cost);
CREATE INDEX by_name ON customer (lower(name)) WHERE feeling = 'glad';
CREATE STATISTICS habits ON name, feeling FROM customer;
CREATE TRIGGER stamp BEFORE INSERT ON customer FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE VIEW glad AS SELECT id, name FROM customer WHERE feeling = 'glad';
CREATE RULE keep AS ON DELETE TO glad DO INSTEAD NOTHING;
ALTER TABLE customer ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON customer USING (name = current_user);

INSERT INTO customer (name, feeling, extra) SELECT 'c' || g, 'glad', (g, 'x')::pair FROM generate_series(1, 50) g;
INSERT INTO purchase (customer_id, day, cost) SELECT g, '2024-12-01'::date + g, g FROM generate_series(1, 50) g;
INSERT INTO "Audit Log" VALUES ('same', '[1,2)'), ('same', '[1,2)');
INSERT INTO audit_child VALUES ('child', NULL, 1);
CREATE MATERIALIZED VIEW takings AS SELECT day, sum(cost) FROM purchase GROUP BY day;
CREATE UNIQUE INDEX ON takings (day);

COMMENT ON TABLE customer IS 'People; it''s them';
COMMENT ON COLUMN customer.name IS 'Naïve';
COMMENT ON FUNCTION twice IS 'Doubles';
COMMENT ON CONSTRAINT positive ON DOMAIN price IS 'No gifts';
COMMENT ON TRIGGER stamp ON customer IS 'Stamps';
GRANT USAGE ON SCHEMA app TO pg_monitor;
GRANT SELECT (id, name), UPDATE (name) ON customer TO pg_monitor WITH GRANT OPTION;
GRANT SELECT ON ALL TABLES IN SCHEMA app TO pg_signal_backend;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA app TO PUBLIC;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA app FROM PUBLIC;
REVOKE USAGE ON TYPE mood, pair FROM PUBLIC;
ALTER DEFAULT PRIVILEGES IN SCHEMA app GRANT SELECT, INSERT ON TABLES TO pg_monitor;
RESET search_path;
