# Two tables with one consumer get new columns at the same time.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE t AS SELECT 1 AS n;
	SELECT dynamic_table.execute($$
		CREATE DYNAMIC TABLE a SCHEDULER = DISABLE AS TABLE t;
		CREATE DYNAMIC TABLE b SCHEDULER = DISABLE AS TABLE t;
		CREATE DYNAMIC TABLE both_of SCHEDULER = DISABLE AS SELECT n FROM a JOIN b USING (n) $$);
}

teardown
{
	DROP TABLE both_of, a, b, t;
}

# This lets each go as far as it can before either locks readers out.
session reader
step read		{ BEGIN; LOCK a, b IN ACCESS SHARE MODE; }
step release	{ COMMIT; }

session one
step replace_a
{
	SELECT dynamic_table.execute('CREATE OR ALTER DYNAMIC TABLE a SCHEDULER = DISABLE AS SELECT 0 m, n FROM t');
}

session other
step replace_b
{
	SELECT dynamic_table.execute('CREATE OR ALTER DYNAMIC TABLE b SCHEDULER = DISABLE AS SELECT 0 m, n FROM t');
}
step check		{ SELECT dynamic_table.refresh('both_of'); TABLE both_of; }

permutation read replace_a replace_b(replace_a) release check
