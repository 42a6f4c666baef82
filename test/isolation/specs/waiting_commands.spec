# A command waits for another transaction, which goes on to change the table or its source.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE s AS SELECT 1 AS n;
	SELECT dynamic_table.execute($$
		CREATE DYNAMIC TABLE a SCHEDULER = DISABLE IMMUTABLE WHERE (n < 0) AS SELECT n FROM s;
		CREATE DYNAMIC TABLE b SCHEDULER = DISABLE AS SELECT n + 1 AS n FROM s $$);
}

teardown
{
	DROP TABLE IF EXISTS a, b, s, t;
}

session other
setup				{ SET client_min_messages = warning; BEGIN; }
step lock_source	{ LOCK s; }
step rename_source	{ ALTER TABLE s RENAME TO t; }
step drop_source	{ DROP TABLE s CASCADE; }
step comment		{ SELECT dynamic_table.execute($$ALTER DYNAMIC TABLE a SET COMMENT = 'x'$$); }
step add_key		{ SELECT dynamic_table.execute('ALTER DYNAMIC TABLE a CLUSTER BY (n)'); }
step refresh		{ SELECT dynamic_table.refresh('a'); }
step swap			{ SELECT dynamic_table.execute('ALTER DYNAMIC TABLE a SWAP WITH b'); }
step drop_table		{ DROP TABLE a; }
step commit			{ COMMIT; }

session waiter
setup				{ SET client_min_messages = error; }
step unset			{ SELECT dynamic_table.execute('ALTER DYNAMIC TABLE a UNSET IMMUTABLE WHERE'); }
step suspend		{ SELECT dynamic_table.execute('ALTER DYNAMIC TABLE a SUSPEND'); }
step cluster		{ SELECT dynamic_table.execute('ALTER DYNAMIC TABLE a CLUSTER BY (n)'); }
step read_b			{ SELECT dynamic_table.execute('CREATE OR REPLACE DYNAMIC TABLE a SCHEDULER = DISABLE AS TABLE b'); }
step replace		{ SELECT dynamic_table.execute('CREATE OR REPLACE DYNAMIC TABLE a SCHEDULER = DISABLE AS SELECT 7 AS n'); }
step restate		{ SELECT dynamic_table.execute('CREATE OR ALTER DYNAMIC TABLE a SCHEDULER = DISABLE AS SELECT n FROM s'); }
step show			{ SELECT name, definition, cluster_by, scheduling_state FROM dynamic_table.tables ORDER BY 1; }

# It holds nothing that the other will need.
permutation lock_source unset rename_source commit
permutation lock_source unset drop_source commit
permutation lock_source read_b rename_source commit
permutation comment suspend drop_table commit

# It acts on the table that has the name by then.
permutation refresh cluster drop_table commit
permutation refresh cluster swap commit show
permutation refresh replace swap commit show

# OR ALTER undoes an option that was set while it waited.
permutation add_key restate commit show
