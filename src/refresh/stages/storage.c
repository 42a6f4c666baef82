/*
 * storage.c
 *		The hidden tables of a dynamic table's stages.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "base/locking.h"
#include "base/widening.h"
#include "compat.h"
#include "compiler/lookups.h"
#include "compiler/queries/stage_query.h"
#include "refresh/rows/execute.h"
#include "refresh/stages/index.h"
#include "refresh/stages/methods.h"
#include "refresh/stages/once_saved.h"
#include "refresh/stages/storage.h"
#include "refresh/stages/vacated.h"

/*
 * Room for a group's next version on its page spares the indexes.  PostgreSQL prunes a page
 * whenever it is fuller than the fillfactor, so that is raised once the stage is filled.
 */
#define FILLFACTOR_TO_FILL 80
#define FILLFACTOR_TO_UPDATE 90

enum
{
	STAGES_RELID,
	STAGES_STAGE,
	STAGES_STORAGE,
	STAGES_NCOLUMNS
};

/* The catalog has the stages of an auxiliary plan under negative numbers. */
#define STAGES_PER_PLAN 100000

/* Numbers in the catalog, from "after" + 1 to "last". */
typedef struct Range
{
	int after;
	int last;
} Range;

static const Range all_stages = {INT_MIN, INT_MAX};
static const Range main_stages = {0, INT_MAX};
static const Range auxiliary_stages = {INT_MIN, 0};

static Range
stages_of(const DtPlan *plan)
{
	int after = -plan->auxiliary * STAGES_PER_PLAN;

	return (Range){after, after + STAGES_PER_PLAN};
}

/* In the order of their stages.  With "forget", deletes them from the catalog. */
static List *
scan_tables(Oid relid, Range range, bool forget)
{
	DtCatalogScan *scan = dt_catalog_scan("stages", relid);
	List *tables = NIL;

	while (dt_catalog_next(scan))
	{
		int number = DatumGetInt32(scan->values[STAGES_STAGE]);

		if (number <= range.after || number > range.last)
			continue;
		tables = lappend_oid(tables, DatumGetObjectId(scan->values[STAGES_STORAGE]));
		if (forget)
			dt_catalog_delete(scan);
	}
	dt_catalog_end(scan);
	return tables;
}

#define stored_tables(relid, range) scan_tables(relid, range, false)
#define forget_tables(relid, range) scan_tables(relid, range, true)

bool
dt_stages_exist(Oid relid, const DtPlan *plan)
{
	return stored_tables(relid, stages_of(plan)) != NIL;
}

Oid
dt_stages_last(Oid relid)
{
	List *tables = stored_tables(relid, main_stages);

	return tables != NIL ? llast_oid(tables) : InvalidOid;
}

Oid
dt_stages_table_of(Oid storage)
{
	DtCatalogScan *scan = dt_catalog_scan("stages", InvalidOid);
	Oid relid = InvalidOid;

	while (!OidIsValid(relid) && dt_catalog_next(scan))
		if (DatumGetObjectId(scan->values[STAGES_STORAGE]) == storage)
			relid = DatumGetObjectId(scan->values[STAGES_RELID]);
	dt_catalog_end(scan);
	return relid;
}

static bool
is_intact(Oid storage, DtStage *stage)
{
	Relation rel = try_relation_open(storage, RowExclusiveLock);
	bool intact;

	if (rel == NULL)
		return false;
	intact = RelationGetNamespace(rel) == dt_catalog_namespace() && RelationIsPopulated(rel) &&
			 rel->rd_rules != NULL && RelationGetNumberOfAttributes(rel) == stage->natts;
	for (int i = 0; intact && i < stage->natts; i++)
		intact = !TupleDescAttr(RelationGetDescr(rel), i)->attisdropped;

	/* A fresh read may come before dt_stages_widen(). */
	foreach_ptr(DtStageColumn, column, stage->stored)
		intact = intact && TupleDescAttr(RelationGetDescr(rel), column->attnum - 1)->atttypid ==
							   exprType((Node *) column->expr);
	relation_close(rel, NoLock);
	return intact;
}

bool
dt_stages_try_lock(Oid relid)
{
	return !OidIsValid(
		dt_locking_try_relations(stored_tables(relid, main_stages), RowExclusiveLock));
}

bool
dt_stages_attach(DtRun *run)
{
	DtTree *tree = run->plan->tree;
	List *tables = stored_tables(run->state->relid, stages_of(run->plan));
	ListCell *table;
	ListCell *cell;

	if (list_length(tables) != list_length(tree->stages))
		return false;
	forboth(table, tables, cell, tree->stages)
	{
		DtStage *stage = lfirst(cell);

		if (!is_intact(lfirst_oid(table), stage))
			return false;
		dt_run_stage(run, stage)->storage = lfirst_oid(table);
	}
	return true;
}

static List *
fillfactor(int percent)
{
	return list_make1(makeDefElem("fillfactor", (Node *) makeInteger(percent), -1));
}

