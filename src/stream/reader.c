/*
 * reader.c
 *		Show a stream's changes to a role as its table would show them.
 *
 * We run an ordinary SELECT from the table, and replace only its scan, by one that returns the
 * changed rows.  So privileges, row security, masks and virtual columns are the usual work of the
 * rewriter, the planner and the executor, as they stand at the time of the read.  The user's own
 * conditions are in another query, and never meet a hidden row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "compat.h"
#include "stream/reader.h"
#include "stream/window.h"

#define SCAN_NAME "DynamicTableStream"

/* Marks the entry whose scan is to be replaced.  No query can be written with this alias. */
#define SCAN_ALIAS ""

typedef struct Reader
{
	DestReceiver dest;
	const DtStreamState *state;
	const DtChanges *changes;
	int read_pointer;
	TupleTableSlot *change; /* the one that the scan returned last */
	int64 nscanned;

	DtVisibleFunction visit;
	void *arg;
	int64 nvisible;
	int64 last_visible;	 /* its number among those scanned */
	TupleTableSlot *old; /* of an update, until it is known whether the new row is visible */
} Reader;

static get_relation_info_hook_type next_info_hook;
static set_rel_pathlist_hook_type next_paths_hook;

/* The scan.  It finds its reader in the query's only parameter. */

/* This transaction may have added or dropped columns since the changes were computed. */
static void
fill_row(const Reader *reader, TupleTableSlot *row)
{
	List *computed = reader->changes->state->columns;
	int at = 0;

	ExecStoreAllNullTuple(row);
	foreach_node(TargetEntry, column, reader->state->columns)
	{
		Const *initial = castNode(Const, column->expr);
		bool is_computed;

		while (at < list_length(computed) &&
			   list_nth_node(TargetEntry, computed, at)->resno < column->resno)
			at++;
		is_computed = at < list_length(computed);
		row->tts_values[column->resno - 1] = is_computed ? reader->change->tts_values[at] :
														   initial->constvalue;
		row->tts_isnull[column->resno - 1] = is_computed ? reader->change->tts_isnull[at] :
														   initial->constisnull;
	}
	row->tts_tableOid = reader->state->source;
}

static TupleTableSlot *
next_change(ScanState *node)
{
	Reader *reader = (Reader *) DatumGetPointer(
		node->ps.state->es_param_list_info->params[0].value);

	tuplestore_select_read_pointer(reader->changes->rows, reader->read_pointer);
	if (!tuplestore_gettupleslot(reader->changes->rows, true, false, reader->change))
		return ExecClearTuple(node->ss_ScanTupleSlot);
	reader->nscanned++;
	slot_getallattrs(reader->change);
	fill_row(reader, node->ss_ScanTupleSlot);
	return node->ss_ScanTupleSlot;
}

static bool
recheck(ScanState *node, TupleTableSlot *row)
{
	return true;
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	return ExecScan(&node->ss, next_change, recheck);
}

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
}

static void
end_scan(CustomScanState *node)
{
}

static void
rescan(CustomScanState *node)
{
	elog(ERROR, "unexpected rescan of a stream's changes");
}

static const CustomExecMethods exec_methods = {.CustomName = SCAN_NAME,
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = next_row,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = rescan};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {SCAN_NAME, create_state};

/* Planning it */

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *conditions,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = targets;
	scan->scan.plan.qual = extract_actual_clauses(conditions, false);
	scan->scan.scanrelid = rel->relid;
	scan->methods = &scan_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {SCAN_NAME, make_plan};

static bool
is_replaced(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->alias != NULL &&
		   strcmp(rte->alias->aliasname, SCAN_ALIAS) == 0;
}

/* What is known of the table's present rows need not hold for those that went. */
static void
forget_table(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel)
{
	if (next_info_hook != NULL)
		next_info_hook(root, relid, inherited, rel);
	if (!is_replaced(planner_rt_fetch(rel->relid, root)))
		return;
	rel->indexlist = NIL;
	dt_forget_not_null(rel);
}

static void
replace_paths(PlannerInfo *root, RelOptInfo *rel, Index rtindex, RangeTblEntry *rte)
{
	CustomPath *path;

	if (next_paths_hook != NULL)
		next_paths_hook(root, rel, rtindex, rte);
	if (!is_replaced(rte) || IS_DUMMY_REL(rel))
		return;
	path = makeNode(CustomPath);
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.rows = rel->rows = 1;
	path->methods = &path_methods;
	rel->pathlist = rel->partial_pathlist = NIL;
	add_path(rel, &path->path);
}

/* The query */

/* A row that went may violate a later constraint, by which the planner could rule it out. */
static PlannedStmt *
plan_without_constraints(Query *query)
{
	int guc_level = NewGUCNestLevel();
	PlannedStmt *plan;

	dt_settings_apply("constraint_exclusion", "off");
	plan = pg_plan_query(query, "", 0, NULL);
	AtEOXact_GUC(true, guc_level);
	return plan;
}

