LOAD 'dynamic_table';
CREATE SCHEMA monitoring;
SET search_path = monitoring;

CREATE TABLE orders (id int, amount int);
CREATE TABLE "Odd ""<name>""" (id int);
CREATE VIEW large AS SELECT * FROM orders WHERE amount > 10;
CREATE DYNAMIC TABLE "Staged" TARGET_LAG = DOWNSTREAM AS SELECT id, 100 / amount AS share FROM large
    WHERE 1 / (amount - 13) IS NOT NULL;
CREATE DYNAMIC TABLE report TARGET_LAG = '1 day'
    AS SELECT id, share FROM "Staged" JOIN "Odd ""<name>""" USING (id);
CREATE DYNAMIC TABLE apart SCHEDULER = DISABLE AS SELECT count(*) FROM orders;

SELECT name, input_name, input_kind FROM dynamic_table.graph
WHERE schema_name = 'monitoring' ORDER BY name, input_name;

-- A view cannot close a cycle.
CREATE VIEW relay AS SELECT id, share AS amount FROM report;
CREATE OR REPLACE VIEW large AS TABLE relay;
CREATE OR REPLACE VIEW relay AS SELECT id, share + 1 AS amount FROM report;

-- The backlog is that of the slowest consumer.
CREATE VIEW backlog AS
SELECT name, consumers, pending_rows, slowest_consumer, bytes > 0 AS has_size
FROM dynamic_table.change_logs WHERE source = 'orders'::regclass;
INSERT INTO orders VALUES (1, 20), (2, 50);
ALTER DYNAMIC TABLE report REFRESH;
INSERT INTO orders VALUES (3, 25);
TABLE backlog;
ALTER DYNAMIC TABLE report, apart REFRESH;
TABLE backlog;
SELECT count(DISTINCT data_timestamp) FROM dynamic_table.tables WHERE schema_name = 'monitoring';

-- Each change of settings ends one row and starts another.
ALTER DYNAMIC TABLE report SET TARGET_LAG = '2 days' WAREHOUSE = default;
ALTER DYNAMIC TABLE report SET COMMENT = 'no setting';
SELECT clock_timestamp() AS before_suspension \gset
ALTER DYNAMIC TABLE "Staged" SUSPEND;
SELECT name, target_lag_type, target_lag_sec, scheduling_state, alter_trigger,
       valid_to = lead(valid_from) OVER (PARTITION BY name ORDER BY valid_from) AS joins_next
FROM dynamic_table.graph_history WHERE schema_name = 'monitoring' ORDER BY name, valid_from;
SELECT name, inputs, scheduling_reason FROM dynamic_table.dynamic_table_graph_history()
WHERE schema_name = 'monitoring';
SELECT name, scheduling_state FROM dynamic_table.dynamic_table_graph_history(as_of => :'before_suspension')
WHERE name = 'Staged';
SELECT count(*) FROM dynamic_table.dynamic_table_graph_history(history_start => '-infinity')
WHERE schema_name = 'monitoring';
SET dynamic_table.history_retention = 0;
ALTER DYNAMIC TABLE report SET TARGET_LAG = '3 days';
RESET dynamic_table.history_retention;
SELECT target_lag FROM dynamic_table.graph_history WHERE name = 'report' ORDER BY valid_from;

-- Snowflake's functions find a table by any form of its name.
INSERT INTO orders VALUES (4, 13);
ALTER DYNAMIC TABLE report REFRESH;
SELECT wanted, (SELECT count(*) FROM dynamic_table.dynamic_table_refresh_history(name => wanted))
FROM unnest('{APART, Monitoring.Apart, monitoring, apar%}'::text[]) wanted;
SELECT count(*) FROM dynamic_table.dynamic_table_refresh_history(
    name => upper(current_database()) || '.MONITORING.APART');
SELECT name, state FROM dynamic_table.dynamic_table_refresh_history(
    name_prefix => 'MONITORING.', error_only => true) ORDER BY name;
SELECT refresh_version, state FROM dynamic_table.dynamic_table_refresh_history(
    name => 'monitoring."Staged"', result_limit => 2);
SELECT count(*) FROM dynamic_table.dynamic_table_refresh_history(
    name => 'apart', data_timestamp_start => :'before_suspension');
SELECT name, target_lag_sec, target_lag_type, last_completed_refresh_state AS state,
       last_completed_refresh_state_message AS message
FROM dynamic_table.dynamic_tables(name => 'REPORT', include_connected => true);
SELECT name, last_completed_refresh_state FROM dynamic_table.dynamic_tables(name => 'apart');

ALTER DYNAMIC TABLE report SUSPEND;
ALTER DYNAMIC TABLE "Staged" RESUME;
\pset format unaligned
SELECT dynamic_table.diagram();
\pset format aligned

-- A refresh sees itself in progress.
CREATE FUNCTION report_progress() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%', (SELECT (name, phase, refresh_action, refresh_trigger, pid = pg_backend_pid())
                       FROM dynamic_table.progress WHERE relid = TG_RELID);
    RETURN NEW;
END $$;
CREATE TRIGGER report BEFORE INSERT OR UPDATE ON apart FOR EACH ROW EXECUTE FUNCTION report_progress();
ALTER DYNAMIC TABLE apart REFRESH;
DELETE FROM orders;
ALTER DYNAMIC TABLE apart REFRESH MODE FULL;
SELECT count(*) FROM dynamic_table.progress;

-- Anyone may use them all, and sees no more than the views allow.
CREATE ROLE regress_onlooker;
SET ROLE regress_onlooker;
SELECT (SELECT count(*) FROM dynamic_table.graph) AS graph,
       (SELECT count(*) FROM dynamic_table.dynamic_table_graph_history()) AS settings,
       (SELECT count(*) FROM dynamic_table.dynamic_table_refresh_history(name => 'apart')) AS history,
       (SELECT count(*) FROM dynamic_table.change_logs) AS logs,
       (SELECT count(*) FROM dynamic_table.progress) AS progress,
       (SELECT count(*) FROM dynamic_table.warehouses) AS warehouses,
       dynamic_table.diagram() LIKE 'flowchart%' AS diagram;
SELECT name, last_completed_refresh_state_message FROM dynamic_table.dynamic_tables(name => 'staged');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA monitoring CASCADE;
DROP ROLE regress_onlooker;
SELECT count(*) FROM dynamic_table_internal.graph_history
WHERE relid NOT IN (SELECT oid FROM pg_class);
