/*
 * compile.c
 *		Decide how a query is kept up to date.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "compiler/event_time.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "base/statement.h"
#include "capture/capture.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/errors/guard.h"
#include "compiler/errors/unguarded.h"
#include "compiler/fetched.h"
#include "compiler/lookups.h"
#include "compiler/passes/dependencies.h"
#include "compiler/passes/floats.h"
#include "compiler/passes/normalize.h"
#include "compiler/passes/passes.h"
#include "compiler/translate/translate.h"
#include "compiler/tree/clock.h"
#include "compiler/tree/effort.h"
#include "compiler/tree/keys.h"
#include "compiler/tree/lateral.h"
#include "compiler/tree/ranges.h"
#include "compiler/tree/stage.h"
#include "policy/apply.h"

/* Raise this when a release stores stages or computes rows differently. */
#define STAGE_FORMAT 2

typedef struct Survey
{
	DtPlan *plan;
	DtInspection inspection;
} Survey;

/* The planner would add them later, unseen, and a default such as now() is not repeatable. */
static bool
add_default_arguments(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, add_default_arguments, NULL, 0);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid >= FirstNormalObjectId)
	{
		FuncExpr *call = (FuncExpr *) node;
		HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid));

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for function %u", call->funcid);
		call->args = expand_function_arguments(call->args, false, call->funcresulttype, tuple);
		ReleaseSysCache(tuple);
	}
	return expression_tree_walker(node, add_default_arguments, NULL);
}

/* The masks and row access policies of its sources become part of it, as the owner has them. */
static Query *
rewrite_with_policies(Query *query, DtPolicyUse *use)
{
	List *rewritten;

	query = copyObject(query);
	AcquireRewriteLocks(query, true, false);
	rewritten = QueryRewrite(query);
	if (list_length(rewritten) != 1)
		elog(ERROR, "unexpected rewrite result for the query of a dynamic table");
	*use = (DtPolicyUse){.for_refresh = true};
	dt_policies_apply(linitial(rewritten), use);
	add_default_arguments(linitial(rewritten), NULL);
	return linitial_node(Query, rewritten);
}

static Query *
rewrite(Query *query)
{
	DtPolicyUse use;

	return rewrite_with_policies(query, &use);
}

/*
 * Some masks must lie behind a barrier.  A dropped row is listed with the columns that its
 * expressions read, and a value that is computed once is kept while those stay the same.
 */
static Query *
rewrite_for_plan(DtPlan *plan, Query *query, DtRefreshMode mode, bool drops_rows)
{
	DtPolicyUse use;

	query = rewrite_with_policies(query, &use);
	plan->has_policies = use.policies != NIL;
	plan->mapping_tables = use.capturable;
	plan->other_mapping_tables = use.uncapturable;
	foreach_node(RangeTblEntry, rte, use.masked)
	{
		rte->security_barrier = drops_rows || (mode == DT_MODE_INCREMENTAL &&
											   contain_mutable_functions((Node *) query));
		plan->has_unstable_mask |= dt_inspect_obstacle((Node *) rte->subquery->targetList) != NULL;
	}
	return query;
}

static DtInspection
start_inspection(void)
{
	DtInspection inspection = {0};

	/* Stages hold hashes, which are good for one cluster and one major version. */
	dt_inspect_number(&inspection, STAGE_FORMAT);
	dt_inspect_number(&inspection, PG_MAJORVERSION_NUM);
	dt_inspect_number(&inspection, GetSystemIdentifier());
	return inspection;
}

/* For what dt_clock_set() will put an instant in, so that it is not taken to be unstable. */
static void
inspect_at_instant(DtInspection *inspection, void *node)
{
	List *values = dt_clock_values(node);

	dt_inspect_number(inspection, list_length(values));
	dt_inspect(inspection, values != NIL ? dt_clock_bind(node, DT_ANY_INSTANT) : node);
}

