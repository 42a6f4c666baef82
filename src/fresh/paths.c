/*
 * paths.c
 *		Plan the scans of tables that may be read through an overlay.
 *
 * Each way to scan the stored rows is kept, indexes included, beneath a node
 * that decides when it runs whether those are fresh enough.  The table stays in
 * the range table, so privileges and row security are the planner's usual work.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "catalog/definition.h"
#include "fresh/fresh.h"
#include "fresh/scan.h"
#include "fresh/staleness.h"
#include "refresh/overlay.h"

/* The share of a table that an overlay is taken to add, until it has been computed. */
#define ASSUMED_SHARE_ADDED 0.001

static get_relation_info_hook_type next_info_hook;
static set_rel_pathlist_hook_type next_paths_hook;

static bool
is_dynamic_table(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool is_dynamic = dt_definition_exists(rel);

	table_close(rel, NoLock);
	return is_dynamic;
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
may_have_overlay(PlannerInfo *root, Index rtindex)
{
	RangeTblEntry *rte;

	if (dt_max_staleness == DT_STALENESS_OFF && dt_overlay_depth() == 0)
	{
		dt_staleness_was_ignored = true;
		return false;
	}
	rte = planner_rt_fetch(rtindex, root);
	if (rte->rtekind != RTE_RELATION || rte->inh || needs_stored_rows(root, rtindex))
		return false;
	if (dt_max_staleness == DT_STALENESS_OFF)
		return dt_overlay_size(dt_overlay_to_read(rte->relid)) > 0;
	return is_dynamic_table(rte->relid);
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
	if (!may_have_overlay(root, rel->relid))
		return;

	/* An index-only scan gives no tids, so wrap() will have it visit the table. */
	rel->allvisfrac = 0;
	if ((mark = get_plan_rowmark(root->rowMarks, rel->relid)) != NULL)
		mark_by_copy(root, mark);
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *conditions,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = targets;
	scan->scan.plan.qual = extract_actual_clauses(conditions, false);
	scan->scan.scanrelid = rel->relid;
	scan->custom_plans = children;
	scan->methods = &dt_fresh_scan_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {DT_FRESH_SCAN_NAME, make_plan};

static Path *
wrap(RelOptInfo *rel, Path *stored, double nadded)
{
	CustomPath *path = makeNode(CustomPath);
	Var *tid = makeVar(rel->relid, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);

	if (stored->pathtype == T_IndexOnlyScan)
		stored->pathtype = T_IndexScan;
	stored->pathtarget = copy_pathtarget(rel->reltarget);
	add_column_to_pathtarget(stored->pathtarget, (Expr *) tid, 0);

	/* The added rows come last, so there is no order; and every scan goes through them all. */
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.param_info = stored->param_info;
	path->path.rows = stored->rows;
	path->path.startup_cost = stored->startup_cost;
	path->path.total_cost = stored->total_cost + nadded * cpu_tuple_cost;
	path->custom_paths = list_make1(stored);
	path->methods = &path_methods;
	return &path->path;
}

static void
wrap_paths(PlannerInfo *root, RelOptInfo *rel, Index rtindex, RangeTblEntry *rte)
{
	DtOverlay *overlay;
	List *paths;
	ListCell *cell;

	if (next_paths_hook != NULL)
		next_paths_hook(root, rel, rtindex, rte);
	if (!may_have_overlay(root, rtindex) || IS_DUMMY_REL(rel))
		return;

	/* The overlay is in this process alone.  The rest of the plan can still be parallel. */
	rel->consider_parallel = false;
	rel->partial_pathlist = NIL;

	overlay = dt_overlay_to_read(rte->relid);
	paths = rel->pathlist;
	rel->pathlist = NIL;
	foreach(cell, paths)
		add_path(rel,
				 wrap(rel,
					  lfirst(cell),
					  overlay != NULL ? (double) overlay->nadded :
										rel->tuples * ASSUMED_SHARE_ADDED));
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
