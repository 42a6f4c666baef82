# Partitions and triggers change under a refresh.

setup
{
	SET client_min_messages = warning;
	CREATE FUNCTION make(name text, query text) RETURNS text LANGUAGE sql AS $$
		SELECT dynamic_table.execute(format(
			'CREATE DYNAMIC TABLE %I SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL AS %s',
			name, query))
	$$;
	CREATE TABLE p (k int) PARTITION BY LIST (k);
	CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
	CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
	CREATE TABLE p3 AS SELECT 3 AS k;
	INSERT INTO p VALUES (1), (2);
	CREATE TABLE gate (k int) PARTITION BY LIST (k);
	CREATE TABLE wicket PARTITION OF gate DEFAULT;
	SELECT make('upstream', 'SELECT k FROM gate');
	SELECT make('d', 'SELECT k FROM p UNION ALL SELECT k FROM upstream');
}

teardown
{
	DROP TABLE IF EXISTS d, upstream, gate, p, p2, p3;
	DROP FUNCTION make;
}

session ddl
step attach			{ ALTER TABLE p ATTACH PARTITION p3 FOR VALUES IN (3); }
step detach
{
	-- Unseen, so that it keeps its triggers.
	ALTER EVENT TRIGGER dynamic_table_ddl_start DISABLE;
	ALTER EVENT TRIGGER dynamic_table_ddl_end DISABLE;
	ALTER TABLE p DETACH PARTITION p2;
	ALTER EVENT TRIGGER dynamic_table_ddl_start ENABLE ALWAYS;
	ALTER EVENT TRIGGER dynamic_table_ddl_end ENABLE ALWAYS;
}
step write_p1		{ INSERT INTO p VALUES (1); }
step write_unseen	{ ALTER TABLE p1 DISABLE TRIGGER ALL; INSERT INTO p VALUES (1); }
step triggers_on_p2	{ SELECT count(*) FROM pg_trigger WHERE tgrelid = 'p2'::regclass; }

session holder
step hold_p2		{ BEGIN; LOCK p2 IN ROW EXCLUSIVE MODE; }
step write_p2		{ INSERT INTO p2 VALUES (2); COMMIT; BEGIN; LOCK p2 IN ROW EXCLUSIVE MODE; }
# Stops a refresh after it has prepared "d", and before its snapshot.  Partitions are not
# locked beforehand.
step close_gate		{ BEGIN; LOCK wicket; }
step release		{ COMMIT; }

session refresher
step begin_rr		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step refresh		{ SELECT dynamic_table.refresh('d'); }
step commit			{ COMMIT; }
step show			{ SELECT k FROM d ORDER BY k; }

permutation close_gate refresh attach release refresh show
permutation begin_rr attach refresh commit refresh show
permutation close_gate refresh write_unseen release show write_p1 refresh show

# A busy detached partition keeps its triggers for now, but what they record is not delivered.
permutation detach hold_p2 refresh(*) show write_p2 write_p1 refresh(*) show triggers_on_p2 release refresh triggers_on_p2
