LOAD 'dynamic_table';
CREATE SCHEMA commands;
CREATE SCHEMA commands_other;
SET search_path = commands;

CREATE TABLE items (id int PRIMARY KEY, name text, price numeric);
INSERT INTO items VALUES (1, 'bolt', 1.25), (2, 'nut', 1.4), (3, 'washer', NULL);

CREATE VIEW options AS
SELECT name, target_lag, scheduler, configured_refresh_mode AS mode, initialize, warehouse,
       initialization_warehouse AS first_warehouse, cluster_by, obj_description(relid) AS comment
FROM dynamic_table.tables WHERE schema_name = 'commands' ORDER BY name;

CREATE FUNCTION columns_of(regclass)
RETURNS TABLE (name name, type text, not_null boolean, comment text) LANGUAGE sql AS $$
    SELECT attname, format_type(atttypid, atttypmod), attnotnull, col_description($1, attnum)
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum
$$;

--
-- Options
--
BEGIN;
CREATE DYNAMIC TABLE plain AS SELECT id FROM items;
CREATE TRANSIENT DYNAMIC TABLE fancy LAG = '1 min' WAREHOUSE = "Compute_WH"
    INITIALIZATION_WAREHOUSE = 'DEFAULT' REFRESH_MODE = 'incremental' INITIALIZE = on_schedule
    CLUSTER BY (id) COMMENT = 'it''s fancy' DATA_RETENTION_TIME_IN_DAYS = 3
    AS SELECT id FROM items;
TABLE options;

ALTER DYNAMIC TABLE plain SET TARGET_LAG = 'downstream', COMMENT = 'plain';
ALTER DYNAMIC TABLE fancy SET SCHEDULER = disable;
ALTER DYNAMIC TABLE fancy UNSET COMMENT, INITIALIZATION_WAREHOUSE;
ALTER DYNAMIC TABLE fancy DROP CLUSTERING KEY;
TABLE options;

-- A lag turns the scheduler back on, and the scheduler brings back the default lag.
ALTER DYNAMIC TABLE fancy SET TARGET_LAG = '10 ms';
ALTER DYNAMIC TABLE plain SET SCHEDULER = DISABLE;
ALTER DYNAMIC TABLE plain SET SCHEDULER = ENABLE;
ALTER DYNAMIC TABLE plain SUSPEND;
SELECT name, target_lag, scheduler, scheduling_state
FROM dynamic_table.tables WHERE schema_name = 'commands' ORDER BY name;
ALTER DYNAMIC TABLE plain RESUME;
SELECT scheduling_state FROM dynamic_table.tables WHERE relid = 'plain'::regclass;
ROLLBACK;

CREATE DYNAMIC TABLE bad TARGET_LAG = 'soon' AS SELECT 1;
CREATE DYNAMIC TABLE bad TARGET_LAG = '5' AS SELECT 1;
CREATE DYNAMIC TABLE bad TARGET_LAG = '9 ms' AS SELECT 1;
CREATE DYNAMIC TABLE bad TARGET_LAG = '-1 hour' AS SELECT 1;
CREATE DYNAMIC TABLE bad TARGET_LAG = '1000000 years' AS SELECT 1;
CREATE DYNAMIC TABLE bad TARGET_LAG = '1 s' LAG = '2 s' AS SELECT 1;
CREATE DYNAMIC TABLE bad SCHEDULER = DISABLE LAG = '1 s' AS SELECT 1;
CREATE DYNAMIC TABLE bad SCHEDULER = maybe AS SELECT 1;
CREATE DYNAMIC TABLE bad REFRESH_MODE = quick AS SELECT 1;
CREATE DYNAMIC TABLE bad INITIALIZE = never AS SELECT 1;
CREATE DYNAMIC TABLE bad TARGET_LAGG = '1 s' AS SELECT 1;

