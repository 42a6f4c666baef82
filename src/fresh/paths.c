/*
 * paths.c
 *		Plan the scans of tables that may be read through an overlay.
 *
 * Each way to scan the stored rows is kept, indexes included, beneath a node
 * that decides when it runs whether those are fresh enough.  The table stays in
 * the range table, so privileges and row security are the planner's usual work.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/inherit.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/definition.h"
#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/tree/expr.h"
#include "fresh/fresh.h"
#include "fresh/preview.h"
#include "fresh/scan.h"
#include "fresh/staleness.h"

/*
 * Marks a RelOptInfo that is to be read through the node.  The table's option can change while
 * the query is planned, so the second hook must not decide again.  PostgreSQL uses only bit 0.
 */
#define AMFLAG_MAY_HAVE_OVERLAY (1U << 30)

/*
 * What a join saves by handing the scan its key, so that only that key's changes are followed.
 * It cannot be known yet how many are pending, so this is no more than a few index lookups cost.
 */
#define COST_OF_ALL_KEYS (10 * random_page_cost)

static get_relation_info_hook_type next_info_hook;
static set_rel_pathlist_hook_type next_paths_hook;

static bool
is_partitioned(PlannerInfo *root, RelOptInfo *rel)
{
	return planner_rt_fetch(rel->relid, root)->relkind == RELKIND_PARTITIONED_TABLE;
}

/* Only stored rows can be written, locked or sampled. */
static bool
needs_stored_rows(PlannerInfo *root, Index rtindex)
{
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rtindex);

	return rtindex == root->parse->resultRelation ||
		   planner_rt_fetch(rtindex, root)->tablesample != NULL ||
		   (mark != NULL && (mark->strength != LCS_NONE || mark->prti != rtindex));
}

static bool
may_have_overlay(PlannerInfo *root, Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);
	bool may_have;

	/* A function that is called for a fresh read may keep its plan, and use it for the reader. */
	if (dt_preview_in_progress())
		may_have = dt_definition_exists(rel) || dt_overlay_size(dt_preview_find_overlay(relid)) > 0;
	else
		may_have = dt_definition_exists(rel) && root->parse->querySource != DT_QUERY_BUILT &&
				   dt_staleness_applies(rel);
	RelationClose(rel);
	return may_have;
}

/* A statement that may have to look at a row again cannot find an added one by its tid. */
static void
mark_by_copy(PlannerInfo *root, PlanRowMark *mark)
{
	Var *row = makeWholeRowVar(planner_rt_fetch(mark->rti, root), mark->rti, 0, false);

	mark->markType = ROW_MARK_COPY;
	mark->allMarkTypes = 1 << ROW_MARK_COPY;
	root->processed_tlist = lappend(root->processed_tlist,
									makeTargetEntry((Expr *) row,
													list_length(root->processed_tlist) + 1,
													psprintf("wholerow%u", mark->rowmarkId),
													true));
}

static void
prepare_relation(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel)
{
	PlanRowMark *mark;

	if (next_info_hook != NULL)
		next_info_hook(root, relid, inherited, rel);

	/* Under ONLY, a partitioned table has no rows. */
	if (!inherited && is_partitioned(root, rel) && has_subclass(relid))
		return;
	if (!may_have_overlay(root, relid) || needs_stored_rows(root, rel->relid))
		return;
	rel->amflags |= AMFLAG_MAY_HAVE_OVERLAY;

	/* An index-only scan gives no tids, so wrap() will have it visit the table. */
	rel->allvisfrac = 0;
	if ((mark = get_plan_rowmark(root->rowMarks, rel->relid)) != NULL)
		mark_by_copy(root, mark);
}

/* The condition as "column = parameter", or NULL.  The parameter may still be an outer Var. */
static OpExpr *
as_lookup(RelOptInfo *rel, RestrictInfo *condition)
{
	OpExpr *equality = (OpExpr *) condition->clause;

	if (!IsA(equality, OpExpr) || list_length(equality->args) != 2 ||
		!op_hashjoinable(equality->opno, exprType(linitial(equality->args))))
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		Var *column = dt_expr_var(list_nth(equality->args, side));
		Node *key = dt_expr_bare(list_nth(equality->args, 1 - side));

		if (column == NULL || column->varno != rel->relid || column->varattno <= 0 ||
			!(IsA(key, Var) ? ((Var *) key)->varno != rel->relid :
							  IsA(key, Param) && ((Param *) key)->paramkind == PARAM_EXEC))
			continue;
		if (side == 1 && !OidIsValid(get_commutator(equality->opno)))
			return NULL;
		equality = copyObject(equality);
		if (side == 1)
			CommuteOpExpr(equality);
		return equality;
	}
	return NULL;
}

