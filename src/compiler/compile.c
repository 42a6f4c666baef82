/*
 * compile.c
 *		Decide how a query is kept up to date.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"

#include "compiler/passes.h"

/* Raise this when a release stores stages or computes rows differently. */
#define STAGE_FORMAT 1

static Query *
rewrite(Query *query)
{
	List *rewritten;

	query = copyObject(query);
	AcquireRewriteLocks(query, true, false);
	if (isQueryUsingTempRelation(query))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("dynamic tables cannot read temporary tables or views"));
	rewritten = QueryRewrite(query);
	if (list_length(rewritten) != 1)
		elog(ERROR, "unexpected rewrite result for the query of a dynamic table");
	return linitial_node(Query, rewritten);
}

static DtInspection
start_inspection(void)
{
	DtInspection inspection = {0};

	/* Stages hold hashes, which are good for one cluster and one major version. */
	dt_inspect_number(&inspection, STAGE_FORMAT);
	dt_inspect_number(&inspection, PG_VERSION_NUM / 10000);
	dt_inspect_number(&inspection, GetSystemIdentifier());
	return inspection;
}

static void
inspect_op(DtOp *op, void *arg)
{
	DtInspection *inspection = arg;

	dt_inspect_number(inspection, op->kind);
	dt_inspect_number(inspection, op->id);
	dt_inspect_number(inspection, list_length(op->inputs));
	dt_inspect_number(inspection, bms_hash_value(op->used));
	dt_inspect(inspection, (Node *) op->quals);
	dt_inspect(inspection, op->call);

	if (op->kind == DT_OP_SCAN)
	{
		dt_inspect_number(inspection, op->rte->relid);
		dt_inspect_number(inspection, op->rte->inh);
	}
	else if (op->kind == DT_OP_STAGE)
		dt_inspect_number(inspection, op->stage->number);
	else if (op->kind == DT_OP_SELECT)
		for (int column = -1; (column = bms_next_member(op->used, column)) >= 0;)
			dt_inspect(inspection, list_nth(op->outputs, column - 1));
}

/*
 * The tree holds only what decides the result, so changes to columns that are
 * not used leave the fingerprint alone.
 */
static DtInspection
inspect_tree(DtTree *tree)
{
	DtInspection inspection = start_inspection();
	ListCell *stage;
	ListCell *cell;

	dt_tree_walk(tree, inspect_op, &inspection);
	foreach(stage, tree->stages)
	{
		foreach(cell, ((DtStage *) lfirst(stage))->columns)
		{
			DtStageColumn *column = lfirst(cell);

			dt_inspect_number(&inspection, column->rule);
			if (column->attnum != 0)
				dt_inspect(&inspection, (Node *) column->expr);
		}
	}
	return inspection;
}

/* Returns what stands in the way, or NULL. */
static const char *
plan_incremental(DtPlan *plan)
{
	const char *refusal = dt_qualify(plan->query);
	DtInspection inspection;
	DtTree *tree;

	if (refusal != NULL)
		return refusal;
	tree = dt_translate(plan->query);
	if (tree->refusal == NULL)
		dt_prune(tree);
	if (tree->refusal != NULL)
		return tree->refusal;

	inspection = inspect_tree(tree);
	if (inspection.unstable != NULL)
		return inspection.unstable;

	plan->tree = tree;
	plan->fingerprint = inspection.digest;
	plan->untracked = false;
	dt_sources_from_tree(plan);
	return NULL;
}

static void
plan_full(DtPlan *plan)
{
	DtInspection inspection = start_inspection();

	dt_inspect(&inspection, (Node *) plan->query);
	plan->fingerprint = inspection.digest;
	plan->untracked |= inspection.unstable != NULL;
}

DtPlan *
dt_compile(Query *query, bool incremental)
{
	DtPlan *plan = palloc0(sizeof(DtPlan));
	const char *refusal;

	plan->query = rewrite(query);
	refusal = dt_sources_collect(plan);
	if (incremental && refusal == NULL)
		refusal = plan_incremental(plan);
	if (plan->tree == NULL)
		plan_full(plan);
	if (incremental && refusal != NULL)
		plan->full_reason = psprintf("The query uses %s.", refusal);
	return plan;
}