/* What a query that is run again reads, and whether that is all that it depends on. */
static List *
inspect_recomputed(DtPlan *plan, Query *query, bool follows_steps, DtInspection *inspection,
				   bool *untracked)
{
	DtObstacle *unstable = inspection->unstable;
	int nrelations = list_length(inspection->relations);
	List *sources;

	inspection->unstable = NULL;
	if (follows_steps && dt_clock_find_continuous(dt_clock_values((Node *) query)) == NULL)
		inspect_at_instant(inspection, query);
	else
		dt_inspect(inspection, (Node *) query);
	*untracked = inspection->unstable != NULL;
	inspection->unstable = unstable;
	sources = dt_sources_add_query(plan, query, untracked);

	/* What is run at every refresh need not know when its functions' tables change. */
	if (*untracked)
		inspection->relations = list_truncate(inspection->relations, nrelations);
	return sources;
}

static bool
has_row_security(List *sources)
{
	foreach_ptr(DtSource, source, sources)
	{
		if (check_enable_rls(source->relid, InvalidOid, true) != RLS_NONE)
			return true;
	}
	return false;
}

/*
 * A function may read a table though it is marked IMMUTABLE.  Adds such tables to the
 * sources, or returns why one of them cannot be followed.
 */
static DtObstacle *
follow_functions(DtPlan *plan, DtInspection *inspection)
{
	List *indirect = NIL;

	/* A view or a policy can call more functions, so the list may grow. */
	for (int i = 0; i < list_length(inspection->relations); i++)
	{
		Oid relid = list_nth_oid(inspection->relations, i);
		Query *query = dt_sources_whole(relid);
		bool untracked = false;

		if (query != NULL)
			indirect = list_concat_unique_ptr(indirect,
											  inspect_recomputed(plan,
																 rewrite(query),
																 false,
																 inspection,
																 &untracked));

		/* The policies that were just inspected are the owner's, not a definer's. */
		if (untracked || (inspection->changes_user && has_row_security(indirect)))
			return dt_obstacle(
				psprintf("a function that reads \"%s\", whose changes cannot be followed",
						 get_rel_name(relid)),
				"Join that relation in the query, or grant the TRIGGER privilege on it.");
	}
	plan->indirect = indirect;
	foreach_ptr(DtSource, source, indirect)
		plan->inputs = list_append_unique_oid(plan->inputs, source->relid);
	return NULL;
}

/* The tables of which a refresh may read only a few partitions, and whose feed checks those. */
static List *
incremental_families(const DtPlan *plan)
{
	List *relids = NIL;

	foreach_ptr(DtSource, source, plan->tree != NULL ? plan->sources : NIL)
		if (source->inherit)
			relids = lappend_oid(relids, source->relid);
	return relids;
}

static void
finish_inspection(DtPlan *plan, DtInspection *inspection)
{
	DtReferences followed = {.types = inspection->types,
							 .relations = inspection->relations,
							 .settings = inspection->settings};
	List *typmods = dt_normalize_applied_typmods(plan->query);

	foreach_int(typmod, typmods)
		dt_inspect_number(inspection, typmod);
	plan->fingerprint = inspection->digest;
	plan->dependencies =
		dt_dependencies_collect(plan->query, &followed, incremental_families(plan));
	dt_isolate_libraries(inspection);
}