--
-- Queries and names that cannot make a dynamic table
--
CREATE DYNAMIC TABLE bad AS WITH d AS (DELETE FROM items RETURNING id) TABLE d;
CREATE DYNAMIC TABLE bad AS SELECT (SELECT id FROM items LIMIT 1 FOR UPDATE);
CREATE DYNAMIC TABLE bad AS SELECT FROM items;
CREATE DYNAMIC TABLE bad AS SELECT id, id FROM items;
CREATE DYNAMIC TABLE bad AS SELECT ROW(id, name) AS r FROM items;
CREATE DYNAMIC TABLE bad AS SELECT a || b AS c FROM (SELECT 'a' COLLATE "C", 'b' COLLATE "POSIX") s (a, b);
CREATE DYNAMIC TABLE bad (a, b) AS SELECT id FROM items;
CREATE DYNAMIC TABLE bad (a date) AS SELECT id FROM items;
CREATE DYNAMIC TABLE pg_temp.bad AS SELECT id FROM items;
CREATE DYNAMIC TABLE items AS SELECT 1;
CREATE DYNAMIC TABLE IF NOT EXISTS items AS SELECT 1;
CREATE OR REPLACE DYNAMIC TABLE items AS SELECT 1;

\set VERBOSITY sqlstate
DO $$
DECLARE n int := 1;
BEGIN
    CREATE TABLE bad WITH (dynamic_table.scheduler = disable) AS SELECT id FROM items WHERE id = n;
END $$;

-- The first refresh is part of the statement.
CREATE DYNAMIC TABLE bad AS SELECT 1 / (id - 2) AS ratio FROM items;
CREATE DYNAMIC TABLE bad (price NOT NULL) AS SELECT price FROM items;
CREATE DYNAMIC TABLE bad (name varchar(4)) AS SELECT name FROM items;
\set VERBOSITY default
SELECT to_regclass('bad') AS left_behind, count(*) AS triggers_on_source
FROM pg_trigger WHERE tgrelid = 'items'::regclass;

--
-- Column lists.  A declared type is applied after grouping, so there are two rows of 1.
--
CREATE DYNAMIC TABLE prices (rounded int COMMENT 'in whole units', n NOT NULL) SCHEDULER = DISABLE
    AS SELECT price, count(*), min(name) AS name FROM items GROUP BY price;
SELECT * FROM columns_of('prices');
INSERT INTO items VALUES (4, 'anchor', 1.4);
ALTER DYNAMIC TABLE prices REFRESH;
SELECT * FROM prices ORDER BY name;

ALTER DYNAMIC TABLE prices SET REFRESH_MODE = FULL;
ALTER DYNAMIC TABLE prices SET INITIALIZE = ON_SCHEDULE;

--
-- OR REPLACE
--
CREATE ROLE regress_commands_reader;
CREATE DYNAMIC TABLE stock SCHEDULER = DISABLE AS SELECT id, name, price FROM items;
CREATE DYNAMIC TABLE names SCHEDULER = DISABLE AS SELECT upper(name) AS name FROM stock;
CREATE DYNAMIC TABLE costs SCHEDULER = DISABLE AS SELECT price FROM stock;
CREATE UNIQUE INDEX stock_name ON stock (lower(name));
CREATE INDEX stock_price ON stock (price);
ALTER TABLE stock ADD CONSTRAINT stock_key PRIMARY KEY (id, name),
    ADD CONSTRAINT stock_named CHECK (name <> '');
COMMENT ON COLUMN stock.name IS 'what it is called';
GRANT REFERENCES ON stock TO regress_commands_reader;
GRANT SELECT (name) ON stock TO regress_commands_reader;
SELECT 'stock'::regclass::oid AS stock_oid \gset

-- With the same columns, only the rows that differ are touched.
CREATE OR REPLACE DYNAMIC TABLE stock SCHEDULER = DISABLE
    AS SELECT id, name, price FROM items WHERE id > 1;
SELECT rows_inserted, rows_deleted FROM dynamic_table.refresh_history
WHERE relid = 'stock'::regclass ORDER BY refresh_version DESC LIMIT 1;
ALTER DYNAMIC TABLE names, costs REFRESH;
SELECT * FROM names ORDER BY name;

