-- An application's database, with one of everything that a migration has to carry.
CREATE ROLE shop_owner;
CREATE ROLE "Readers";
CREATE ROLE manager;
CREATE ROLE app LOGIN PASSWORD 'app secret' IN ROLE shop_owner, "Readers";
ALTER ROLE app SET work_mem = '12MB';

ALTER DATABASE shop OWNER TO shop_owner;
COMMENT ON DATABASE shop IS 'The shop''s';
REVOKE CONNECT, TEMPORARY ON DATABASE shop FROM PUBLIC;
GRANT CONNECT ON DATABASE shop TO "Readers";
ALTER DATABASE shop SET search_path = "$user", shop, "Ext", public;
ALTER DATABASE shop SET app.tenant = 'a, b';
ALTER ROLE app IN DATABASE shop SET timezone = 'Asia/Tokyo';
REVOKE ALL ON SCHEMA public FROM PUBLIC;
GRANT USAGE, CREATE ON SCHEMA public TO app;
REVOKE EXECUTE ON FUNCTION pg_sleep_for FROM PUBLIC;

CREATE SCHEMA "Ext";
GRANT USAGE ON SCHEMA "Ext" TO PUBLIC;
CREATE EXTENSION citext SCHEMA "Ext";
CREATE EXTENSION hstore SCHEMA "Ext" VERSION '1.4';
REVOKE EXECUTE ON FUNCTION "Ext".akeys FROM PUBLIC;
CREATE SCHEMA partman AUTHORIZATION shop_owner;
CREATE EXTENSION pg_partman SCHEMA partman;

CREATE SCHEMA shop AUTHORIZATION shop_owner;
GRANT USAGE ON SCHEMA shop TO "Readers", manager;
SET ROLE shop_owner;
CREATE TYPE shop.mood AS ENUM ('calm', 'busy');
CREATE DOMAIN shop.amount AS numeric(8, 2) DEFAULT 0 CHECK (VALUE >= 0);
CREATE TABLE shop.customer (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email "Ext".citext UNIQUE, mood shop.mood, facts "Ext".hstore, secret text);
ALTER DEFAULT PRIVILEGES IN SCHEMA shop GRANT SELECT ON TABLES TO "Readers";
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
CREATE FUNCTION shop.first_email() RETURNS text BEGIN ATOMIC SELECT email::text FROM shop.customer GROUP BY id LIMIT 1; END;
CREATE TABLE shop.orders (
    id bigserial PRIMARY KEY, customer int REFERENCES shop.customer, total shop.amount, note text DEFAULT shop.first_email(),
    at timestamptz DEFAULT now());
CREATE INDEX ON shop.orders (at) WHERE total > 0;
CREATE STATISTICS shop.order_facts ON customer, total FROM shop.orders;
COMMENT ON COLUMN shop.orders.note IS 'Free text';
CREATE TABLE shop.audit (order_id bigint, what text);
CREATE FUNCTION shop.audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO shop.audit VALUES (NEW.id, TG_OP); RETURN NULL; END $$;
CREATE TRIGGER audit AFTER INSERT ON shop.orders FOR EACH ROW EXECUTE FUNCTION shop.audit();
ALTER TABLE shop.orders ENABLE ALWAYS TRIGGER audit;
CREATE TABLE shop.visit (id bigint NOT NULL, page text) PARTITION BY RANGE (id);
INSERT INTO shop.customer (email, mood, facts) VALUES ('Ann@example.com', 'calm', 'a=>1'), ('bob@example.com', 'busy', NULL);
INSERT INTO shop.orders (customer, total) SELECT 1 + n % 2, n FROM generate_series(1, 500) n;
CREATE VIEW shop.calm_customer AS SELECT id, email FROM shop.customer WHERE mood = 'calm';
CREATE MATERIALIZED VIEW shop.by_mood AS SELECT mood, count(*) FROM shop.customer GROUP BY mood;
CREATE MATERIALIZED VIEW shop.all_moods AS SELECT sum(count) FROM shop.by_mood;
CREATE MATERIALIZED VIEW shop.never_filled AS SELECT 1 AS one WITH NO DATA;
ALTER TABLE shop.customer ENABLE ROW LEVEL SECURITY;
CREATE POLICY calm ON shop.customer TO manager USING (mood = 'calm');
GRANT SELECT (id, email), UPDATE (mood) ON shop.customer TO manager;
GRANT INSERT ON shop.audit TO manager WITH GRANT OPTION;
SELECT lo_from_bytea(70001, 'a picture');
GRANT SELECT ON LARGE OBJECT 70001 TO manager;
SET ROLE manager;
GRANT INSERT ON shop.audit TO "Readers";
RESET ROLE;

SELECT partman.create_parent('shop.visit', 'id', 'native', '1000');
INSERT INTO shop.visit VALUES (1, 'home'), (1500, 'basket');

CREATE TABLE shop.ddl_log (tag text);
CREATE FUNCTION shop.log_ddl() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $$
BEGIN INSERT INTO shop.ddl_log VALUES (tg_tag); END $$;
CREATE EVENT TRIGGER log_ddl ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'ALTER TABLE') EXECUTE FUNCTION shop.log_ddl();
ALTER EVENT TRIGGER log_ddl ENABLE ALWAYS;

CREATE EXTENSION postgres_fdw SCHEMA "Ext";
CREATE SERVER elsewhere FOREIGN DATA WRAPPER postgres_fdw;
CREATE FOREIGN TABLE shop.far_away (id int) SERVER elsewhere;
CREATE VIEW shop.far_away_view AS TABLE shop.far_away;
CREATE PUBLICATION far_away_readers FOR TABLE shop.orders;
