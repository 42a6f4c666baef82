-- Every kind of thing that version 0.1 stores, in its own words.  The roles exist already.
SET client_min_messages = warning;
CREATE EXTENSION dynamic_table;
CREATE EXTENSION pg_cron;

CREATE SCHEMA shop AUTHORIZATION maker;
GRANT USAGE ON SCHEMA shop TO PUBLIC;
GRANT USAGE ON SCHEMA cron TO maker;

CREATE WAREHOUSE small MAX_CONCURRENCY_LEVEL = 1 PRIORITY = 7 WORK_MEM = '8MB' PARALLEL_WORKERS = 0
    STATEMENT_TIMEOUT = '5 min' COMMENT = 'for reports';
CREATE WAREHOUSE paused STATEMENT_TIMEOUT_IN_SECONDS = 90;
ALTER WAREHOUSE paused SUSPEND;
ALTER WAREHOUSE default SET PRIORITY = 2;
GRANT USAGE ON WAREHOUSE small, paused TO maker;

SET ROLE maker;
SET search_path = shop;

CREATE TABLE sales (id int PRIMARY KEY, at timestamptz NOT NULL, customer text, amount numeric);
INSERT INTO sales VALUES
    (1, '2019-12-31 20:00Z', 'ada', 10), (2, '2020-06-01 12:00Z', 'bob', 20),
    (3, '2020-06-02 12:00Z', 'eve', 30), (4, '2999-01-01 12:00Z', 'ada', 40),
    (5, '2999-01-02 12:00Z', NULL, 50), (6, '2999-01-03 12:00Z', 'bob', -60);
CREATE TABLE visits (day int, customer text) PARTITION BY RANGE (day);
CREATE TABLE early_visits PARTITION OF visits FOR VALUES FROM (0) TO (10);
CREATE TABLE late_visits PARTITION OF visits DEFAULT;
INSERT INTO visits VALUES (1, 'ada'), (11, 'ada'), (12, 'bob');
CREATE TABLE archive (year, total) AS VALUES (2001, 700::numeric);
CREATE TABLE reviews (id int PRIMARY KEY, body text);
INSERT INTO reviews VALUES (1, 'good'), (2, 'bad'), (3, 'fair');

-- Stages, a pipeline, a schedule and warehouses.
CREATE DYNAMIC TABLE totals (customer COMMENT 'who', total numeric(10, 2))
    TARGET_LAG = DOWNSTREAM INITIALIZATION_WAREHOUSE = small CLUSTER BY (customer) COMMENT = 'sums'
    AS SELECT customer, sum(amount) FROM sales GROUP BY 1;
CREATE DYNAMIC TABLE best TARGET_LAG = '100 ms' WAREHOUSE = small
    AS SELECT customer, total FROM totals ORDER BY total DESC LIMIT 2;
CREATE DYNAMIC TABLE visitors SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
    AS SELECT customer, count(DISTINCT day) AS days, max(amount) AS most
       FROM visits LEFT JOIN sales USING (customer) GROUP BY 1;
CREATE DYNAMIC TABLE nightly SCHEDULE = '0 3 1 1 *' REFRESH_MODE = FULL AS SELECT count(*) FROM sales;
CREATE DYNAMIC TABLE suspended TARGET_LAG = '100 ms' SCHEDULE = '5 4 1 2 *' AS SELECT id FROM sales;
ALTER DYNAMIC TABLE suspended SUSPEND;
CREATE DYNAMIC TABLE waiting TARGET_LAG = '100 ms' WAREHOUSE = paused AS SELECT id FROM sales;
CREATE DYNAMIC TABLE unfilled SCHEDULER = DISABLE INITIALIZE = ON_SCHEDULE AS SELECT id FROM sales;

-- Lags that only 0.1 accepts.
CREATE DYNAMIC TABLE comma TARGET_LAG = '1,5 hours' AS SELECT count(*) FROM archive;
CREATE DYNAMIC TABLE unitless TARGET_LAG = '1 hour 30' AS SELECT count(*) FROM archive;

-- Recorded settings.  The function finds its helper by the search path.
CREATE FUNCTION shout(text) RETURNS text IMMUTABLE RETURN upper($1);
CREATE FUNCTION label(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN shout($1); END';
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = German;
CREATE DYNAMIC TABLE printed SCHEDULER = DISABLE
    AS SELECT id, at::date::text AS day, label(customer) FROM sales;
RESET TimeZone;
RESET DateStyle;

-- Frozen rows: by time, by a constant, adopted, partly erased and wholly erased.
CREATE DYNAMIC TABLE frozen SCHEDULER = DISABLE IMMUTABLE WHERE (at < now() - interval '1 month')
    AS SELECT id, at, amount FROM sales;
ALTER TABLE frozen ADD PRIMARY KEY (id);
CREATE DYNAMIC TABLE frozen_keyless SCHEDULER = DISABLE IMMUTABLE WHERE (amount BETWEEN 0 AND 30)
    AS SELECT amount FROM sales;
CREATE DYNAMIC TABLE yearly SCHEDULER = DISABLE IMMUTABLE WHERE (year < 2025) BACKFILL FROM archive
    AS SELECT extract(year FROM at)::int AS year, sum(amount) AS total FROM sales GROUP BY 1;
CREATE DYNAMIC TABLE erased SCHEDULER = DISABLE IMMUTABLE WHERE (id < 4)
    AS SELECT id FROM sales WHERE id < 4;
DELETE FROM frozen WHERE id = 3;
UPDATE frozen SET amount = 0 WHERE id = 2;
DELETE FROM erased;

-- Values computed once, from inputs that are columns and from inputs that are not.
CREATE FUNCTION score(text) RETURNS float VOLATILE RETURN random();
CREATE DYNAMIC TABLE scored SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
    AS SELECT id, body, score(body), now() AS seen FROM reviews;
CREATE DYNAMIC TABLE scored_blindly SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL
    AS SELECT id, score(body), now() AS seen FROM reviews;

CREATE DYNAMIC TABLE checked SCHEDULER = DISABLE
    EXPECTATION named CHECK (customer IS NOT NULL)
    EXPECTATION positive CHECK (amount > 0) ON VIOLATION DROP ROW
    EXPECTATION plausible CHECK (amount < 1000) ON VIOLATION FAIL
    AS SELECT id, customer, amount FROM sales;

GRANT SELECT, MONITOR ON DYNAMIC TABLE checked TO reader;
GRANT OPERATE ON DYNAMIC TABLE visitors TO reader;
GRANT MONITOR ON DYNAMIC TABLE best TO PUBLIC;
ALTER TABLE checked ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON checked TO reader USING (customer = 'ada');

-- History: a former name, former settings and more refreshes.
ALTER TABLE visits RENAME TO calls;
ALTER DYNAMIC TABLE nightly SET SCHEDULE = '0 4 1 1 *';
DELETE FROM sales WHERE id = 1;
ALTER DYNAMIC TABLE checked, frozen, visitors REFRESH;