CREATE OR REPLACE DYNAMIC TABLE stock SCHEDULER = DISABLE
    AS SELECT id, length(name) AS length, name FROM items;
SELECT * FROM columns_of('stock');
SELECT 'stock'::regclass::oid = :stock_oid AS same_table,
       has_table_privilege('regress_commands_reader', 'stock', 'REFERENCES') AS table_grant,
       has_column_privilege('regress_commands_reader', 'stock', 'name', 'SELECT') AS name_grant,
       has_column_privilege('regress_commands_reader', 'stock', 'length', 'SELECT') AS length_grant;
SELECT pg_get_indexdef('stock_name'::regclass);
SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
WHERE conrelid = :stock_oid AND contype <> 'n' ORDER BY conname;
ALTER DYNAMIC TABLE names REFRESH;
SELECT * FROM names ORDER BY name;
ALTER DYNAMIC TABLE costs REFRESH;
DROP DYNAMIC TABLE costs;

-- A failure leaves the former table as it was.
\set VERBOSITY sqlstate
CREATE OR REPLACE DYNAMIC TABLE stock AS SELECT id / 0 AS id, name FROM items;
\set VERBOSITY terse
CREATE OR REPLACE DYNAMIC TABLE stock AS SELECT * FROM stock;
CREATE OR REPLACE DYNAMIC TABLE stock AS SELECT 1 AS id, name FROM names;
CREATE VIEW stock_names AS SELECT name FROM stock;
CREATE OR REPLACE DYNAMIC TABLE stock AS SELECT id FROM items;
\set VERBOSITY default
DROP VIEW stock_names;
SELECT * FROM stock ORDER BY id;

-- NOT NULL is checked against the new rows, and a column list can take it away.
CREATE OR REPLACE DYNAMIC TABLE prices (rounded int NOT NULL, n) SCHEDULER = DISABLE AS
    SELECT price, count(*), min(name) AS name FROM items WHERE price > 0 GROUP BY price;
SELECT * FROM columns_of('prices');

-- The former query's rows are never shown as the new one's.
CREATE OR REPLACE DYNAMIC TABLE names SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE
    AS SELECT lower(name) AS name FROM stock;
SELECT * FROM names;
ALTER DYNAMIC TABLE names REFRESH;
SELECT * FROM names ORDER BY name;

--
-- RENAME
--
ALTER DYNAMIC TABLE stock RENAME TO commands_other.inventory;
ALTER DYNAMIC TABLE commands_other.inventory RENAME TO goods;
CREATE TABLE goods ();
ALTER DYNAMIC TABLE commands_other.goods RENAME TO commands.goods;
ALTER DYNAMIC TABLE commands_other.goods RENAME TO commands.stock;
DELETE FROM items WHERE id = 1;
ALTER DYNAMIC TABLE stock, names REFRESH;
SELECT * FROM names ORDER BY name;

--
-- Missing tables and other relations
--
ALTER DYNAMIC TABLE missing SUSPEND;
ALTER DYNAMIC TABLE IF EXISTS missing SET TARGET_LAG = '1 s';
ALTER DYNAMIC TABLE IF EXISTS missing, names REFRESH;
ALTER DYNAMIC TABLE IF EXISTS nowhere.missing RENAME TO other;
ALTER DYNAMIC TABLE IF EXISTS items SUSPEND;
DROP DYNAMIC TABLE options;

--
-- DROP
--
CREATE VIEW names_view AS TABLE names;
CREATE DYNAMIC TABLE through_view SCHEDULER = DISABLE AS TABLE names_view;
DROP DYNAMIC TABLE stock;
BEGIN;
DROP DYNAMIC TABLE through_view;
DROP VIEW names_view;
DROP DYNAMIC TABLE IF EXISTS stock, missing, names;
SELECT name FROM options;
ROLLBACK;
DROP DYNAMIC TABLE stock CASCADE;
SELECT name FROM options;

SET client_min_messages = warning;
DROP SCHEMA commands, commands_other CASCADE;
DROP ROLE regress_commands_reader;
