LOAD 'dynamic_table';
CREATE SCHEMA history;
SET search_path = history;

CREATE VIEW outcomes AS
SELECT name, refresh_version AS version, state, state_code AS code, state_message AS message,
       refresh_action AS action, refresh_trigger AS trigger, requested_by,
       rows_inserted AS inserted, rows_deleted AS deleted
FROM dynamic_table.refresh_history WHERE schema_name = 'history'
ORDER BY name, refresh_version;

CREATE TABLE divisors (n int);
INSERT INTO divisors VALUES (1), (2);
CREATE DYNAMIC TABLE quotients SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
    AS SELECT n, 10 / n AS q FROM divisors;

-- Each action leaves a row; an update is one row deleted and one inserted.
ALTER DYNAMIC TABLE quotients REFRESH;
UPDATE divisors SET n = 5 WHERE n = 2;
ALTER DYNAMIC TABLE quotients REFRESH;
ALTER DYNAMIC TABLE quotients REFRESH MODE FULL;
TRUNCATE divisors;
ALTER DYNAMIC TABLE quotients REFRESH;
TABLE outcomes;
SELECT refresh_version, action_reason FROM dynamic_table.refresh_history
WHERE relid = 'quotients'::regclass AND action_reason IS NOT NULL ORDER BY 1;

-- A refresh that is rolled back takes its row with it, but a failure stays.
BEGIN;
ALTER DYNAMIC TABLE quotients REFRESH;
SELECT max(version) FROM outcomes;
ROLLBACK;
SELECT max(version) FROM outcomes;

\set VERBOSITY terse
INSERT INTO divisors VALUES (0);
ALTER DYNAMIC TABLE quotients REFRESH;
SELECT * FROM outcomes WHERE version > 5;

-- Failures keep their place among the other rows, whoever comes to store them.
BEGIN;
SAVEPOINT attempt;
ALTER DYNAMIC TABLE quotients REFRESH;
ROLLBACK TO attempt;
DELETE FROM divisors;
ALTER DYNAMIC TABLE quotients REFRESH;
SELECT * FROM outcomes WHERE version > 5;
ROLLBACK;
DELETE FROM divisors;
ALTER DYNAMIC TABLE quotients REFRESH;
SELECT * FROM outcomes WHERE version > 5;

-- Old rows expire, and versions go on counting.  A failure stays until every snapshot sees it,
-- so first wait for the snapshots of background workers.
DO $$
DECLARE
    written xid8 := pg_snapshot_xmax(pg_current_snapshot());
BEGIN
    WHILE EXISTS (SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid()
                  AND greatest(age(backend_xmin), age(backend_xid)) > age(written::xid)) LOOP
        PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
    END LOOP;
END $$;
SHOW dynamic_table.history_retention;
SET dynamic_table.history_retention = 0;
ALTER DYNAMIC TABLE quotients REFRESH;
SELECT version FROM outcomes;
RESET dynamic_table.history_retention;

-- Only the owner sees a table's history, and only a superuser shortens it.
CREATE ROLE regress_history_reader;
SET ROLE regress_history_reader;
SELECT count(*) FROM dynamic_table.refresh_history;
SET dynamic_table.history_retention = 0;
RESET ROLE;
DROP ROLE regress_history_reader;

-- The history goes with its table, and comes back with it.
SELECT 'quotients'::regclass::oid AS relid \gset
BEGIN;
DROP DYNAMIC TABLE quotients;
ROLLBACK;
SELECT version FROM outcomes;
DROP DYNAMIC TABLE quotients;
SELECT count(*) FROM dynamic_table_internal.history WHERE relid = :relid;

DROP VIEW outcomes;
DROP TABLE divisors;
DROP SCHEMA history;
