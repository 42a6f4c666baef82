-- Who may do what with a dynamic table, and as whom its query runs.
BEGIN;
SELECT plan(27);

CREATE ROLE regress_owner;
CREATE ROLE regress_loader;
CREATE ROLE regress_stranger;
CREATE SCHEMA shop;
GRANT ALL ON SCHEMA shop TO PUBLIC;
SELECT set_config('search_path', 'shop, ' || current_setting('search_path'), true) \gset

CREATE FUNCTION run(statement text) RETURNS text LANGUAGE sql
    RETURN format('SELECT dynamic_table.execute(%L)', statement);

SET ROLE regress_loader;
CREATE TABLE orders (id int, placed timestamptz);
INSERT INTO orders VALUES (1, '2024-01-01 20:00+00');
GRANT SELECT, TRIGGER ON orders TO regress_owner;

SET ROLE regress_owner;
SET TimeZone = 'Asia/Tokyo';
SELECT lives_ok(run($$CREATE DYNAMIC TABLE days AS SELECT id, to_char(placed, 'DD') AS day FROM orders$$),
    'an ordinary role creates a dynamic table');
SELECT lives_ok(run('CREATE DYNAMIC TABLE runner REFRESH_MODE = FULL AS SELECT current_user AS name'),
    'and one without a source');
SELECT table_owner_is('days', 'regress_owner', 'the table belongs to its creator');
GRANT ALL ON days TO regress_stranger;
CREATE TABLE plain (id int);
GRANT ALL ON plain TO regress_stranger;

SET ROLE regress_stranger;
SELECT throws_ok(run(statement), '42501', NULL, statement)
FROM unnest(ARRAY[
    'ALTER DYNAMIC TABLE days REFRESH',
    'ALTER DYNAMIC TABLE days SUSPEND',
    'ALTER DYNAMIC TABLE days RESUME',
    'ALTER DYNAMIC TABLE days SET TARGET_LAG = DOWNSTREAM',
    'ALTER DYNAMIC TABLE days RENAME TO mine',
    'CREATE OR REPLACE DYNAMIC TABLE days AS SELECT 1',
    'DROP DYNAMIC TABLE days']) statement;
SELECT throws_ok(run('CREATE DYNAMIC TABLE peek AS TABLE orders'), '42501', NULL,
    'a source that the creator cannot read is refused');
SELECT throws_ok(format($$CREATE OR REPLACE TRIGGER dynamic_table_guard
        BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %I
        EXECUTE FUNCTION dynamic_table.guard('format=1', 'query=SELECT 1')$$, name),
    '42501', 'must be owner of table ' || name, 'the TRIGGER privilege does not define ' || name)
FROM unnest(ARRAY['plain', 'days']) name;

-- A refresh runs as the owner and under the creator's settings, whoever asks.
RESET ROLE;
SET TimeZone = 'UTC';
INSERT INTO orders VALUES (2, '2024-01-01 21:00+00');
SELECT dynamic_table.execute('ALTER DYNAMIC TABLE days, runner REFRESH') \gset
SELECT results_eq('SELECT day FROM days', ARRAY['02', '02'], 'the recorded time zone applies');
SELECT is(current_setting('TimeZone'), 'UTC', 'and only during the refresh');
SELECT is(name, 'regress_owner', 'the query runs as the owner') FROM runner;
ALTER TABLE runner OWNER TO regress_loader;
SELECT is(dynamic_table.refresh('runner'), 'REINITIALIZE', 'a new owner starts over');
SELECT is(name, 'regress_loader', 'and the query runs as that owner') FROM runner;

CREATE FUNCTION count_orders() RETURNS bigint LANGUAGE plpgsql STABLE
    AS 'BEGIN RETURN (SELECT count(*) FROM orders); END';
SELECT dynamic_table.execute(
    'CREATE DYNAMIC TABLE total REFRESH_MODE = FULL AS SELECT count_orders() AS n') \gset
CREATE TEMP TABLE orders ();
SELECT dynamic_table.refresh('total') \gset
SELECT is(n, 2::bigint, 'a temporary table does not hide one that a function names') FROM total;
DROP TABLE pg_temp.orders;

-- The owner of a source needs no privilege on the tables that read it.
SET ROLE regress_loader;
SELECT lives_ok('ALTER TABLE orders RENAME placed TO ordered', 'the source''s owner renames');
SELECT lives_ok('ALTER TABLE orders ALTER ordered TYPE timestamptz(0)', 'and retypes');
SET LOCAL client_min_messages = warning;
SELECT lives_ok('DROP TABLE orders CASCADE', 'and drops');

SET ROLE regress_stranger;
CREATE VIEW orders AS SELECT 666 AS id, '2024-01-01'::timestamptz(0) AS ordered;
GRANT SELECT ON orders TO PUBLIC;
SET ROLE regress_owner;
SELECT throws_ok($$SELECT dynamic_table.refresh('days')$$, '42501',
    'cannot bind dynamic table "days" to view orders', 'a stranger cannot take the name');
SELECT is(count(*), 2::bigint, 'the rows stay meanwhile') FROM days;

RESET ROLE;
DROP VIEW orders;
SET ROLE regress_loader;
CREATE TABLE orders AS SELECT 3 AS id, '2024-01-05 00:00+00'::timestamptz AS ordered;
GRANT SELECT, TRIGGER ON orders TO regress_owner;
SET ROLE regress_owner;
SELECT lives_ok($$SELECT dynamic_table.refresh('days')$$, 'the former owner can');
SELECT results_eq('TABLE days', $$VALUES (3, '05')$$, 'and the table follows the new source');

SET ROLE regress_stranger;
SELECT dynamic_table.execute('CREATE DYNAMIC TABLE consumer AS TABLE days') \gset
SET ROLE regress_owner;
SELECT dynamic_table.execute('DROP DYNAMIC TABLE days CASCADE') \gset
SELECT hasnt_table('consumer', 'CASCADE drops another role''s consumer, as it would a view');

SELECT * FROM finish();
ROLLBACK;