/* A scan that runs once for each outer row must not go through all added rows each time. */
static OpExpr *
find_lookup(Path *stored)
{
	List *joining = stored->param_info != NULL ? stored->param_info->ppi_clauses : NIL;
	OpExpr *equality = NULL;
	ListCell *cell;

	foreach(cell, list_concat_copy(joining, stored->parent->baserestrictinfo))
		if (equality == NULL)
			equality = as_lookup(stored->parent, lfirst(cell));
	return equality;
}

/* The order of an index scan, in terms of the table's columns.  NULL if it cannot be told so. */
static Sort *
find_order(Path *stored)
{
	IndexPath *path = (IndexPath *) stored;
	IndexOptInfo *index;
	Sort *sort;

	if (!IsA(stored, IndexPath) || stored->pathkeys == NIL || path->indexorderbys != NIL ||
		path->indexinfo->indexprs != NIL)
		return NULL;
	index = path->indexinfo;
	sort = makeNode(Sort);
	sort->numCols = index->nkeycolumns;
	sort->sortColIdx = palloc(sort->numCols * sizeof(AttrNumber));
	sort->sortOperators = palloc(sort->numCols * sizeof(Oid));
	sort->collations = index->indexcollations;
	sort->nullsFirst = palloc(sort->numCols * sizeof(bool));
	for (int i = 0; i < sort->numCols; i++)
	{
		bool backward = ScanDirectionIsBackward(path->indexscandir);

		sort->sortColIdx[i] = (AttrNumber) index->indexkeys[i];
		sort->sortOperators[i] = get_opfamily_member(index->sortopfamily[i],
													 index->opcintype[i],
													 index->opcintype[i],
													 index->reverse_sort[i] != backward ?
														 BTGreaterStrategyNumber :
														 BTLessStrategyNumber);
		sort->nullsFirst[i] = index->nulls_first[i] != backward;
	}
	return sort;
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *conditions,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	OpExpr *equality = lsecond(path->custom_private);

	scan->scan.plan.targetlist = targets;
	scan->scan.plan.qual = extract_actual_clauses(conditions, false);
	scan->scan.scanrelid = rel->relid;
	scan->custom_plans = children;
	scan->custom_private = path->custom_private;
	scan->custom_exprs = equality != NULL ? list_make1(lsecond(equality->args)) : NIL;
	scan->methods = &dt_fresh_scan_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {DT_FRESH_SCAN_NAME, make_plan};

/* The scans of partitions are shared among paths, so this may be done to one several times. */
static void
add_outputs(Path *stored, Sort *sort, bool with_table)
{
	Index rtindex = stored->parent->relid;
	Var *table = makeVar(rtindex, TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0);
	Var *tid = makeVar(rtindex, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);
	List *children = IsA(stored, AppendPath)	  ? ((AppendPath *) stored)->subpaths :
					 IsA(stored, MergeAppendPath) ? ((MergeAppendPath *) stored)->subpaths :
													NIL;

	foreach_ptr(Path, child, children)
		add_outputs(child, NULL, true);
	stored->pathtarget = copy_pathtarget(stored->parent->reltarget);
	for (int i = 0; sort != NULL && i < sort->numCols; i++)
		add_column_to_pathtarget(stored->pathtarget,
								 list_nth_node(TargetEntry,
											   ((IndexPath *) stored)->indexinfo->indextlist,
											   i)
									 ->expr,
								 0);
	if (with_table)
		add_column_to_pathtarget(stored->pathtarget, (Expr *) table, 0);
	add_column_to_pathtarget(stored->pathtarget, (Expr *) tid, 0);
	if (stored->pathtype == T_IndexOnlyScan)
		stored->pathtype = T_IndexScan;
}

static Path *
wrap(Path *stored, bool has_partitions)
{
	CustomPath *path = makeNode(CustomPath);
	OpExpr *equality = find_lookup(stored);
	Sort *sort = equality == NULL ? find_order(stored) : NULL;
	Cost preview_cost = equality == NULL && !dt_preview_in_progress() ? COST_OF_ALL_KEYS : 0;

	add_outputs(stored, sort, has_partitions);
	path->path.pathtype = T_CustomScan;
	path->path.parent = stored->parent;
	path->path.pathtarget = stored->parent->reltarget;
	path->path.param_info = stored->param_info;
	path->path.rows = clamp_row_est(stored->rows);
	path->path.startup_cost = stored->startup_cost + preview_cost;
	path->path.total_cost = stored->total_cost + preview_cost;
	path->path.pathkeys = sort != NULL ? stored->pathkeys : NIL;
	path->custom_paths = list_make1(stored);
	path->custom_private = list_make2(sort, equality);
	path->methods = &path_methods;
	return &path->path;
}

static AppendRelInfo *
link_to_parent(PlannerInfo *root, RelOptInfo *rel)
{
	return root->append_rel_array != NULL ? root->append_rel_array[rel->relid] : NULL;
}

/* Do its conditions rule out any row?  It is also taken for empty if no partition can have one. */
static bool
is_excluded(PlannerInfo *root, RelOptInfo *rel)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	AppendRelInfo *link = link_to_parent(root, rel);

	if (link != NULL &&
		!apply_child_basequals(root, find_base_rel(root, (int) link->parent_relid), rel, rte, link))
		return true;
	return relation_excluded_by_constraints(root, rel, rte);
}

