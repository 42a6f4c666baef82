-- The three ways in: as typed, WITH options, and functions.
LOAD 'dynamic_table';
CREATE SCHEMA ways_in;
SET search_path = ways_in;
CREATE TABLE src (id int);
INSERT INTO src VALUES (1), (2);
CREATE VIEW declared AS
SELECT name, target_lag, scheduler, configured_refresh_mode AS mode, initialize, scheduling_state,
       definition
FROM dynamic_table.tables WHERE schema_name = 'ways_in' ORDER BY name;

-- All three make the same table
CREATE DYNAMIC TABLE typed (k) LAG = DOWNSTREAM REFRESH_MODE = FULL AS SELECT id FROM src;
CREATE TABLE with_options (k) WITH (dynamic_table.lag = downstream, dynamic_table.refresh_mode = full)
    AS SELECT id FROM src;
SELECT dynamic_table.execute($$
    CREATE DYNAMIC TABLE executed (k) LAG = DOWNSTREAM REFRESH_MODE = FULL AS SELECT id FROM src$$);
SELECT * FROM declared;
SELECT * FROM typed JOIN with_options USING (k) JOIN executed USING (k) ORDER BY k;
DROP TABLE typed;
DROP DYNAMIC TABLE with_options;
SELECT dynamic_table.execute('DROP DYNAMIC TABLE executed');

-- All three roll back
BEGIN;
CREATE DYNAMIC TABLE typed AS SELECT id FROM src;
CREATE TABLE with_options WITH (dynamic_table.target_lag = '1 hour') AS SELECT id FROM src;
SELECT dynamic_table.execute('CREATE DYNAMIC TABLE executed AS SELECT id FROM src');
SELECT count(*) FROM declared;
ROLLBACK;
SELECT count(*) FROM declared;

-- As typed: among other statements in one string
CREATE TABLE more (id int) \; INSERT INTO more VALUES (7) \;
CREATE DYNAMIC TABLE t SCHEDULER = DISABLE AS SELECT id FROM more \; INSERT INTO more VALUES (8) \;
ALTER DYNAMIC TABLE t REFRESH \; SELECT * FROM t ORDER BY id;
DROP DYNAMIC TABLE t \; SELECT FROM FROM;
DROP DYNAMIC TABLE t \; ALTER DYNAMIC TABLE t NONSENSE;
SELECT count(*) FROM t;

-- As typed: the words are left alone where PostgreSQL accepts them
SELECT 'a; DROP DYNAMIC TABLE t' AS string, $$; DROP DYNAMIC TABLE t$$ AS dollar /* ;
DROP DYNAMIC TABLE t */, 1 AS "; DROP DYNAMIC TABLE t";
SHOW dynamic /* TABLES */;
CREATE FUNCTION atomic() RETURNS int LANGUAGE sql
BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SHOW DYNAMIC TABLES; END;
CREATE FUNCTION atomic() RETURNS int LANGUAGE sql
BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END \; ALTER DYNAMIC TABLE t REFRESH;
CREATE RULE r AS ON UPDATE TO more DO ALSO (SELECT 1; SHOW DYNAMIC TABLES);

-- As typed: the adapter's stand-ins mean what they always meant
DROP TYPE int /* DYNAMIC TABLE */;
ALTER DYNAMIC TABLE t REFRESH \; SELECT 0/0;

-- As typed: the setting
SET dynamic_table.keywords = off;
ALTER DYNAMIC TABLE t REFRESH;
SELECT dynamic_table.execute('ALTER DYNAMIC TABLE t REFRESH');
RESET dynamic_table.keywords;
ALTER DYNAMIC TABLE t REFRESH;

-- As typed: not in a function, where the error says what to do
DO $$BEGIN EXECUTE 'ALTER DYNAMIC TABLE t REFRESH'; END$$;

-- WITH options: CREATE TABLE AS
CREATE TABLE w WITH (fillfactor = 70, dynamic_table.scheduler = 'disable', toast.vacuum_truncate)
    TABLESPACE pg_default AS WITH q AS (SELECT id AS data FROM src) SELECT data FROM q WITH DATA;
SELECT reloptions FROM pg_class WHERE oid = 'w'::regclass;
CREATE TABLE IF NOT EXISTS w WITH (dynamic_table.scheduler = disable) AS SELECT 1;
CREATE TABLE ways_in.as WITH (dynamic_table.target_lag = downstream) AS (TABLE src) WITH NO DATA;
SELECT * FROM declared;
DROP TABLE "as";
CREATE TABLE e WITH (dynamic_table.lag = 'soon') AS TABLE src;
CREATE TABLE e WITH (dynamic_table.lagg = '1 minute') AS TABLE src;
CREATE TABLE e WITH (dynamic_table.schedule = '* * * * *') AS TABLE src;
CREATE TEMP TABLE e WITH (dynamic_table.scheduler = disable) AS TABLE src;
CREATE UNLOGGED TABLE e WITH (dynamic_table.scheduler = disable) AS TABLE src;
CREATE TABLE e USING heap WITH (dynamic_table.scheduler = disable) AS TABLE src;
PREPARE prepared AS TABLE src;
CREATE TABLE e WITH (dynamic_table.scheduler = disable) AS EXECUTE prepared;
EXPLAIN ANALYZE CREATE TABLE e WITH (dynamic_table.scheduler = disable) AS TABLE src;
CREATE TABLE e (id int) WITH (dynamic_table.scheduler = disable);
\set VERBOSITY terse
DO $$DECLARE least_id int := 1; BEGIN
    CREATE TABLE e WITH (dynamic_table.scheduler = disable) AS SELECT id FROM src WHERE id > least_id;