static void
create_indexes(DtStageState *state, DtStageLookups looked_up)
{
	dt_hidden_set_options(state->storage, fillfactor(FILLFACTOR_TO_UPDATE));
	dt_stage_index_create(state);
	dt_vacated_index(state);

	/* Without statistics the planner would rather scan the stage than use its indexes. */
	if (!bms_is_empty(looked_up.columns) || looked_up.bounded != NIL || looked_up.numbers != NIL)
		dt_hidden_analyze(state->storage);
	for (int column = -1; (column = bms_next_member(looked_up.columns, column)) >= 0;)
		dt_hidden_lookup_index(state->storage, dt_stage_column(state->stage, column)->attnum);
	foreach_ptr(List, bounded, looked_up.bounded)
	{
		List *columns = NIL;

		foreach_int(number, bounded)
			columns =
				lappend(columns,
						dt_hidden_index_column(state->storage,
											   dt_stage_column(state->stage, number)->attnum));
		dt_hidden_index(state->storage, columns);
	}
	foreach_ptr(Node, value, looked_up.numbers)
		dt_stage_index_number(state, value);
}

void
dt_stages_index(DtStageState *state)
{
	create_indexes(state, dt_lookups_of_stages(state->run->plan->tree)[state->stage->number - 1]);
}

static void
build_stage(DtStageState *state, DtStageLookups looked_up, bool keep_values, Oid former_last)
{
	DtStage *stage = state->stage;
	const DtStageMethods *methods = dt_stage_methods(stage);
	DtRun *run = state->run;
	Oid relid = run->state->relid;
	Datum values[STAGES_NCOLUMNS];
	bool nulls[STAGES_NCOLUMNS] = {0};
	bool refilled;
	bool indexed;
	Relation rel;

	state->storage =
		dt_hidden_create("stage", relid, dt_stage_desc(stage), fillfactor(FILLFACTOR_TO_FILL));
	rel = relation_open(state->storage, RowExclusiveLock);
	refilled = keep_values && methods->refill != NULL && methods->refill(state, rel, former_last);
	if (!refilled && methods->fill != NULL)
		methods->fill(state, rel);
	else if (!refilled)
		dt_execute_fill(dt_run_bind(run, dt_stage_query_all(stage)), rel);
	indexed = RelationGetIndexList(rel) != NIL;
	relation_close(rel, NoLock);
	if (!indexed)
		create_indexes(state, looked_up);
	if (methods->finish_fill != NULL)
		methods->finish_fill(state, refilled);

	values[STAGES_RELID] = ObjectIdGetDatum(relid);
	values[STAGES_STAGE] = Int32GetDatum(stages_of(run->plan).after + stage->number);
	values[STAGES_STORAGE] = ObjectIdGetDatum(state->storage);
	dt_catalog_insert("stages", values, nulls);
}

static void
drop_tables(List *tables)
{
	foreach_oid(table, tables)
		dt_hidden_drop(table);
	CommandCounterIncrement();
}

void
dt_stages_rebuild(DtRun *run, bool keep_values)
{
	Oid relid = run->state->relid;
	DtStageLookups *looked_up = dt_lookups_of_stages(run->plan->tree);
	List *former_tables = forget_tables(relid, stages_of(run->plan));
	Oid former_last = former_tables != NIL ? llast_oid(former_tables) : InvalidOid;

	Assert(run->overlay == NULL);
	CommandCounterIncrement();
	foreach_ptr(DtStage, stage, run->plan->tree->stages)
		build_stage(dt_run_stage(run, stage),
					looked_up[stage->number - 1],
					keep_values,
					former_last);
	if (run->plan->auxiliary == 0)
		dt_once_saved_forget(relid);
	drop_tables(former_tables);
}

static bool
widen_column(Oid table, const DtStageColumn *column)
{
	HeapTuple tuple = SearchSysCacheCopyAttNum(table, column->attnum);
	Form_pg_attribute stored = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;
	Oid type = exprType((Node *) column->expr);
	int32 typmod = exprTypmod((Node *) column->expr);

	if (stored == NULL || dt_widening_type(stored->atttypid) != dt_widening_type(type) ||
		(stored->atttypid == type && stored->atttypmod == typmod))
		return false;
	dt_hidden_relabel_column(table, column->attnum, type, typmod);
	return true;
}

bool
dt_stages_widen(Oid relid, const DtTree *tree)
{
	List *tables = stored_tables(relid, main_stages);
	bool widened = false;
	ListCell *table;
	ListCell *stage;

	forboth(table, tables, stage, tree->stages)
	{
		foreach_ptr(DtStageColumn, column, ((DtStage *) lfirst(stage))->stored)
			widened |= widen_column(lfirst_oid(table), column);
	}
	return widened;
}

void
dt_stages_drop(Oid relid)
{
	List *tables = forget_tables(relid, all_stages);

	dt_once_saved_forget(relid);
	drop_tables(tables);
}

void
dt_stages_drop_auxiliary(Oid relid)
{
	drop_tables(forget_tables(relid, auxiliary_stages));
}

void
dt_stages_release_types(Oid relid)
{
	List *tables = stored_tables(relid, all_stages);

	foreach_oid(table, tables)
		dt_hidden_release_types(table);
}

/* Their rows in the catalog stay, so this needs no refresh lock. */
void
dt_stages_drop_unreadable(List *tables)
{
	drop_tables(tables);
}