static void
inspect_op(DtOp *op, void *arg)
{
	Survey *survey = arg;
	DtInspection *inspection = &survey->inspection;

	dt_inspect_number(inspection, op->kind);
	dt_inspect_number(inspection, op->id);
	dt_inspect_number(inspection, list_length(op->inputs));
	dt_inspect_number(inspection, op->full);
	dt_inspect_number(inspection, bms_hash_value(op->used));
	inspect_at_instant(inspection, op->quals);
	inspect_at_instant(inspection, op->call);
	for (int column = -1; op->outputs != NIL && (column = bms_next_member(op->used, column)) >= 0;)
		inspect_at_instant(inspection, list_nth(op->outputs, column - 1));

	if (op->kind == DT_OP_SCAN)
	{
		dt_inspect_number(inspection, op->rte->relid);
		dt_inspect_number(inspection, op->rte->inh);
		op->source = dt_sources_add(survey->plan, op->rte, op->used);
	}
	else if (op->kind == DT_OP_STAGE)
		dt_inspect_number(inspection, op->stage->number);
	else if (op->kind == DT_OP_LATERAL)
	{
		dt_inspect(inspection, (Node *) op->lateral->order);
		dt_inspect_number(inspection, op->lateral->count);
		dt_inspect_number(inspection, op->lateral->offset);
	}
	else if (op->kind == DT_OP_FUNCTION)
	{
		dt_inspect_number(inspection, op->rte->funcordinality);
		inspect_at_instant(inspection, op->rte->subquery);
	}
	else if (op->kind == DT_OP_QUERY)
	{
		op->sources = inspect_recomputed(survey->plan, op->query, true, inspection, &op->untracked);
		survey->plan->untracked |= op->untracked;
	}
}

static void
inspect_stage(DtStage *stage, DtInspection *inspection)
{
	const DtStageKind *kind = stage->kind;

	dt_inspect_number(inspection, hash_bytes((const uint8 *) kind->name, (int) strlen(kind->name)));
	dt_inspect(inspection,
			   (Node *) list_make3(kind->fingerprint != NULL ? kind->fingerprint(stage) : NIL,
								   stage->order,
								   stage->keep));
	foreach_ptr(DtStageColumn, column, stage->stored)
	{
		DtObstacle *unstable = inspection->unstable;
		int nrelations = list_length(inspection->relations);

		dt_inspect_number(inspection, column->rule);
		inspect_at_instant(inspection, column->expr);
		if (column->rule == DT_RULE_ONCE)
		{
			inspection->unstable = unstable;
			inspection->relations = list_truncate(inspection->relations, nrelations);
		}
	}
}

/*
 * Why a stage, or else the result, is recomputed at any change or at every refresh; or NULL.
 * Sets "has_rest" if a source is followed outside those.
 */
static DtObstacle *
find_recomputed(DtTree *tree, bool *has_rest)
{
	Node *continuous = dt_clock_find_continuous(tree->root->clock_values);
	DtObstacle *first = NULL;

	*has_rest = continuous == NULL && dt_op_scans_source(tree->root);
	foreach_ptr(DtStage, stage, tree->stages)
	{
		if (first == NULL)
			first = stage->recomputed;
		*has_rest |= stage->recomputed == NULL && dt_op_scans_source(stage->input);
	}
	return first == NULL && continuous != NULL ? dt_inspect_obstacle(continuous) : first;
}

/* The result may be a refusal. */
static DtTree *
run_passes(const DtPlan *plan, DtRefreshMode mode, DtProbing probing)
{
	DtTree *tree = dt_translate(plan->query, plan->against_recursion, plan->declined);

	tree->probing = probing;
	if (tree->refusal == NULL)
		dt_push_down(tree, false);
	if (tree->refusal == NULL)
		dt_decorrelate(tree);
	if (tree->refusal == NULL)
		dt_flatten(tree);
	if (tree->refusal == NULL)
		dt_push_down(tree, true);
	if (tree->refusal == NULL)
		dt_top_k(tree);
	if (tree->refusal == NULL && mode == DT_MODE_INCREMENTAL && !plan->has_unstable_mask &&
		contain_mutable_functions((Node *) plan->query))
		dt_once(tree, plan->query);
	if (tree->refusal == NULL && plan->reads_clock)
		dt_clock_place_readings(tree);
	if (tree->refusal == NULL)
		dt_prune(tree);
	if (tree->refusal == NULL && plan->reads_clock)
		dt_clock_choose_rules(tree);
	if (tree->refusal == NULL && dt_clock_conflicts_with_once(tree))
		return run_passes(plan, DT_MODE_ADAPTIVE, probing);
	if (tree->refusal == NULL)
		dt_ranges_add_hints(tree);
	return tree;
}

