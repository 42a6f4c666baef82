LOAD 'dynamic_table';
CREATE SCHEMA deploying;
SET search_path = deploying;
SET client_min_messages = warning;
CREATE ROLE regress_deployer;
CREATE ROLE regress_analyst;
GRANT ALL ON SCHEMA deploying TO regress_deployer, regress_analyst;
SET ROLE regress_deployer;

CREATE TABLE parts (id int, kind varchar(10), weight int);
INSERT INTO parts VALUES (1, 'nut', 5), (2, 'bolt', 20), (3, 'gear', 300);
CREATE DYNAMIC TABLE small SCHEDULER = DISABLE AS SELECT * FROM parts WHERE kind IN ('nut', 'bolt');

--
-- has_query() goes by meaning.
--
\set query 'select * from deploying.parts /* as before */ where kind in (''nut'', ''bolt'')'
SELECT dynamic_table.has_query('small', :'query') AS same,
       dynamic_table.has_query('small', 'TABLE parts') AS other,
       dynamic_table.has_query('small', 'TABLE absent') AS invalid,
       dynamic_table.has_query('small', 'DROP TABLE parts') AS no_query;

-- Bound again after a swap, the IN list prints differently.  OR ALTER must not take that for an edit.
BEGIN;
ALTER TABLE parts RENAME TO old_parts;
CREATE TABLE parts AS TABLE old_parts;
COMMIT;
DROP TABLE old_parts;
SELECT dynamic_table.refresh('small'), dynamic_table.has_query('small', :'query');
CREATE OR ALTER DYNAMIC TABLE small SCHEDULER = DISABLE AS :query;
SELECT refresh_trigger FROM dynamic_table.refresh_history WHERE name = 'small' ORDER BY refresh_version;

-- The star has come to mean more.
ALTER TABLE parts ADD COLUMN color text;
SELECT dynamic_table.has_query('small', :'query');

--
-- Views outlast the columns that they read, if those come back.
--
CREATE VIEW heavy (part, grams) WITH (security_barrier) AS
    SELECT kind, weight FROM small WHERE weight > 10;
CREATE VIEW heavy_count AS SELECT count(*) FROM heavy;
CREATE MATERIALIZED VIEW total AS SELECT sum(weight) FROM small;
CREATE DYNAMIC TABLE heavy_parts SCHEDULER = DISABLE AS SELECT part FROM heavy;
GRANT SELECT ON heavy TO regress_analyst;

CREATE OR ALTER DYNAMIC TABLE small SCHEDULER = DISABLE AS SELECT color, weight, id, kind FROM parts;
SELECT * FROM heavy ORDER BY 1;
SELECT reloptions, has_table_privilege('regress_analyst', oid, 'SELECT')
FROM pg_class WHERE oid = 'heavy'::regclass;
SELECT * FROM heavy_count, total;
REFRESH MATERIALIZED VIEW total;
ALTER DYNAMIC TABLE heavy_parts REFRESH;
SELECT * FROM heavy_parts, total ORDER BY 1;

-- A column that is gone or has another type makes the statement fail.
\set VERBOSITY terse
CREATE OR ALTER DYNAMIC TABLE small AS SELECT id, weight FROM parts;
\set VERBOSITY default
CREATE OR ALTER DYNAMIC TABLE small AS SELECT kind::text, weight FROM parts;
SELECT * FROM heavy ORDER BY 1;

-- So does another role's view.
GRANT SELECT ON small TO regress_analyst;
SET ROLE regress_analyst;
CREATE VIEW theirs AS SELECT kind FROM small;
SELECT dynamic_table.has_query('small', 'TABLE parts');
SET ROLE regress_deployer;
CREATE OR ALTER DYNAMIC TABLE small AS SELECT kind, weight FROM parts;

--
-- After prepare_capture(), a transaction block does not keep writers out, upstream included.
--
CREATE TABLE makers (id int);
CREATE TABLE prices (id int, price int);
CREATE DYNAMIC TABLE unfilled SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS
    SELECT id, price FROM prices JOIN makers USING (id);
\set create 'CREATE DYNAMIC TABLE offers SCHEDULER = DISABLE AS SELECT id FROM prices JOIN unfilled USING (id)'
SELECT dynamic_table.prepare_capture(:'create');
BEGIN;
:create;
SELECT relation::regclass, mode FROM pg_locks
WHERE pid = pg_backend_pid() AND relation IN ('makers'::regclass, 'prices'::regclass)
ORDER BY 1, 2;
COMMIT;
INSERT INTO makers VALUES (1);
INSERT INTO prices VALUES (1, 10);
SELECT dynamic_table.refresh('offers');
TABLE offers;

SELECT dynamic_table.prepare_capture('TABLE prices');
SELECT dynamic_table.prepare_capture('DROP DYNAMIC TABLE offers');
SELECT dynamic_table.prepare_capture(:'create' || '; SELECT 1');
SET ROLE regress_analyst;
SELECT dynamic_table.prepare_capture('CREATE DYNAMIC TABLE secret AS TABLE prices');

RESET ROLE;
DROP SCHEMA deploying CASCADE;
DROP ROLE regress_deployer, regress_analyst;