END$$;
\set VERBOSITY default

-- WITH options: ALTER TABLE
ALTER TABLE w SET (dynamic_table.target_lag = downstream, dynamic_table.suspended = true,
                   fillfactor = 80), SET (dynamic_table.comment = 'set'), ALTER data SET STATISTICS 5;
SELECT target_lag, scheduling_state, reloptions, obj_description(relid, 'pg_class'), attstattarget
FROM dynamic_table.tables, pg_class c, pg_attribute
WHERE relid = 'w'::regclass AND c.oid = relid AND attrelid = relid AND attnum = 1;
ALTER TABLE w RESET (dynamic_table.comment, dynamic_table.suspended, fillfactor);
SELECT scheduling_state, reloptions, obj_description(relid, 'pg_class')
FROM dynamic_table.tables, pg_class c WHERE relid = 'w'::regclass AND c.oid = relid;
ALTER TABLE w SET (dynamic_table.suspended);
SELECT scheduling_state FROM declared WHERE name = 'w';
ALTER TABLE w SET (dynamic_table.suspended = false, dynamic_table.scheduler = disable);
SELECT scheduling_state FROM declared WHERE name = 'w';
ALTER TABLE w SET (dynamic_table.suspended = maybe);
ALTER TABLE w RESET (dynamic_table.comment = 'x');
ALTER TABLE src SET (dynamic_table.target_lag = '1 hour');
ALTER TABLE IF EXISTS missing SET (dynamic_table.target_lag = '1 hour');

-- WITH options: in PL/pgSQL, whose cached plans must survive being run
CREATE FUNCTION make_and_drop() RETURNS text LANGUAGE plpgsql AS $$
DECLARE state text;
BEGIN
    CREATE TABLE made WITH (dynamic_table.scheduler = disable) AS SELECT id FROM src;
    ALTER TABLE made SET (dynamic_table.suspended = true, fillfactor = 50);
    SELECT scheduling_state || ' ' || definition INTO state FROM declared WHERE name = 'made';
    DROP TABLE made;
    RETURN state;
END$$;
SELECT make_and_drop() FROM generate_series(1, 2);

-- execute()
SELECT dynamic_table.execute($$
    CREATE TABLE x_src (id int);
    CREATE DYNAMIC TABLE x SCHEDULER = DISABLE AS SELECT sum(id) AS total FROM x_src;;
    INSERT INTO x_src VALUES (1), (2);
    ALTER DYNAMIC TABLE x REFRESH;
    -- the end$$);
SELECT * FROM x;
SELECT statement, dynamic_table.execute(statement) FROM (VALUES
    ('INSERT INTO x_src VALUES (3)'), ('TABLE x_src'), ('ANALYZE x_src'), (' ; -- nothing'),
    ($$SHOW DYNAMIC TABLES LIKE 'none'$$)) v(statement);
SELECT dynamic_table.execute('DESCRIBE DYNAMIC TABLE x');
DO $$BEGIN PERFORM dynamic_table.execute('ALTER DYNAMIC TABLE x REFRESH'); END$$;
SELECT * FROM x;
SELECT dynamic_table.execute('DROP DYNAMIC TABLE x; CREATE DYNAMIC TABLE e AS SELECT missing');
SELECT dynamic_table.execute('DROP DYNAMIC TABLE x; ALTER DYNAMIC TABLE x NONSENSE');
SELECT dynamic_table.execute('DROP DYNAMIC TABLE x; SELECT missing');
SELECT dynamic_table.execute('DROP DYNAMIC TABLE x; SELECT ''unterminated');
SELECT dynamic_table.execute('DROP DYNAMIC TABLE x; COMMIT');
SELECT dynamic_table.execute('COPY x TO STDOUT');
SELECT dynamic_table.execute('ALTER DYNAMIC TABLE');

-- refresh(), verify() and explain()
INSERT INTO x_src VALUES (4);
SELECT dynamic_table.verify('x');
SELECT dynamic_table.refresh('x') <> 'NO_DATA' AS changed;
SELECT dynamic_table.verify('x');
SELECT dynamic_table.refresh('x');
SELECT dynamic_table.refresh('x', force_full => true);
SELECT dynamic_table.explain('x') LIKE '%x_src%' AS names_the_source;
SELECT dynamic_table.refresh('src');
CREATE ROLE regress_ways_in;
GRANT USAGE ON SCHEMA ways_in TO regress_ways_in;
SET ROLE regress_ways_in;
SELECT dynamic_table.refresh('x');
SELECT dynamic_table.verify('x');
SELECT dynamic_table.explain('x');
SET dynamic_table.keywords = off;
RESET ROLE;

-- A read-only transaction may look but not change
SET default_transaction_read_only = on;
CREATE DYNAMIC TABLE e AS TABLE src;
CREATE TABLE e WITH (dynamic_table.scheduler = disable) AS TABLE src;
ALTER TABLE x SET (dynamic_table.suspended);
SELECT dynamic_table.execute('DROP DYNAMIC TABLE x');
SELECT dynamic_table.refresh('x');
DESCRIBE DYNAMIC TABLE x;
SELECT dynamic_table.verify('x');
RESET default_transaction_read_only;

SET client_min_messages = warning;
DROP SCHEMA ways_in CASCADE;
DROP ROLE regress_ways_in;