/*
 * A LATERAL operator leads only from an outer row to its matches.  Whether the query needs the
 * way back is known at the end, and then the passes are run again.
 */
static DtTree *
build_probing(const DtPlan *plan, DtRefreshMode mode, bool assumes_indexes)
{
	DtTree *tree = run_passes(plan, mode, (DtProbing){assumes_indexes});

	if (tree->refusal == NULL && dt_lateral_is_used(tree) &&
		(dt_lateral_answers_are_filtered(tree) || dt_lookups_need_answers(tree)))
		return run_passes(plan, mode, (DtProbing){assumes_indexes, .stores_answers = true});
	return tree;
}

typedef struct Building
{
	const DtPlan *plan;
	DtRefreshMode mode;
	DtTree *tree;
} Building;

static void
build_with_advice(void *arg)
{
	Building *building = arg;
	DtTree *tree = build_probing(building->plan, building->mode, false);
	DtTree *advised = tree->probing.lacks_index ?
						  build_probing(building->plan, building->mode, true) :
						  NULL;

	if (advised != NULL && advised->refusal == NULL)
		tree->advised = advised;
	building->tree = tree;
}

static DtTree *
build_tree(const DtPlan *plan, DtRefreshMode mode)
{
	Building building = {plan, mode};

	dt_effort_limit(build_with_advice, &building);
	return building.tree;
}

/*
 * Without the right to capture a source, most queries are refused, so that a missing grant is
 * noticed.  Under AUTO, one with these constructs is run in full for an owner who can only read.
 */
static bool
may_forgo_capture(Node *node, void *unused)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, may_forgo_capture, NULL);
	foreach_node(WindowClause, window, query->windowClause)
		if (window->partitionClause == NIL)
			return true;
	return query->hasRecursive || query_tree_walker(query, may_forgo_capture, NULL, 0);
}

/* A policy's mapping table may always go without capture: the owner did not choose to read it. */
static DtObstacle *
find_forbidden_source(const DtPlan *plan, bool only_mapping_tables)
{
	foreach_ptr(DtSource, source, plan->sources)
	{
		if ((!only_mapping_tables || list_member_oid(plan->other_mapping_tables, source->relid)) &&
			!dt_capture_is_permitted(source))
			return dt_obstacle(psprintf("table \"%s\", on which its owner lacks TRIGGER",
										get_rel_name(source->relid)),
							   "Grant the TRIGGER privilege on it.");
	}
	return NULL;
}

/*
 * Returns what is not incremental, or NULL.  The fingerprint covers only what
 * decides the result, so changes to columns that are not used leave it alone.
 */
static DtObstacle *
plan_tree(DtPlan *plan, DtRefreshMode mode)
{
	DtTree *tree = build_tree(plan, mode);
	Survey survey = {plan, start_inspection()};
	DtObstacle *recomputed;
	bool has_rest;
	ListCell *cell;

	if (tree->refusal != NULL)
		return tree->refusal;
	recomputed = find_recomputed(tree, &has_rest);
	if (recomputed != NULL && !has_rest)
		return recomputed;

	dt_tree_walk(tree, inspect_op, &survey);
	foreach(cell, tree->stages)
		inspect_stage(lfirst(cell), &survey.inspection);
	if (survey.inspection.unstable == NULL)
		survey.inspection.unstable = follow_functions(plan, &survey.inspection);
	if (survey.inspection.unstable == NULL)
		survey.inspection.unstable =
			find_forbidden_source(plan,
								  mode != DT_MODE_AUTO ||
									  !(plan->reads_clock ||
										may_forgo_capture((Node *) plan->query, NULL)));
	if (survey.inspection.unstable != NULL)
		return survey.inspection.unstable;

	plan->tree = tree;
	finish_inspection(plan, &survey.inspection);
	return recomputed;
}

static bool
has_recursion(Query *query)
{
	List *entries = dt_statement_range_tables((Node *) query);

	foreach_node(RangeTblEntry, rte, entries)
		if (rte->self_reference)
			return true;
	return false;
}

