# A change is delivered once, whenever its transaction wrote and committed.

setup
{
	SET client_min_messages = warning;
	CREATE FUNCTION make(name text, query text) RETURNS text LANGUAGE sql AS $$
		SELECT dynamic_table.execute(format(
			'CREATE DYNAMIC TABLE %I SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS %s',
			name, query))
	$$;
	CREATE TABLE t (v text);
	SELECT make('d', 'SELECT v FROM t');
}

teardown
{
	DROP TABLE IF EXISTS d, t;
	DROP FUNCTION make;
}

session early
step early_begin	{ BEGIN; }
# More than a buffer holds, so that some rows reach the log long before the commit.
step early_write	{ INSERT INTO t SELECT 'early' FROM generate_series(1, 2000); }
step early_commit	{ COMMIT; }
step early_abort	{ ROLLBACK; }

session late
step late_write		{ INSERT INTO t VALUES ('late'); }
step late_truncate	{ TRUNCATE t; }
step late_refresh	{ SELECT dynamic_table.refresh('d'); }

session refresher
step begin			{ BEGIN; }
step begin_rr		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step write			{ INSERT INTO t VALUES ('own'); }
step refresh		{ SELECT dynamic_table.refresh('d'); }
step commit			{ COMMIT; }
step show			{ SELECT v, count(*) FROM d GROUP BY v ORDER BY v; }

# The refresh does not wait for the open writer, which is in its snapshot's xip or past its xmax.
permutation early_begin early_write late_write refresh show early_commit refresh refresh show
permutation late_write early_begin early_write refresh show early_commit refresh refresh show
permutation early_begin early_write late_write refresh early_abort refresh show

# Writers do not wait for an open refresh, though it has pruned their log.
permutation late_write begin refresh early_begin early_write late_write early_commit commit refresh show

# The refresher's own xid is below its snapshot's xmax, yet it writes again.
permutation begin write late_write refresh write commit refresh show

# Of two refreshes, the second waits and applies nothing twice.
permutation late_write begin refresh late_refresh commit show

# An old snapshot sees only its own past, and never goes behind a newer refresh or a TRUNCATE.
permutation begin_rr late_write write refresh show commit refresh show
permutation begin_rr late_write late_refresh refresh commit show
permutation late_write begin_rr late_truncate refresh commit refresh show
