# Two cascading drops reach the same two dynamic tables through views, in opposite orders.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE s (n int);
	CREATE TABLE t (n int);
	CREATE VIEW s_a AS TABLE s;
	CREATE VIEW s_b AS TABLE s;
	CREATE VIEW t_b AS TABLE t;
	CREATE VIEW t_a AS TABLE t;
	SELECT dynamic_table.execute($$
		CREATE DYNAMIC TABLE a SCHEDULER = DISABLE AS TABLE s_a UNION ALL TABLE t_a;
		CREATE DYNAMIC TABLE b SCHEDULER = DISABLE AS TABLE s_b UNION ALL TABLE t_b $$);
}

teardown
{
	DROP TABLE a, b;
}

# This stops each drop at the first anchor that it locks.
session holder
step hold
{
	BEGIN;
	COMMENT ON TRIGGER dynamic_table_query ON a IS 'held';
	COMMENT ON TRIGGER dynamic_table_query ON b IS 'held';
}
step release	{ ROLLBACK; }

session one
setup			{ SET client_min_messages = warning; }
step drop_s		{ DROP TABLE s CASCADE; }

session other
setup			{ SET client_min_messages = warning; }
step drop_t		{ DROP TABLE t CASCADE; }

permutation hold drop_s drop_t(drop_s) release
