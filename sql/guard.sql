LOAD 'dynamic_table';
CREATE SCHEMA guard;
SET search_path = guard;

CREATE TABLE source (id int);
INSERT INTO source VALUES (1), (2);
CREATE DYNAMIC TABLE result SCHEDULER = DISABLE AS SELECT id FROM source;
CREATE VIEW result_view AS TABLE result;

CREATE VIEW last_refresh AS
SELECT refresh_action, action_reason FROM dynamic_table.refresh_history
WHERE relid = 'result'::regclass ORDER BY refresh_version DESC LIMIT 1;

--
-- Writes
--
INSERT INTO result VALUES (3);
\echo :SQLSTATE
\set VERBOSITY terse
UPDATE result SET id = 3;
DELETE FROM result WHERE false;
MERGE INTO result USING source ON true WHEN MATCHED THEN DO NOTHING;
WITH gone AS (DELETE FROM result) SELECT 1;
INSERT INTO result_view VALUES (3);
EXPLAIN DELETE FROM result;
TRUNCATE result;
COPY result FROM stdin;
3
\.
SET session_replication_role = replica;
TRUNCATE result;
RESET session_replication_role;

-- A refresh leaves no permit behind, whether it succeeds or fails.
BEGIN;
INSERT INTO source VALUES (3);
ALTER DYNAMIC TABLE result REFRESH;
SAVEPOINT refreshed;
TRUNCATE result;
ROLLBACK TO refreshed;
CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'failed'; END $$;
CREATE TRIGGER a_before_the_guard BEFORE INSERT ON result EXECUTE FUNCTION fail();
INSERT INTO source VALUES (4);
SAVEPOINT failing;
ALTER DYNAMIC TABLE result REFRESH;
ROLLBACK TO failing;
TRUNCATE result;
ROLLBACK;

-- Nor can a trigger that fires before the guard use the refresh's permit.
CREATE FUNCTION intrude() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_trigger_depth() = 1 THEN
        COPY guard.result FROM '/dev/null';
    END IF;
    RETURN NULL;
EXCEPTION WHEN wrong_object_type THEN
    RAISE NOTICE '%', SQLERRM;
    RETURN NULL;
END $$;
CREATE TRIGGER a_before_the_guard BEFORE INSERT ON result EXECUTE FUNCTION intrude();
INSERT INTO source VALUES (3);
ALTER DYNAMIC TABLE result REFRESH;
DROP TRIGGER a_before_the_guard ON result;
SELECT * FROM result ORDER BY id;

-- Whatever got past a disabled guard is gone after the next refresh, and the guard is back.
ALTER TABLE result DISABLE TRIGGER USER;
COPY result FROM stdin;
9
\.
ALTER TABLE result ENABLE TRIGGER USER;
ALTER DYNAMIC TABLE result REFRESH;
TABLE last_refresh;
SELECT * FROM result ORDER BY id;
SELECT tgenabled FROM pg_trigger WHERE tgrelid = 'result'::regclass AND NOT tgisinternal;

-- The guard is known by its function, not its name.
ALTER TRIGGER dynamic_table_guard ON result RENAME TO renamed;
ALTER DYNAMIC TABLE result SET WAREHOUSE = 'default';
DELETE FROM result;
CREATE OR REPLACE TRIGGER renamed BEFORE INSERT ON result EXECUTE FUNCTION intrude();
SELECT dynamic_table.guard();

--
-- Reads before the first refresh
--
CREATE DYNAMIC TABLE later SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS SELECT id FROM source;
CREATE FUNCTION inlined() RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT id FROM later';
PREPARE count_later AS SELECT count(*) FROM later;
\set VERBOSITY default
SELECT * FROM later;
\echo :SQLSTATE
\set VERBOSITY terse
SELECT * FROM source WHERE id = (SELECT max(id) FROM (TABLE later OFFSET 0) l);
SELECT * FROM inlined();
EXECUTE count_later;
COPY later TO stdout;

-- A cached plan follows the table's state both ways.
BEGIN;
ALTER DYNAMIC TABLE later REFRESH;
EXECUTE count_later;
ROLLBACK;
EXECUTE count_later;
ALTER DYNAMIC TABLE later REFRESH;
EXECUTE count_later;
CREATE OR REPLACE DYNAMIC TABLE later SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE
    AS SELECT id FROM source;
EXECUTE count_later;

--
-- CREATE TRIGGER of a guard, as in a dump
--
\set VERBOSITY default
CREATE TABLE restored (id int, zone text);
INSERT INTO restored VALUES (7, 'stale');
\set guard 'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE'
\set call 'EXECUTE FUNCTION dynamic_table.guard'
:guard ON restored :call();
:guard ON restored :call('format=2', 'query=SELECT 1');
:guard ON restored :call('format=1');
:guard ON restored :call('format=1', 'query=SELECT 1', 'colour=blue');
:guard ON restored :call('format=1', 'query=SELECT 1', 'refresh_mode');
:guard ON restored :call('format=1', 'query=SELECT 1', 'target_lag=0');
:guard ON result :call('format=1', 'query=SELECT 1');
CREATE TRIGGER guard BEFORE INSERT ON restored :call('format=1', 'query=SELECT 1');
CREATE UNLOGGED TABLE unlogged (id int);
:guard ON unlogged :call('format=1', 'query=SELECT 1');

-- Nothing but a query is run.
BEGIN;
:guard ON restored :call('format=1', 'query=DELETE FROM guard.source');
ALTER DYNAMIC TABLE restored REFRESH;
ROLLBACK;

-- Only the settings that a definition records are applied.
:guard ON restored :call('format=1', 'refresh_mode=FULL', 'set.TimeZone=Asia/Tokyo',
    'set.application_name=intruder',
    $$query=SELECT 1, current_setting('TimeZone') WHERE current_setting('application_name') <> 'intruder'$$);
SELECT * FROM restored;
ALTER DYNAMIC TABLE restored REFRESH;
SELECT * FROM restored;

-- Without its guard it is an ordinary table.
DROP TRIGGER renamed ON result;
INSERT INTO result VALUES (4);
ALTER DYNAMIC TABLE result REFRESH;
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'result'::regclass;
SELECT count(*) AS states FROM dynamic_table_internal.states WHERE relid = 'result'::regclass;

SET client_min_messages = warning;
DROP SCHEMA guard CASCADE;