static PlannedStmt *
plan_query(Oid source, Oid role, List *attnums)
{
	Relation rel = table_open(source, NoLock);
	ParseState *pstate = make_parsestate(NULL);
	Query *query = makeNode(Query);
	RangeTblRef *from = makeNode(RangeTblRef);
	ParseNamespaceItem *item = addRangeTableEntryForRelation(pstate,
															 rel,
															 AccessShareLock,
															 makeAlias(SCAN_ALIAS, NIL),
															 false,
															 true);

	/* The planner would take a partitioned table without its partitions to be empty. */
	item->p_rte->relkind = RELKIND_RELATION;
	dt_permission_of_item(item)->checkAsUser = role;
	foreach_int(attnum, attnums)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		Var *var = makeVar(item->p_rtindex,
						   column->attnum,
						   column->atttypid,
						   column->atttypmod,
						   column->attcollation,
						   0);

		markVarForSelectPriv(pstate, var);
		query->targetList = lappend(query->targetList,
									makeTargetEntry((Expr *) var,
													foreach_current_index(attnum) + 1,
													pstrdup(NameStr(column->attname)),
													false));
	}
	table_close(rel, NoLock);

	from->rtindex = item->p_rtindex;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(from), NULL);
	dt_take_range_table(query, pstate);
	return plan_without_constraints(linitial_node(Query, QueryRewrite(query)));
}

static void
release_old_row(Reader *reader, DtChangeKind kind)
{
	if (!TupIsNull(reader->old))
		reader->visit(reader->old, kind, reader->arg);
	ExecClearTuple(reader->old);
}

/* Nothing in the plan holds rows back, so each comes from the change that was scanned last. */
static bool
receive_row(TupleTableSlot *row, DestReceiver *dest)
{
	Reader *reader = (Reader *) dest;
	bool follows_last = reader->nscanned == reader->last_visible + 1;
	DtChangeKind kind;

	if (reader->nscanned == reader->last_visible || TupIsNull(reader->change))
		elog(ERROR, "unexpected plan for the rows of a stream");
	reader->last_visible = reader->nscanned;
	reader->nvisible++;
	if (reader->visit == NULL)
		return true;

	kind = DatumGetInt64(reader->change->tts_values[reader->changes->desc->natts - 1]);
	if (kind == DT_CHANGE_UPDATE_NEW && !follows_last)
		kind = DT_CHANGE_INSERT;
	release_old_row(reader, kind == DT_CHANGE_UPDATE_NEW ? DT_CHANGE_UPDATE_OLD : DT_CHANGE_DELETE);
	if (kind == DT_CHANGE_UPDATE_OLD)
		ExecCopySlot(reader->old, row);
	else
		reader->visit(row, kind, reader->arg);
	return true;
}

int64
dt_reader_run(const DtStreamState *state, Oid role, List *attnums, DtVisibleFunction visit,
			  void *arg)
{
	Reader reader = {*None_Receiver, state, .visit = visit, .arg = arg};
	ParamListInfo parameters = makeParamList(1);
	QueryDesc *query;

	check_stack_depth();
	reader.dest.receiveSlot = receive_row;
	parameters->params[0] = (ParamExternData){PointerGetDatum(&reader), .ptype = INTERNALOID};
	query = CreateQueryDesc(plan_query(state->source, role, attnums),
							"",
							GetActiveSnapshot(),
							InvalidSnapshot,
							&reader.dest,
							parameters,
							NULL,
							0);
	ExecutorStart(query, 0);

	reader.changes = dt_window_open(state);
	reader.read_pointer = tuplestore_alloc_read_pointer(reader.changes->rows, EXEC_FLAG_REWIND);
	tuplestore_select_read_pointer(reader.changes->rows, reader.read_pointer);
	tuplestore_rescan(reader.changes->rows);
	reader.change = MakeSingleTupleTableSlot(reader.changes->desc, &TTSOpsMinimalTuple);
	reader.old = MakeSingleTupleTableSlot(query->tupDesc, &TTSOpsMinimalTuple);
	dt_executor_run(query);
	release_old_row(&reader, DT_CHANGE_DELETE);

	ExecDropSingleTupleTableSlot(reader.old);
	ExecDropSingleTupleTableSlot(reader.change);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	return reader.nvisible;
}

/* Without a state or a table it is stale, which the caller reports. */
void
dt_reader_check_privilege(Oid relid, Oid role)
{
	DtStreamState *state = dt_streams_load(relid);

	if (state != NULL)
		dt_privilege_check_select(state->source, role);
}

void
dt_reader_init(void)
{
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = forget_table;
	next_paths_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = replace_paths;
}
