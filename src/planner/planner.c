/*
 * planner.c
 *		Refuse writes to dynamic tables, and reads of those not yet filled.
 *
 * The checks look at the finished plan, whose range table lists the relations of
 * every subquery, view and inlined function.  A refresh plans without the hook.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "catalog/definition.h"
#include "catalog/guard.h"
#include "catalog/state.h"
#include "planner/planner.h"

static planner_hook_type previous_planner;

/*
 * The dynamic tables known to be initialized.  Whatever changes that invalidates
 * the table's relcache entry, and with it the cached plans that passed.
 */
static HTAB *initialized_tables;

/* The table whose own refresh is reading its frozen rows, or InvalidOid. */
static Oid being_filled;

static void
forget_initialized(Datum arg, Oid relid)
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
	DtState *state;

	if (initialized_tables == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Oid)};

		initialized_tables =
			hash_create("initialized dynamic tables", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(forget_initialized, (Datum) 0);
	}
	if (hash_search(initialized_tables, &relid, HASH_FIND, NULL) != NULL)
		return true;

	if (!dt_catalog_exists())
		return true;
	state = dt_state_load(relid);
	if (state != NULL && !state->initialized)
		return false;
	hash_search(initialized_tables, &relid, HASH_ENTER, NULL);
	return true;
}

static void
check_relation(RangeTblEntry *rte, bool written)
{
	Relation rel;

	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_RELATION)
		return;

	rel = RelationIdGetRelation(rte->relid);
	if (!RelationIsValid(rel))
		return;
	if (dt_definition_exists(rel))
	{
		if (written && !dt_guard_allows_erasure(rte->relid))
			dt_guard_refuse(rel);
		if (rte->relid != being_filled && !is_initialized(rte->relid))
			ereport(
				ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("dynamic table \"%s\" has not been initialized",
					   RelationGetRelationName(rel)),
				errhint(
					"Wait for its first scheduled refresh, or use ALTER DYNAMIC TABLE ... REFRESH."));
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
	previous_planner = planner_hook;
	planner_hook = plan_and_check;
}