/* The planner must not go past the node, to join, group or mark the partitions one by one. */
static void
hide_partitions(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	rel->nparts = 0;
	rel->consider_partitionwise_join = false;
	rel->rows = clamp_row_est(rel->rows);
	foreach(cell, root->rowMarks)
	{
		PlanRowMark *mark = lfirst(cell);

		if (mark->rti == rel->relid)
			mark->isParent = false;
		else if (mark->prti == rel->relid)
			root->rowMarks = foreach_delete_current(root->rowMarks, cell);
	}
}

static void
wrap_relation(PlannerInfo *root, RelOptInfo *rel)
{
	bool has_partitions = is_partitioned(root, rel);
	Relids *tid_needed;
	List *paths;
	ListCell *cell;

	if (IS_DUMMY_REL(rel) && (!has_partitions || is_excluded(root, rel)))
		return;
	if (has_partitions)
		hide_partitions(root, rel);

	/* The overlay is in this process alone.  The rest of the plan can still be parallel. */
	rel->consider_parallel = false;
	rel->partial_pathlist = NIL;

	/* Or a scan beneath a one-time filter would output the plain columns, and no tid. */
	tid_needed = &rel->attr_needed[SelfItemPointerAttributeNumber - rel->min_attr];
	*tid_needed = bms_add_member(*tid_needed, (int) rel->relid);

	paths = rel->pathlist;
	rel->pathlist = NIL;
	foreach(cell, paths)
		add_path(rel, wrap(lfirst(cell), has_partitions));
}

/* The planner makes no paths for the arms of a UNION ALL that all seem empty. */
static void
wrap_arms(PlannerInfo *root, RelOptInfo *rel)
{
	List *live = NIL;

	if (is_excluded(root, rel))
		return;
	foreach_node(AppendRelInfo, link, root->append_rel_list)
	{
		RelOptInfo *arm = link->parent_relid == rel->relid ?
							  find_base_rel(root, (int) link->child_relid) :
							  NULL;

		if (arm == NULL)
			continue;
		if ((arm->amflags & AMFLAG_MAY_HAVE_OVERLAY) != 0)
			wrap_relation(root, arm);
		else if (arm->rtekind == RTE_SUBQUERY && planner_rt_fetch(arm->relid, root)->inh)
			wrap_arms(root, arm);
		if (IS_DUMMY_REL(arm))
			continue;
		set_cheapest(arm);
		live = lappend(live, arm);
	}
	if (live == NIL)
		return;
	rel->pathlist = NIL;
	rel->consider_parallel = false;
	rel->rows = list_length(live);
	add_paths_to_append_rel(root, rel, live);
}

static void
wrap_paths(PlannerInfo *root, RelOptInfo *rel, Index rtindex, RangeTblEntry *rte)
{
	if (next_paths_hook != NULL)
		next_paths_hook(root, rel, rtindex, rte);
	if ((rel->amflags & AMFLAG_MAY_HAVE_OVERLAY) != 0)
		wrap_relation(root, rel);
	else if (rte->rtekind == RTE_SUBQUERY && rte->inh && IS_DUMMY_REL(rel))
		wrap_arms(root, rel);
}

void
dt_fresh_init(void)
{
	dt_staleness_init();
	RegisterCustomScanMethods(&dt_fresh_scan_methods);
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = prepare_relation;
	next_paths_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = wrap_paths;
}
