LOAD 'dynamic_table';
CREATE SCHEMA warehouses;
SET search_path = warehouses;

CREATE VIEW options AS
SELECT name, state, max_concurrency_level AS level, priority, work_mem, parallel_workers AS parallel,
       statement_timeout AS timeout, comment
FROM dynamic_table.warehouses ORDER BY name;

-- Snowflake's scripts run, and names ignore case.
CREATE WAREHOUSE IF NOT EXISTS "Transform_WH" WITH WAREHOUSE_SIZE = 'X-SMALL' AUTO_SUSPEND = 60
    AUTO_RESUME = TRUE INITIALLY_SUSPENDED = TRUE MAX_CONCURRENCY_LEVEL = 2
    STATEMENT_TIMEOUT_IN_SECONDS = 90 COMMENT = 'for models';
CREATE WAREHOUSE IF NOT EXISTS transform_wh PRIORITY = 9;
CREATE WAREHOUSE TRANSFORM_WH;
create warehouse é priority = -5, work_mem = '64MB', parallel_workers = 0;
TABLE options;

ALTER WAREHOUSE transform_wh SET PRIORITY = 7 STATEMENT_TIMEOUT = '2 min';
ALTER WAREHOUSE transform_wh UNSET MAX_CONCURRENCY_LEVEL, COMMENT;
ALTER WAREHOUSE é SUSPEND;
ALTER WAREHOUSE default SET MAX_CONCURRENCY_LEVEL = 3;
TABLE options;
CREATE OR REPLACE WAREHOUSE transform_wh WORK_MEM = 1024;
ALTER WAREHOUSE é RESUME IF SUSPENDED;
ALTER WAREHOUSE é RENAME TO Ü;
DROP WAREHOUSE default;
BEGIN;
DROP WAREHOUSE transform_wh;
ROLLBACK;
TABLE options;
SELECT row ->> 'name' AS name, row ->> 'work_mem' AS work_mem
FROM json_array_elements(dynamic_table.execute($$SHOW WAREHOUSES LIKE 'TRANS%'$$)::json) row;
DROP WAREHOUSE Ü;

-- Bad input changes nothing.
CREATE WAREHOUSE;
CREATE WAREHOUSE w MAX_CONCURRENCY_LEVEL = 0;
CREATE WAREHOUSE w WORK_MEM = '1 furlong';
CREATE WAREHOUSE w PRIORITY = 1 PRIORITY = 2;
CREATE WAREHOUSE w COLOUR = red;
CREATE OR REPLACE WAREHOUSE IF NOT EXISTS w;
ALTER WAREHOUSE transform_wh SET;
ALTER WAREHOUSE transform_wh ABORT ALL QUERIES;
ALTER WAREHOUSE w SUSPEND;
ALTER WAREHOUSE IF EXISTS w SUSPEND;
DROP WAREHOUSE w;
DROP WAREHOUSE IF EXISTS w;
DROP WAREHOUSE default;
GRANT MODIFY ON WAREHOUSE transform_wh TO PUBLIC;
ALTER SERVER transform_wh OPTIONS (ADD priority 'high');
CREATE FOREIGN TABLE f () SERVER transform_wh;

-- Other things of that name are left to PostgreSQL.
CREATE TABLE warehouse (n int);
GRANT SELECT ON warehouse TO PUBLIC;
REVOKE SELECT ON warehouse, options FROM PUBLIC;
CREATE INDEX ON warehouse (n);
CREATE FOREIGN DATA WRAPPER regress_wrapper;
CREATE SERVER remote FOREIGN DATA WRAPPER regress_wrapper;
DROP WAREHOUSE remote;
CREATE WAREHOUSE remote;
DROP SERVER remote;
DROP FOREIGN DATA WRAPPER regress_wrapper;

-- A manual refresh has the warehouse's settings, and leaves the session's alone.
CREATE WAREHOUSE builder WORK_MEM = '3MB';
SET work_mem = '5MB';
CREATE DYNAMIC TABLE memory SCHEDULER = DISABLE WAREHOUSE = 'Transform_WH'
    INITIALIZATION_WAREHOUSE = builder REFRESH_MODE = FULL AS SELECT current_setting('work_mem');
TABLE memory;
BEGIN;
ALTER DYNAMIC TABLE memory REFRESH;
SELECT *, current_setting('work_mem') AS session FROM memory;
COMMIT;
CREATE WAREHOUSE hasty STATEMENT_TIMEOUT = '50 ms';
CREATE DYNAMIC TABLE slow WAREHOUSE = hasty REFRESH_MODE = FULL AS SELECT pg_sleep(600)::text;

-- Tables of a warehouse that is gone use the default one.
DROP WAREHOUSE transform_wh;
SELECT warehouse, effective_warehouse FROM dynamic_table.tables WHERE name = 'memory';

-- Privileges
CREATE ROLE regress_analyst;
GRANT ALL ON SCHEMA warehouses TO regress_analyst;
SET ROLE regress_analyst;
CREATE WAREHOUSE mine;
ALTER WAREHOUSE default SET PRIORITY = 1;
ALTER WAREHOUSE builder SUSPEND;
DROP WAREHOUSE builder;
CREATE DYNAMIC TABLE one SCHEDULER = DISABLE WAREHOUSE = builder AS SELECT 1;
CREATE DYNAMIC TABLE one SCHEDULER = DISABLE WAREHOUSE = default AS SELECT 1;
RESET ROLE;
GRANT USAGE ON WAREHOUSE builder, hasty TO ROLE regress_analyst;
SET ROLE regress_analyst;
ALTER DYNAMIC TABLE one SET WAREHOUSE = builder;
ALTER DYNAMIC TABLE one REFRESH;
RESET ROLE;
REVOKE ALL ON WAREHOUSE builder FROM ROLE regress_analyst;
ALTER DYNAMIC TABLE one REFRESH;

SET client_min_messages = warning;
DROP SCHEMA warehouses CASCADE;
DROP WAREHOUSE builder;
DROP WAREHOUSE hasty;
DROP ROLE regress_analyst;