/* An obstacle that shows only after translation may be within a recursion, and spare the rest. */
static DtObstacle *
plan_incremental(DtPlan *plan, DtRefreshMode mode)
{
	DtPlan other = *plan;
	DtObstacle *obstacle = plan_tree(plan, mode);
	DtObstacle *recomputed;

	if (plan->tree != NULL || !has_recursion(plan->query))
		return obstacle;
	other.against_recursion = obstacle;
	recomputed = plan_tree(&other, mode);
	if (other.tree == NULL)
		return obstacle;
	*plan = other;
	return recomputed;
}

static void
plan_full(DtPlan *plan)
{
	DtInspection inspection = start_inspection();
	DtClocks but_now = {.watermark = dt_clock_constants(DT_ANY_INSTANT)->watermark};
	Query *query = plan->query;

	/* The watermark often stays as it is, so even a reading that is not rounded is compared. */
	if (dt_clock_reads_watermark((Node *) query))
		query = (Query *) dt_clock_replace((Node *) query, &but_now);
	plan->sources = NIL;
	inspect_recomputed(plan, query, true, &inspection, &plan->untracked);
	plan->untracked |= follow_functions(plan, &inspection) != NULL;
	finish_inspection(plan, &inspection);
}

static List *
guard(const DtDefinition *definition, Query *query, bool to_show)
{
	return dt_guard_query(query,
						  (DtGuardOptions){definition->refresh_mode == DT_MODE_INCREMENTAL,
										   to_show});
}

/* It reads the table's own changes, so without a tree on those it is only ever run in full. */
static DtPlan *
plan_auxiliary(const DtPlan *plan, Query *query, int number)
{
	DtPlan *auxiliary = palloc0(sizeof(DtPlan));

	auxiliary->auxiliary = number;
	auxiliary->query = dt_floats_add_exactly(query);
	auxiliary->reads_clock = dt_clock_is_read((Node *) query);
	auxiliary->sources = list_copy(plan->sources);
	auxiliary->copies = plan->copies;
	if (plan->tree != NULL)
		(void) plan_incremental(auxiliary, DT_MODE_ADAPTIVE);
	if (list_length(auxiliary->sources) > list_length(plan->sources))
		auxiliary->tree = NULL;
	return auxiliary;
}

static void
plan_dropping(DtPlan *plan)
{
	plan->fingerprint = dt_digest_string(plan->fingerprint, DT_ON_ERROR);
	foreach_ptr(DtDroppedRows, rows, plan->dropped)
		rows->plan = plan_auxiliary(plan, rows->query, foreach_current_index(rows) + 1);
	if (plan->dropped != NIL)
		plan->unguarded = dt_unguarded_make(plan);
}

/* "definition" is NULL for a query that is no table's. */
static DtPlan *
compile(const DtDefinition *definition, Query *query, DtRefreshMode mode, uint32 declined,
		bool splits)
{
	bool drops_rows = definition != NULL && definition->drops_rows;
	DtPlan *plan = palloc0(sizeof(DtPlan));
	DtObstacle *obstacle;

	plan->declined = declined;
	query = dt_isolate(rewrite_for_plan(plan, query, mode, drops_rows));
	plan->inputs = dt_sources_check(query);
	if (splits && mode != DT_MODE_FULL)
		query = dt_fetched_substitute(plan, definition, query);
	if (drops_rows)
		plan->dropped = guard(definition, query, false);
	plan->query = dt_floats_add_exactly(query);
	plan->reads_clock = dt_clock_is_read((Node *) plan->query);
	obstacle = mode != DT_MODE_FULL ? plan_incremental(plan, mode) : NULL;
	if (plan->tree == NULL)
		plan_full(plan);
	if (obstacle != NULL)
	{
		plan->obstacle = psprintf("The query uses %s.", obstacle->construct);
		plan->remedy = obstacle->remedy;
		dt_fetched_explain_obstacle(plan, definition);
	}
	if (drops_rows)
		plan_dropping(plan);
	return plan;
}

