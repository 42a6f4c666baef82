/*
 * frozen_keys.c
 *		Delete from the stages the keys that a growing frozen region has passed.
 *
 * No refresh has a use for those, and a rebuild would leave them out.  To look at every key
 * whenever the region grows would cost as much as the stage is large.  But time freezes the
 * lowest values first, so an index is walked up to the first key that is still needed.
 * Any frozen key beyond that stays, which does no harm.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/hidden.h"
#include "compat.h"
#include "compiler/region.h"
#include "compiler/tree/expr.h"
#include "refresh/stages/frozen_keys.h"
#include "refresh/stages/storage.h"

typedef struct Walk
{
	Oid storage;
	Var *column;  /* of that table */
	Expr *needed; /* a condition on it */
} Walk;

/*
 * The key of the stage's table that holds a column of its input, or NULL.  The stage of values
 * computed once has no keys, and must keep its rows: those that thaw get their values from it.
 */
static Var *
stored_key(DtStage *stage, Var *input)
{
	foreach_ptr(DtStageColumn, column, stage->keys)
		if (column->argument == input->varattno && IsA(column->expr, Var) && column->attnum != 0)
			return dt_expr_var_like(1, column->attnum, (Expr *) input);
	return NULL;
}

static bool
is_ordered_like_time(Oid type)
{
	TYPCATEGORY category = TypeCategory(type);

	return (category == TYPCATEGORY_DATETIME || category == TYPCATEGORY_NUMERIC) &&
		   getBaseType(type) < FirstNormalObjectId && get_typlen(type) > 0 &&
		   OidIsValid(lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc);
}

static Node *
as_column(Var *unused, void *column)
{
	return (Node *) copyObject((Var *) column);
}

/* Returns false unless the condition, which is on the stage's input, reads one such column. */
static bool
plan_walk(DtStageState *state, Node *condition, Walk *walk)
{
	Var *input = bms_num_members(dt_expr_columns(condition)) == 1 ?
					 linitial(dt_expr_vars(condition)) :
					 NULL;
	Var *column = input != NULL ? stored_key(state->stage, input) : NULL;

	if (column == NULL || !is_ordered_like_time(column->vartype))
		return false;
	*walk = (Walk){state->storage, column, (Expr *) dt_expr_replace(condition, as_column, column)};
	return true;
}

/* InvalidOid if there is none. */
static Oid
find_index(const Walk *walk)
{
	Relation rel = table_open(walk->storage, NoLock);
	Oid found = InvalidOid;

	foreach_oid(candidate, RelationGetIndexList(rel))
	{
		Relation index = index_open(candidate, AccessShareLock);

		if (index->rd_rel->relam == BTREE_AM_OID &&
			index->rd_index->indkey.values[0] == walk->column->varattno)
			found = candidate;
		index_close(index, NoLock);
	}
	table_close(rel, NoLock);
	return found;
}

static void
delete_lowest(Relation rel, Relation index, DtRowExpr *needed)
{
	IndexScanDesc scan = dt_index_beginscan(rel, index, GetActiveSnapshot(), 0);
	TupleTableSlot *slot = table_slot_create(rel, NULL);

	index_rescan(scan, NULL, 0, NULL, 0);
	while (index_getnext_slot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		if (!dt_row_expr_is(needed, false, slot->tts_values, slot->tts_isnull))
			break;
		CatalogTupleDelete(rel, &slot->tts_tid);
	}
	ExecDropSingleTupleTableSlot(slot);
	index_endscan(scan);
}

static void
run_walk(void *arg)
{
	Walk *walk = arg;
	Oid found = find_index(walk);
	Relation rel;
	Relation index;

	if (!OidIsValid(found))
		found = dt_hidden_index(walk->storage,
								list_make1(
									dt_hidden_index_column(walk->storage, walk->column->varattno)));
	dt_catalog_advance_command();
	rel = table_open(walk->storage, NoLock);
	index = index_open(found, AccessShareLock);
	delete_lowest(rel, index, dt_row_expr_prepare(walk->needed));
	index_close(index, NoLock);
	table_close(rel, NoLock);
}

void
dt_frozen_keys_delete(const DtPlan *plan, const DtState *state, Expr *predicate)
{
	DtRun *run = dt_run_init(plan, state);
	DtSkippedKeys *skipped;
	Walk walk;

	if (plan->tree == NULL || plan->tree->stages == NIL || !dt_stages_attach(run))
		return;
	skipped = dt_region_skip(dt_plan_copy(plan), dt_region_outside(predicate));
	foreach_ptr(DtStage, stage, plan->tree->stages)
	{
		/* The predicate can fail on a key that the query goes on to reject. */
		foreach_ptr(Node, condition, skipped[stage->number - 1].kept)
			if (plan_walk(dt_run_stage(run, stage), condition, &walk))
				(void) dt_attempt_unless_transient(run_walk, &walk);
	}
}
