-- The scheduler never sees these tables, since the transaction does not commit.
BEGIN;
SET LOCAL client_min_messages = warning;
SELECT plan(17);

CREATE TABLE source (n int);
SELECT dynamic_table.execute($$
    CREATE DYNAMIC TABLE slow TARGET_LAG = '2 days' AS SELECT n  FROM source;
    CREATE DYNAMIC TABLE middle TARGET_LAG = DOWNSTREAM AS SELECT n FROM slow
$$) \gset

CREATE VIEW schedule AS
SELECT name::text COLLATE "default", effective_lag, scheduling_state, scheduling_reason
FROM dynamic_table.tables;

SELECT set_eq('TABLE schedule', $$VALUES
    ('slow', interval '2 days', 'ACTIVE', NULL),
    ('middle', NULL, 'ACTIVE', 'the target lag is DOWNSTREAM, and no consumer is scheduled')
$$, 'DOWNSTREAM without a consumer is not scheduled, and says so');

SELECT dynamic_table.execute($$
    CREATE DYNAMIC TABLE hourly TARGET_LAG = '1 hour' AS SELECT n FROM middle;
    CREATE DYNAMIC TABLE quick TARGET_LAG = '5 seconds' AS SELECT n FROM middle
$$) \gset
SELECT set_eq('SELECT name, effective_lag FROM schedule', $$VALUES
    ('slow', interval '5 s'), ('middle', '5 s'), ('hourly', '1 hour'), ('quick', '5 s')
$$, 'the tightest lag flows upstream');

INSERT INTO source VALUES (1);
SELECT dynamic_table.refresh('hourly') \gset
CREATE VIEW last_refresh AS
SELECT DISTINCT ON (relid) *, lag(data_timestamp) OVER earlier AS previous_timestamp
FROM dynamic_table.refresh_history
WINDOW earlier AS (PARTITION BY relid ORDER BY refresh_version)
ORDER BY relid, refresh_version DESC;

SELECT is(completion_target - previous_timestamp, '5 s',
          'the deadline is the previous data timestamp plus the effective lag')
FROM last_refresh WHERE name = 'slow';
SELECT is(count(DISTINCT data_timestamp), 1::bigint, 'a chain has one data timestamp')
FROM last_refresh WHERE name <> 'quick';
SELECT is(requested_by, 'hourly', 'an upstream refresh names the consumer that asked')
FROM last_refresh WHERE name = 'middle';
SELECT set_eq('SELECT relid, data_timestamp FROM dynamic_table.tables',
              'SELECT relid, data_timestamp FROM last_refresh',
              'the two views agree on data timestamps');
SELECT ok(lag BETWEEN statement_timestamp() - data_timestamp AND clock_timestamp() - data_timestamp,
          'lag is the time since the data timestamp')
FROM dynamic_table.tables WHERE name = 'quick';

SELECT dynamic_table.execute('ALTER DYNAMIC TABLE quick SUSPEND') \gset
SELECT set_eq('TABLE schedule', $$VALUES
    ('slow', interval '1 hour', 'ACTIVE', NULL),
    ('middle', '1 hour', 'ACTIVE', NULL),
    ('hourly', '1 hour', 'ACTIVE', NULL),
    ('quick', NULL, 'SUSPENDED', 'suspended by a user')
$$, 'a suspended consumer demands nothing');

SELECT dynamic_table.execute('ALTER DYNAMIC TABLE slow SUSPEND') \gset
SELECT is(scheduling_reason, 'upstream dynamic table "slow" is suspended',
          'suspension flows downstream')
FROM schedule WHERE name = 'hourly' AND scheduling_state = 'SUSPENDED';

SELECT dynamic_table.execute('ALTER DYNAMIC TABLE slow RESUME') \gset
SELECT set_eq($$SELECT name FROM schedule WHERE scheduling_state = 'SUSPENDED'$$, ARRAY['quick'],
              'resuming leaves suspended what was suspended by hand');

SELECT dynamic_table.execute('ALTER DYNAMIC TABLE middle SET SCHEDULER = DISABLE') \gset
SELECT set_eq($$SELECT * FROM schedule WHERE name <> 'quick'$$, $$VALUES
    ('slow', interval '2 days', 'ACTIVE', NULL),
    ('middle', NULL, 'ACTIVE', 'the scheduler is disabled'),
    ('hourly', '1 hour', 'ACTIVE', NULL)
$$, 'lags stop at a table whose scheduler is disabled');
SELECT set_eq($$SELECT name::text FROM dynamic_table.tables WHERE scheduler = 'DISABLE'$$,
              ARRAY['middle'], 'a disabled scheduler shows');

SELECT dynamic_table.execute($$
    CREATE DYNAMIC TABLE dice AS SELECT random() AS r FROM source;
    CREATE DYNAMIC TABLE exact REFRESH_MODE = INCREMENTAL AS SELECT n FROM source;
    CREATE DYNAMIC TABLE unfilled REFRESH_MODE = FULL INITIALIZE = ON_SCHEDULE AS TABLE source
$$) \gset
SELECT set_eq($$
    SELECT name::text, configured_refresh_mode, refresh_mode FROM dynamic_table.tables
    WHERE name IN ('slow', 'dice', 'exact', 'unfilled')
$$, $$VALUES
    ('slow', 'AUTO', 'ADAPTIVE'), ('dice', 'AUTO', 'FULL'),
    ('exact', 'INCREMENTAL', 'INCREMENTAL'), ('unfilled', 'FULL', 'FULL')
$$, 'the declared mode shows beside the one in force');
SELECT matches(refresh_mode_reason, 'random', 'AUTO says why it means FULL')
FROM dynamic_table.tables WHERE name = 'dice';
SELECT ok(data_timestamp IS NULL AND lag IS NULL AND initialize = 'ON_SCHEDULE',
          'an unfilled table has no data timestamp')
FROM dynamic_table.tables WHERE name = 'unfilled';
SELECT is(definition, 'SELECT n  FROM source', 'the definition is as typed')
FROM dynamic_table.tables WHERE name = 'slow';

CREATE ROLE regress_monitor;
SET ROLE regress_monitor;
SELECT is(count(*), 7::bigint, 'anyone can list dynamic tables') FROM dynamic_table.tables;
RESET ROLE;

SELECT * FROM finish();
ROLLBACK;