DtPlan *
dt_compile(Query *query, DtRefreshMode mode)
{
	return compile(NULL, query, mode, 0, false);
}

DtPlan *
dt_compile_table(const DtDefinition *definition, Query *query, DtRefreshMode mode)
{
	return dt_compile_event_times(compile(definition, query, mode, 0, false), definition, query);
}

List *
dt_compile_dropped_rows(const DtDefinition *definition, Query *query)
{
	Query *rewritten = rewrite_for_plan(&(DtPlan){0}, query, definition->refresh_mode, true);
	List *dropped = guard(definition, dt_isolate(rewritten), true);

	foreach_ptr(DtDroppedRows, rows, dropped)
		rows->query = dt_floats_add_exactly(rows->query);
	return dropped;
}

static int
count_index_options(const DtPlan *plan)
{
	return plan->tree != NULL ? Min(list_length(plan->tree->index_options), DT_MAX_INDEX_OPTIONS) :
								0;
}

/* Which options were declined by the plan with that fingerprint; or 0 if there is no such plan. */
static uint32
find_declined(const DtDefinition *definition, Query *query, uint64 fingerprint, int noptions)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "dynamic table trial plan",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	uint32 found = 0;

	for (uint32 declined = 1; found == 0 && declined < 1U << noptions; declined++)
	{
		DtPlan *trial = compile(definition, query, definition->refresh_mode, declined, true);

		if (trial->fingerprint == fingerprint)
			found = declined;

		/* Declining one may bring up another. */
		noptions = Max(noptions, count_index_options(trial));
		MemoryContextReset(context);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return found;
}

DtPlan *
dt_compile_as_built(const DtDefinition *definition, Query *query)
{
	DtRefreshMode mode = definition->refresh_mode;
	DtPlan *plan = compile(definition, query, mode, 0, true);
	int noptions = count_index_options(plan);
	DtState *state = noptions > 0 ? dt_state_load(definition->relid) : NULL;
	uint32 declined = 0;

	if (state != NULL && state->fingerprint != 0 && state->fingerprint != plan->fingerprint)
		declined = find_declined(definition, query, state->fingerprint, noptions);
	if (declined != 0)
		plan = compile(definition, query, mode, declined, true);
	return dt_compile_event_times(plan, definition, query);
}

List *
dt_compile_settings(Query *query)
{
	DtInspection inspection = {0};

	dt_inspect(&inspection, (Node *) rewrite(query));
	for (int i = 0; i < list_length(inspection.relations); i++)
	{
		query = dt_sources_whole(list_nth_oid(inspection.relations, i));
		if (query != NULL)
			dt_inspect(&inspection, (Node *) rewrite(query));
	}
	return dt_isolate_settings(&inspection);
}

DtAdvice
dt_compile_advice(const DtPlan *plan)
{
	DtPlan other = {plan->query,
					.reads_clock = plan->reads_clock,
					.mapping_tables = plan->mapping_tables,
					.copies = plan->copies,
					.has_unstable_mask = plan->has_unstable_mask};
	const char *once =
		"With REFRESH_MODE = INCREMENTAL, an output column that is not immutable is "
		"computed when its row is written, and kept while the row's inputs stay the same";

	if (plan->obstacle == NULL || plan_incremental(&other, DT_MODE_INCREMENTAL) != NULL ||
		find_forbidden_source(&other, false) != NULL)
		return (DtAdvice){plan->remedy};
	once = psprintf(plan->reads_clock ? "%s, however much time passes." : "%s.", once);
	return (DtAdvice){plan->remedy != NULL ? psprintf("%s %s", plan->remedy, once) : once, true};
}

bool
dt_compile_key(const DtPlan *plan, DtScanKeyFunction of_scan, Bitmapset **key)
{
	DtTree *tree = plan->tree != NULL ? plan->tree : build_tree(plan, DT_MODE_ADAPTIVE);

	return tree->refusal == NULL && dt_op_derive_key(tree->root, of_scan, key);
}
