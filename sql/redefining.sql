LOAD 'dynamic_table';
CREATE SCHEMA redefining;
CREATE SCHEMA redefining_other;
SET search_path = redefining;
CREATE ROLE regress_redefining;
GRANT USAGE, CREATE ON SCHEMA redefining TO regress_redefining;
\pset tuples_only on
\pset format unaligned

CREATE TABLE items (id int PRIMARY KEY, name text, price numeric, added timestamptz);
INSERT INTO items VALUES (1, 'nut', 3, '2024-03-01'), (2, 'bolt', 1, '2024-01-01'),
    (3, 'washer', 2, '2024-02-01');

CREATE VIEW options AS
SELECT name, target_lag, configured_refresh_mode, scheduling_state, obj_description(relid)
FROM dynamic_table.tables WHERE schema_name = 'redefining' ORDER BY name;
CREATE FUNCTION actions(regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(refresh_action, ', ' ORDER BY refresh_version)
    FROM dynamic_table.refresh_history WHERE relid = $1
$$;
CREATE FUNCTION indexes(regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT pg_get_indexdef(indexrelid) || CASE WHEN indisclustered THEN ' CLUSTER' ELSE '' END
    FROM pg_index WHERE indrelid = $1 ORDER BY indexrelid::regclass::text COLLATE "C"
$$;

--
-- OR ALTER creates a table that is missing, and leaves one alone that is as stated.
--
\set deploy 'CREATE OR ALTER DYNAMIC TABLE stock (id COMMENT ''key'') LAG = ''1 day'' COMMENT = ''v1'' CLUSTER BY (name) AS SELECT id, name FROM items'
:deploy;
CREATE DYNAMIC TABLE names SCHEDULER = DISABLE AS SELECT upper(name) AS name FROM stock;
CREATE UNIQUE INDEX stock_id ON stock (id);
GRANT SELECT, MONITOR ON DYNAMIC TABLE stock TO regress_redefining;
ALTER DYNAMIC TABLE stock SUSPEND;
BEGIN;
SET LOCAL TimeZone = 'Asia/Tokyo';
:deploy;
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;

-- Options that are left out return to their defaults, and nothing is rebuilt.
CREATE OR ALTER DYNAMIC TABLE stock SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS
    SELECT items.id, name /* the same */ FROM redefining.items;
TABLE options;
INSERT INTO items VALUES (4, 'anchor', 9, '2024-04-01');
SELECT dynamic_table.refresh('stock');
SELECT indexes('stock');

-- A new query is in force when the statement returns, and capture widens for it.
CREATE OR ALTER DYNAMIC TABLE stock SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS
    SELECT id, name, price FROM items WHERE id > 1;
TABLE stock ORDER BY id;
UPDATE items SET price = 8 WHERE id = 4;
SELECT dynamic_table.refresh('stock'), dynamic_table.refresh('names');
SELECT dynamic_table.verify('stock'), dynamic_table.verify('names');
SELECT has_table_privilege('regress_redefining', 'stock', 'SELECT'),
       dynamic_table.has_privilege('stock', 'MONITOR', 'regress_redefining');
SELECT indexes('stock');

-- "*" is expanded again.
CREATE TABLE narrow AS SELECT 1 AS a;
CREATE OR ALTER DYNAMIC TABLE starred SCHEDULER = DISABLE AS SELECT * FROM narrow;
ALTER TABLE narrow ADD b int DEFAULT 2;
SELECT dynamic_table.get_ddl('starred') LIKE '%*%';
CREATE OR ALTER DYNAMIC TABLE starred SCHEDULER = DISABLE AS SELECT * FROM narrow;
TABLE starred;

-- A failure changes nothing.
\set VERBOSITY terse
CREATE OR ALTER DYNAMIC TABLE stock AS SELECT id / 0 AS id FROM items WHERE added IS NOT NULL;
CREATE OR ALTER DYNAMIC TABLE stock AS SELECT 1 AS id, name FROM names;
CREATE OR ALTER DYNAMIC TABLE items AS SELECT 1;
CREATE OR ALTER DYNAMIC TABLE IF NOT EXISTS stock AS SELECT 1;
CREATE OR ALTER DYNAMIC TABLE lucky SCHEDULER = DISABLE REFRESH_MODE = FULL AS SELECT random();
CREATE OR ALTER DYNAMIC TABLE lucky REFRESH_MODE = ADAPTIVE AS SELECT random();
\set VERBOSITY default
SELECT count(*) FROM stock;
SELECT columns FROM dynamic_table_internal.logs WHERE source = 'items'::regclass;
DROP DYNAMIC TABLE starred, lucky;

--
-- CLONE has the original's rows, not its query's, and starts suspended.
--
CREATE OR REPLACE DYNAMIC TABLE stock (id bigint NOT NULL COMMENT 'key') LAG = '1 day'
    COMMENT = 'it''s stock' AS SELECT id, name, added::text FROM items;
DELETE FROM items WHERE id = 4;
SET DateStyle = German;
CREATE DYNAMIC TABLE twin CLONE stock;
CREATE DYNAMIC TABLE IF NOT EXISTS twin CLONE stock;
CREATE DYNAMIC TABLE triplet CLONE stock COPY GRANTS TARGET_LAG = '2 days';
RESET DateStyle;
TABLE options;
SELECT count(*), actions('twin') FROM twin;
SELECT scheduling_reason_code FROM dynamic_table.tables WHERE name = 'twin';
SELECT count(DISTINCT data_timestamp) FROM dynamic_table.tables WHERE name IN ('stock', 'twin');
SELECT name, has_table_privilege('regress_redefining', name, 'SELECT'),
       dynamic_table.has_privilege(name, 'MONITOR', 'regress_redefining')
FROM unnest('{twin,triplet}'::text[]) name;
SELECT dynamic_table.refresh('twin');
INSERT INTO items VALUES (5, 'screw', 1, '2024-05-01');
SELECT dynamic_table.refresh('twin');
TABLE twin ORDER BY id;
CREATE OR REPLACE DYNAMIC TABLE twin CLONE stock;
SELECT id FROM twin ORDER BY id;

CREATE DYNAMIC TABLE unfilled SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS TABLE narrow;
CREATE OR REPLACE DYNAMIC TABLE triplet CLONE unfilled;
\set VERBOSITY terse
TABLE triplet;
CREATE DYNAMIC TABLE bad CLONE items;
CREATE DYNAMIC TABLE bad CLONE stock AT (OFFSET => -60);
CREATE DYNAMIC TABLE bad CLONE stock AS SELECT 1;
CREATE OR REPLACE DYNAMIC TABLE stock CLONE stock;

-- It takes the privileges to read all the rows, and to run the query.
SET ROLE regress_redefining;
CREATE DYNAMIC TABLE bad CLONE twin;
CREATE DYNAMIC TABLE bad CLONE stock;
RESET ROLE;
GRANT SELECT ON items TO regress_redefining;
BEGIN;
ALTER TABLE stock ENABLE ROW LEVEL SECURITY;
SET LOCAL ROLE regress_redefining;
CREATE DYNAMIC TABLE bad CLONE stock;
ROLLBACK;
SET ROLE regress_redefining;
CREATE DYNAMIC TABLE mine CLONE stock;
SELECT dynamic_table.refresh('mine');
ALTER DYNAMIC TABLE mine SWAP WITH stock;
RESET ROLE;
\set VERBOSITY default
DROP DYNAMIC TABLE twin, triplet, unfilled, mine, names, stock;

--
-- SWAP WITH exchanges names.  Consumers go by the name, unless that would make a cycle.
--
CREATE DYNAMIC TABLE live SCHEDULER = DISABLE AS SELECT id FROM items WHERE id = 1;
CREATE DYNAMIC TABLE next SCHEDULER = DISABLE AS SELECT id FROM items WHERE id = 2;
CREATE DYNAMIC TABLE redefining_other.live SCHEDULER = DISABLE AS SELECT id FROM items WHERE id = 3;
CREATE DYNAMIC TABLE pair SCHEDULER = DISABLE AS SELECT live.id AS live, next.id AS next FROM live, next;
\set show 'ALTER DYNAMIC TABLE pair REFRESH; TABLE pair'
ALTER DYNAMIC TABLE live SWAP WITH next;
:show;
ALTER DYNAMIC TABLE live SWAP WITH redefining_other.live;
DROP DYNAMIC TABLE redefining_other.live CASCADE;
:show;
SELECT indexes('live');
BEGIN;
ALTER DYNAMIC TABLE live SWAP WITH next;
ALTER DYNAMIC TABLE next SWAP WITH live;
:show;
ALTER DYNAMIC TABLE live SWAP WITH pair;
ALTER DYNAMIC TABLE live REFRESH;
TABLE live;
ROLLBACK;
ALTER DYNAMIC TABLE live SWAP WITH live;
ALTER DYNAMIC TABLE live SWAP WITH items;
ALTER DYNAMIC TABLE IF EXISTS live SWAP WITH missing;
ALTER DYNAMIC TABLE IF EXISTS missing SWAP WITH live;

--
-- CLUSTER BY orders the first rows, and keeps an index that CLUSTER uses.
--
CREATE DYNAMIC TABLE sorted SCHEDULER = DISABLE CLUSTER BY (price, upper(name)) AS TABLE items;
SELECT name FROM sorted ORDER BY ctid;
SELECT indexes('sorted');
ALTER DYNAMIC TABLE sorted CLUSTER BY (date_trunc('day', added), sorted.id);
ALTER TABLE sorted RENAME added TO "Since";
CLUSTER sorted;
SELECT name FROM sorted ORDER BY ctid;
SELECT indexes('sorted');
UPDATE items SET price = 4;
SELECT dynamic_table.refresh('sorted'), dynamic_table.verify('sorted');
SELECT cluster_by FROM dynamic_table.tables WHERE relid = 'sorted'::regclass;
ALTER DYNAMIC TABLE sorted DROP CLUSTERING KEY;
SELECT indexes('sorted');

CREATE OR REPLACE DYNAMIC TABLE sorted SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE
    CLUSTER BY (-id) AS SELECT id, to_json(name) AS doc FROM items;
ALTER DYNAMIC TABLE sorted REFRESH;
SELECT id FROM sorted ORDER BY ctid;
ALTER DYNAMIC TABLE sorted CLUSTER BY (missing);
\set VERBOSITY terse
ALTER DYNAMIC TABLE sorted CLUSTER BY (doc);
ALTER DYNAMIC TABLE sorted CLUSTER BY (1);
ALTER DYNAMIC TABLE sorted CLUSTER BY (ctid);
ALTER DYNAMIC TABLE sorted CLUSTER BY (sum(id));
ALTER DYNAMIC TABLE sorted CLUSTER BY (id FROM items);
ALTER DYNAMIC TABLE sorted CLUSTER BY (id, *);
ALTER TABLE sorted SET (dynamic_table.cluster_by = 'id; DROP TABLE items');
CREATE DYNAMIC TABLE bad INITIALIZE = ON_SCHEDULE CLUSTER BY (missing) AS TABLE items;
\set VERBOSITY default
SELECT indexes('sorted');

--
-- get_ddl() gives the query as typed, while that still means the same.
--
CREATE DYNAMIC TABLE "Odd ""name""" ("a b" numeric(5, 1) NOT NULL COMMENT 'it''s \', n)
    LAG = DOWNSTREAM REFRESH_MODE = incremental CLUSTER BY (n) COMMENT = 'odd'
    AS /* prices */ SELECT price, count(*) FROM items GROUP BY 1;
SELECT dynamic_table.get_ddl('"Odd ""name"""') AS ddl \gset
\echo :ddl
DROP DYNAMIC TABLE "Odd ""name""";
:ddl
SELECT dynamic_table.get_ddl('"Odd ""name"""') = :'ddl';
ALTER TABLE items RENAME price TO cost;
SELECT dynamic_table.execute(dynamic_table.get_ddl('"Odd ""name"""'));
TABLE "Odd ""name""";
SELECT dynamic_table.get_ddl('items');

SET client_min_messages = warning;
DROP SCHEMA redefining, redefining_other CASCADE;
DROP ROLE regress_redefining;
