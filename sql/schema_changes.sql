LOAD 'dynamic_table';
CREATE SCHEMA changes;
CREATE SCHEMA changes_other;
SET search_path = changes;

-- Leaves a dynamic table with only the text of its query, as pg_upgrade does.
CREATE PROCEDURE unbind(dynamic regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP TRIGGER dynamic_table_query ON %s', dynamic);
END $$;

CREATE TYPE mood AS ENUM ('sad', 'happy');
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 2 * $1;
CREATE TABLE people (id int, age int, mood mood, unused text);
INSERT INTO people VALUES (1, 30, 'happy'), (2, 40, 'sad'), (3, 50, 'happy');
CREATE DYNAMIC TABLE glad SCHEDULER = DISABLE AS
    SELECT id, twice(id) AS double FROM people WHERE mood = 'happy' AND age > 35;

--
-- What the query uses cannot be dropped; the rest can change freely.
--
DROP TABLE people;
ALTER TABLE people DROP COLUMN age;
DROP FUNCTION twice;
ALTER TABLE people ALTER COLUMN unused TYPE varchar(10);
ALTER TABLE people DROP COLUMN unused, ADD COLUMN extra int;
INSERT INTO people VALUES (4, 60, 'happy');
SELECT dynamic_table.refresh('glad');

--
-- Each rename reaches the stored text.
--
\set rebind 'CALL unbind(''glad''); ALTER DYNAMIC TABLE glad REFRESH'
ALTER TABLE people RENAME TO persons;
:rebind;
ALTER TABLE persons RENAME COLUMN age TO years;
:rebind;
ALTER FUNCTION twice RENAME TO doubled;
:rebind;
ALTER TYPE mood RENAME VALUE 'happy' TO 'glad';
:rebind;
ALTER TYPE mood RENAME TO temper;
:rebind;
ALTER FUNCTION doubled SET SCHEMA changes_other;
:rebind;
ALTER TABLE persons SET SCHEMA changes_other;
:rebind;
ALTER SCHEMA changes_other RENAME TO changes_moved;
:rebind;
ALTER TABLE changes_moved.persons SET SCHEMA changes;
ALTER TABLE glad RENAME COLUMN double TO twofold;
:rebind;
SELECT * FROM glad ORDER BY id;

-- Unused columns can change what the text means, too.
CREATE TABLE wide (unused int, x int, y int);
CREATE TABLE narrow (x int);
CREATE TABLE third (z int);
INSERT INTO wide VALUES (0, 1, 2);
INSERT INTO narrow VALUES (1);
INSERT INTO third VALUES (3);
CREATE DYNAMIC TABLE aliased SCHEDULER = DISABLE AS SELECT b FROM wide w (a, b);
CREATE DYNAMIC TABLE joined SCHEDULER = DISABLE AS
    SELECT y FROM (wide JOIN narrow USING (x) CROSS JOIN third) j;
ALTER TABLE wide DROP COLUMN unused;
ALTER TABLE third ADD COLUMN y int;
CALL unbind('aliased');
CALL unbind('joined');
ALTER DYNAMIC TABLE aliased, joined REFRESH MODE FULL;
SELECT * FROM aliased, joined;

-- A parent's rename changes the column of a child that is a source.
CREATE TABLE parent (a int);
CREATE TABLE child () INHERITS (parent);
INSERT INTO child VALUES (1);
CREATE DYNAMIC TABLE of_child SCHEDULER = DISABLE AS SELECT a > 1 AS large FROM child;
ALTER TABLE parent RENAME a TO b;
CALL unbind('of_child');
ALTER DYNAMIC TABLE of_child REFRESH;
ALTER TABLE parent ALTER b TYPE bigint USING b + 1;
SELECT dynamic_table.refresh('of_child');
TABLE of_child;

--
-- Constants mean the same whatever the settings of whoever creates or binds.
--
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SET extra_float_digits = -5;
CREATE DYNAMIC TABLE constants SCHEDULER = DISABLE AS
    SELECT date '02/03/2020' AS day, interval '-1 2:00' AS span,
           float8 '1.2345678901234' AS fraction, E'a\\b' AS backslash,
           date '02/03/2020'::text AS printed;
RESET DateStyle;
RESET IntervalStyle;
RESET extra_float_digits;
CALL unbind('constants');
SET standard_conforming_strings = off;
ALTER DYNAMIC TABLE constants REFRESH MODE FULL;
RESET standard_conforming_strings;
TABLE constants;

--
-- Retyping a column in use rebuilds, even if only the values change.
--
ALTER TABLE persons ALTER years TYPE int USING years + 10;
SELECT dynamic_table.refresh('glad');
SELECT * FROM glad ORDER BY id;
ALTER TABLE persons ALTER years TYPE numeric;
ALTER TABLE persons DROP COLUMN years;
INSERT INTO persons VALUES (5, 35.5, 'glad');
ALTER DYNAMIC TABLE glad REFRESH;
SELECT * FROM glad ORDER BY id;

-- So does retyping a column that is read as a part of the whole row, or through a view.
CREATE TABLE pairs (a int, b int);
INSERT INTO pairs VALUES (1, 1);
CREATE VIEW pairs_view AS SELECT pairs::text AS pair FROM pairs;
CREATE DYNAMIC TABLE whole SCHEDULER = DISABLE AS SELECT pairs::text AS pair FROM pairs;
CREATE DYNAMIC TABLE whole_view SCHEDULER = DISABLE AS TABLE pairs_view;
ALTER TABLE pairs ALTER b TYPE int USING b + 1;
ALTER DYNAMIC TABLE whole, whole_view REFRESH;
TABLE whole UNION ALL TABLE whole_view;

-- An output column takes the new type, unless it was declared with one.
CREATE DYNAMIC TABLE bare SCHEDULER = DISABLE AS SELECT a FROM pairs;
CREATE DYNAMIC TABLE declared (a int) SCHEDULER = DISABLE AS SELECT a FROM pairs;
ALTER TABLE pairs ALTER a TYPE bigint;
INSERT INTO pairs VALUES (2, 2);
ALTER DYNAMIC TABLE declared REFRESH;
SELECT * FROM declared ORDER BY a;
\set SHOW_CONTEXT never
ALTER DYNAMIC TABLE bare REFRESH;
SELECT a, pg_typeof(a) FROM bare ORDER BY a;
ALTER TABLE pairs ALTER a TYPE int;
ALTER DYNAMIC TABLE bare REFRESH;
SELECT * FROM bare ORDER BY a;

--
-- After CASCADE the table keeps its rows, and binds to a new source by name.
--
DROP TABLE persons CASCADE;
SELECT count(*) FROM glad;
ALTER DYNAMIC TABLE glad REFRESH;
CREATE TABLE persons (mood temper, years numeric, id int);
INSERT INTO persons VALUES ('glad', 70, 7);
SELECT dynamic_table.refresh('glad');
INSERT INTO persons VALUES ('glad', 80, 8);
SELECT dynamic_table.refresh('glad');
SELECT * FROM glad ORDER BY id;

--
-- A dynamic table's shape belongs to its query.
--
ALTER TABLE bare ADD COLUMN b int;
\set VERBOSITY terse
ALTER TABLE bare DROP COLUMN a;
ALTER TABLE bare ALTER a TYPE bigint;
ALTER TABLE bare SET UNLOGGED;
CREATE TABLE plain (a int);
CREATE TABLE partitioned (a int) PARTITION BY LIST (a);
CREATE TABLE heir () INHERITS (bare);
CREATE SCHEMA changes_heirs CREATE TABLE heir () INHERITS (changes.bare);
ALTER TABLE plain INHERIT bare;
ALTER TABLE bare INHERIT plain;
ALTER TABLE partitioned ATTACH PARTITION bare DEFAULT;
\set VERBOSITY default

-- A copy is an ordinary table.
CREATE TABLE copied (LIKE bare INCLUDING ALL);
INSERT INTO copied VALUES (1);

--
-- Every way of dropping leaves nothing.
--
CREATE TEMP TABLE ours AS SELECT oid FROM pg_class WHERE relnamespace = 'changes'::regnamespace;
DROP TABLE whole, whole_view, bare;
DROP DYNAMIC TABLE declared;
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'pairs'::regclass;
SET client_min_messages = warning;
DROP SCHEMA changes, changes_moved CASCADE;
SELECT * FROM (SELECT 'state', relid FROM dynamic_table_internal.states
    UNION ALL SELECT 'binding', relid FROM dynamic_table_internal.bindings
    UNION ALL SELECT 'input', relid FROM dynamic_table_internal.inputs
    UNION ALL SELECT 'stage', relid FROM dynamic_table_internal.stages
    UNION ALL SELECT 'history', relid FROM dynamic_table_internal.history
    UNION ALL SELECT 'log', source FROM dynamic_table_internal.logs) leftovers (kind, relid)
WHERE relid IN (TABLE ours);
