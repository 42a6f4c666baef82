/*
 * planner.c
 *		What a statement may do with a dynamic table.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "planner/permissions.h"
#include "replication/walsender.h"
#include "tcop/utility.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/dump_session.h"
#include "base/relation.h"
#include "catalog/definition.h"
#include "catalog/guard.h"
#include "catalog/populated.h"
#include "compat.h"
#include "planner/planner.h"
#include "planner/replan.h"

/* Refusing reads of a table that has not been filled, except by dump and restore */

static ProcessUtility_hook_type next_process_utility;

/* While a restore runs a statement that may read unfilled tables, those that it has read. */
static List **read_by_restore;

/*
 * The dynamic tables known to be initialized.  Whatever changes that invalidates
 * the table's relcache entry, and with it the cached plans that passed.
 */
static HTAB *initialized_tables;

static void
forget_initialized(Oid relid)
{
	HASH_SEQ_STATUS scan;
	Oid *entry;

	if (OidIsValid(relid))
	{
		hash_search(initialized_tables, &relid, HASH_REMOVE, NULL);
		return;
	}
	hash_seq_init(&scan, initialized_tables);
	while ((entry = hash_seq_search(&scan)) != NULL)
		hash_search(initialized_tables, entry, HASH_REMOVE, NULL);
}

/* The caller's lock on the table keeps it from being emptied meanwhile. */
static bool
is_initialized(Oid relid)
{
	if (initialized_tables == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Oid)};

		initialized_tables =
			hash_create("initialized dynamic tables", 16, &control, HASH_ELEM | HASH_BLOBS);
		dt_relation_listen(forget_initialized);
	}
	if (hash_search(initialized_tables, &relid, HASH_FIND, NULL) != NULL)
		return true;

	if (!dt_populated_by_state(relid))
		return false;
	hash_search(initialized_tables, &relid, HASH_ENTER, NULL);
	return true;
}

/* Raises 55000 unless this dynamic table may be read.  The caller has locked it. */
static void
check_readable(Relation rel)
{
	MemoryContext caller;

	if (IsBinaryUpgrade || is_initialized(RelationGetRelid(rel)))
		return;
	if (read_by_restore == NULL)
		ereport(
			ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("dynamic table \"%s\" has not been initialized", RelationGetRelationName(rel)),
			errhint(
				"Wait for its first scheduled refresh, or use ALTER DYNAMIC TABLE ... REFRESH."));

	dt_populated_set(RelationGetRelid(rel), true);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	*read_by_restore = lappend_oid(*read_by_restore, RelationGetRelid(rel));
	MemoryContextSwitchTo(caller);
}

/* COPY of a table is not planned.  A dump, or a subscriber's first copy, takes it as it is. */
static void
check_copy(const CopyStmt *stmt)
{
	Oid relid;
	Relation rel;

	if (stmt->is_from || stmt->relation == NULL || am_walsender || dt_session_writes_dump())
		return;
	relid = RangeVarGetRelid(stmt->relation, AccessShareLock, true);
	if (!OidIsValid(relid))
		return;
	rel = RelationIdGetRelation(relid);
	if (dt_definition_exists(rel))
		check_readable(rel);
	RelationClose(rel);
}

/*
 * A dump does not tell an empty table from an unfilled one.  After the guards, it
 * goes on to validate foreign keys and to refresh materialized views.
 */
static bool
reads_for_restore(Node *statement)
{
	return (IsA(statement, AlterTableStmt) || IsA(statement, RefreshMatViewStmt)) &&
		   dt_session_replays_dump();
}

static void
process_utility(PlannedStmt *planned, const char *source, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *dest, QueryCompletion *completion)
{
	List **outer = read_by_restore;
	List *read = NIL;
	ListCell *cell;

	if (IsA(planned->utilityStmt, CopyStmt))
		check_copy((CopyStmt *) planned->utilityStmt);
	if (reads_for_restore(planned->utilityStmt))
		read_by_restore = &read;
	PG_TRY();
	{
		next_process_utility(planned,
							 source,
							 read_only_tree,
							 context,
							 params,
							 environment,
							 dest,
							 completion);
	}
	PG_FINALLY();
	{
		read_by_restore = outer;
	}
	PG_END_TRY();

	foreach(cell, read)
		dt_populated_set(lfirst_oid(cell), dt_populated_by_state(lfirst_oid(cell)));
}

/*
 * Refusing a plan that writes to a dynamic table, or reads one not yet filled
 *
 * The checks look at the finished plan, whose range table lists the relations of
 * every subquery, view and inlined function.  A refresh plans its writes
 * without the hook.
 */

static planner_hook_type previous_planner;
static get_relation_info_hook_type next_relation_info;

/* The table whose own refresh is reading its frozen rows, or InvalidOid. */
static Oid being_filled;

static void
check_relation(RangeTblEntry *rte, bool written)
{
	Relation rel;

	if (rte->rtekind != RTE_RELATION || !dt_relkind_is_table(rte->relkind))
		return;

	rel = RelationIdGetRelation(rte->relid);
	if (!RelationIsValid(rel))
		return;
	if (dt_definition_exists(rel))
	{
		/* A restore may be loading its partitions, which is for the guard to tell. */
		bool is_loaded = rte->relkind == RELKIND_PARTITIONED_TABLE && dt_session_replays_dump();

		if (written && !is_loaded && !dt_guard_allows_erasure(rte->relid))
			dt_guard_refuse(rel);
		if (rte->relid == being_filled)
			dt_populated_set(rte->relid, true);
		else
			check_readable(rel);
	}
	RelationClose(rel);
}

static PlannedStmt *
plan_and_check(Query *query, const char *text, int cursor_options, ParamListInfo parameters)
{
	planner_hook_type plan_query = previous_planner != NULL ? previous_planner : standard_planner;
	PlannedStmt *plan = plan_query(query, text, cursor_options, parameters);
	ListCell *cell;

	foreach(cell, plan->resultRelations)
		check_relation(rt_fetch(lfirst_int(cell), plan->rtable), true);
	foreach(cell, plan->rtable)
		check_relation(lfirst(cell), false);
	return plan;
}

/* If its marker has only just loaded the library, the planner was entered without our hook. */
static void
check_marked_table(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *info)
{
	RangeTblEntry *rte = planner_rt_fetch(info->relid, root);

	if (rte->relkind == RELKIND_PARTITIONED_TABLE && info->relid != root->parse->resultRelation &&
		dt_populated_has_marker(relid))
		check_relation(rte, false);
	if (next_relation_info != NULL)
		next_relation_info(root, relid, inherited, info);
}

void
dt_planner_while_filling(Oid relid, void (*function)(void *arg), void *arg)
{
	Oid outer = being_filled;

	being_filled = relid;
	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		being_filled = outer;
	}
	PG_END_TRY();
}

void
dt_planner_init(void)
{
	dt_replan_init();
	previous_planner = planner_hook;
	planner_hook = plan_and_check;
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = check_marked_table;
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	dt_permissions_init();
}
