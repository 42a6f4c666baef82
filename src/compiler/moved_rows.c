/*
 * moved_rows.c
 *		Tell what a plan can do without, when the rows of a partition or child come or go.
 *
 * Rows that each reader's conditions reject need not be read.  Nor need the rows of a partition
 * whose bound can be said of a stage's keys: a key's rows then all came from that partition, or
 * none did.  So the stage deletes those keys, and goes on as if the partition had been empty.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/errors/dropped.h"
#include "compiler/moved_rows.h"
#include "compiler/queries/buckets.h"
#include "compiler/tree/expr.h"

/* A zone's offset changes by a multiple of the first, and by less than the second. */
#define ZONE_STEP (15 * USECS_PER_MINUTE)
#define MAX_ZONE_JUMP (26 * USECS_PER_HOUR)

/* Where a tree reads a source. */
typedef struct Uses
{
	const DtSource *source;
	List *selects;
	List *scans;  /* one for each of those */
	List *inputs; /* the operators that some other reads */
	bool has_other;
} Uses;

static void
note_uses(DtOp *op, void *arg)
{
	Uses *uses = arg;

	uses->has_other |= list_member_ptr(op->sources, uses->source);
	foreach_ptr(DtOp, input, op->inputs)
	{
		uses->inputs = lappend(uses->inputs, input);
		if (input->kind != DT_OP_SCAN || input->source != uses->source)
			continue;
		uses->has_other |= op->kind != DT_OP_SELECT;
		uses->selects = lappend(uses->selects, op);
		uses->scans = lappend(uses->scans, input);
	}
}

static Uses
find_uses(const DtPlan *plan, const DtSource *source)
{
	Uses uses = {source,
				 .has_other = plan->tree == NULL || list_member_ptr(plan->indirect, source)};

	if (plan->tree != NULL)
	{
		uses.inputs = list_make1(plan->tree->root);
		dt_tree_walk(plan->tree, note_uses, &uses);
	}
	return uses;
}

static List *
over_scan(List *conditions, const DtOp *scan)
{
	conditions = copyObject(conditions);
	ChangeVarNodes((Node *) conditions, 1, scan->id, 0);
	return conditions;
}

/* Exclusion */

/* What is only stable is folded too, since a refresh evaluates it under the same settings. */
static List *
simplified(List *conditions, bool are_checks)
{
	PlannerInfo root = {T_PlannerInfo, .glob = makeNode(PlannerGlobal)};
	Node *condition = estimate_expression_value(&root, (Node *) make_ands_explicit(conditions));

	return make_ands_implicit(canonicalize_qual((Expr *) condition, are_checks));
}

/* Changes meet a SELECT as it was, before the clock moves. */
static bool
rejects(DtOp *select, DtOp *scan, List *conditions, DtInstant before)
{
	List *quals = NIL;

	foreach_ptr(Node, qual, select->quals)
	{
		bool reads_clock = dt_clock_values(qual) != NIL;

		if (dt_reads_only(qual, scan) && !(reads_clock && before.now == 0))
			quals = lappend(quals, reads_clock ? dt_clock_bind(qual, before) : qual);
	}
	return predicate_refuted_by(simplified(over_scan(conditions, scan), true),
								simplified(quals, false),
								false);
}

static bool
tree_rejects(const DtPlan *plan, const DtMovedRows *moved, DtInstant before)
{
	Uses uses = find_uses(plan, moved->source);
	ListCell *select;
	ListCell *scan;

	if (uses.has_other)
		return false;
	forboth(select, uses.selects, scan, uses.scans)
	{
		foreach_ptr(List, conditions, moved->conditions)
			if (!rejects(lfirst(select), lfirst(scan), conditions, before))
				return false;
	}
	return true;
}

bool
dt_moved_rows_are_excluded(const DtPlan *plan, const DtMovedRows *moved, DtInstant before)
{
	/* Any row that comes can move a watermark. */
	foreach_ptr(DtEventTimePlan, column, moved->came ? plan->event_times : NIL)
		if (list_member_ptr(column->sources, moved->source))
			return false;
	foreach_ptr(DtDroppedRows, rows, plan->dropped)
		if (!tree_rejects(rows->plan, moved, before))
			return false;
	return tree_rejects(plan, moved, before);
}

/* Keys */

/* A SELECT that gives a stage rows: its input, or one branch of a union that this only passes on.
 */
typedef struct Branch
{
	const DtStage *stage;
	DtOp *select;
} Branch;

static List *
selects_below(const DtStage *stage)
{
	DtOp *only = list_length(stage->input->inputs) == 1 ? linitial(stage->input->inputs) : NULL;

	return only != NULL && only->kind == DT_OP_UNION ? only->inputs : list_make1(stage->input);
}

/* How a stored key is computed from the inputs of the branch, or NULL. */
static Expr *
key_value(Branch branch, const DtStageColumn *key)
{
	Node *value;

	if (key->attnum == 0 || key->argument == 0 || !IsA(key->expr, Var))
		return NULL;
	value = list_nth(branch.stage->input->outputs, key->argument - 1);
	if (branch.select != branch.stage->input && !IsA(value, Var))
		return NULL;
	if (branch.select != branch.stage->input)
		value = list_nth(branch.select->outputs, ((Var *) value)->varattno - 1);

	/* Values that are spelled differently could lie in different partitions. */
	if (dt_clock_values(value) != NIL ||
		!dt_type_has_one_spelling(exprType(value), exprTypmod(value), exprCollation(value)))
		return NULL;
	return (Expr *) value;
}

typedef struct Rewriting
{
	Branch branch;
	bool has_failed;
} Rewriting;

static Node *
replace_keys(Node *node, Rewriting *rewriting)
{
	if (node == NULL)
		return NULL;
	foreach_ptr(DtStageColumn, key, rewriting->branch.stage->keys)
	{
		if (!IsA(node, Const) && equal(node, key_value(rewriting->branch, key)))
			return (Node *) dt_expr_var_like(1, key->attnum, (Expr *) node);
	}
	rewriting->has_failed |= IsA(node, Var);
	return expression_tree_mutator(node, replace_keys, rewriting);
}

static bool
is_bucket_of(Expr *value, Var *column)
{
	Expr *argument = value != NULL ? dt_bucket_argument(value) : NULL;

	return argument != NULL && equal(dt_expr_var((Node *) argument), column) &&
		   list_length(dt_expr_vars((Node *) value)) == 1;
}

static Node *
put_constant(Var *unused, void *constant)
{
	return copyObject((Node *) constant);
}

/* The bucket of the value that lies so many units from a bound; NULL if there is none. */
static Const *
bucket_near(Expr *bucket, const Const *bound, int64 distance)
{
	Const *moved = copyObject(unconstify(Const *, bound));
	int64 value = bound->constlen == 2 ? DatumGetInt16(bound->constvalue) :
				  bound->constlen == 4 ? DatumGetInt32(bound->constvalue) :
										 DatumGetInt64(bound->constvalue);
	Const *result;

	if (pg_add_s64_overflow(value, distance, &value) ||
		(bound->constlen == 2 && value != (int16) value) ||
		(bound->constlen == 4 && value != (int32) value))
		return NULL;
	moved->constvalue = bound->constlen == 8 ? Int64GetDatum(value) : Int32GetDatum((int32) value);
	result = (Const *) evaluate_expr((Expr *) dt_expr_replace((Node *) bucket, put_constant, moved),
									 exprType((Node *) bucket),
									 exprTypmod((Node *) bucket),
									 InvalidOid);
	return result->constisnull ? NULL : result;
}

/* Is the bucket at that distance on the same side of "first" as the value is of the bound? */
static bool
keeps_side(Expr *bucket, const Const *bound, int64 distance, const Const *first)
{
	Const *other = bucket_near(bucket, bound, distance);
	TypeCacheEntry *type = lookup_type_cache(first->consttype, TYPECACHE_CMP_PROC_FINFO);

	return other != NULL && (DatumGetInt32(FunctionCall2(&type->cmp_proc_finfo,
														 other->constvalue,
														 first->constvalue)) < 0) == (distance < 0);
}

/*
 * The bucket that starts at the bound, or NULL if one lies across it.  Buckets rise with their
 * argument, except where a zone's clocks are put back.
 */
static Const *
bucket_starting_at(Expr *bucket, const Const *bound)
{
	Const *first = bucket_near(bucket, bound, 0);
	bool is_time = bound->consttype == TIMESTAMPOID || bound->consttype == TIMESTAMPTZOID;

	if (first == NULL || !keeps_side(bucket, bound, -1, first))
		return NULL;
	for (int64 jump = ZONE_STEP; is_time && jump <= MAX_ZONE_JUMP; jump += ZONE_STEP)
	{
		if (!keeps_side(bucket, bound, -jump, first) || !keeps_side(bucket, bound, jump - 1, first))
			return NULL;
	}
	return first;
}

static Oid
default_family(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* One side of a range partition's bound as a condition on a bucket, or NULL. */
static Expr *
bound_on_bucket(Node *condition, Expr *bucket, AttrNumber attnum)
{
	Expr *key = (Expr *) dt_expr_var_like(1, attnum, bucket);
	Oid type = exprType((Node *) bucket);
	NullTest *test = (NullTest *) condition;
	Const *bound = is_opclause(condition) ? (Const *) get_rightop(condition) : NULL;
	Var *column = bound != NULL ? dt_expr_var(get_leftop(condition)) : NULL;
	int strategy;

	if (IsA(condition, NullTest) && test->nulltesttype == IS_NOT_NULL &&
		is_bucket_of(bucket, dt_expr_var((Node *) test->arg)))
		return make_notclause(dt_expr_is_null(key));
	if (column == NULL || !IsA(bound, Const) || bound->constisnull ||
		getBaseType(bound->consttype) != getBaseType(column->vartype) ||
		!is_bucket_of(bucket, column))
		return NULL;
	strategy = get_op_opfamily_strategy(((OpExpr *) condition)->opno,
										default_family(bound->consttype));
	bound = copyObject(bound);
	bound->consttype = getBaseType(bound->consttype);
	if ((strategy != BTLessStrategyNumber && strategy != BTGreaterEqualStrategyNumber) ||
		(bound = bucket_starting_at(bucket, bound)) == NULL)
		return NULL;
	return dt_expr_compare(get_opfamily_member(default_family(type), type, type, (int16) strategy),
						   key,
						   (Expr *) bound);
}

/* A condition on the branch's inputs as one on the stage's table, or NULL. */
static Expr *
on_keys(Branch branch, Node *condition)
{
	Rewriting rewriting = {branch};
	Expr *result = (Expr *) replace_keys(condition, &rewriting);

	if (!rewriting.has_failed)
		return result;
	foreach_ptr(DtStageColumn, key, branch.stage->keys)
	{
		Expr *value = key_value(branch, key);

		if (value != NULL && (result = bound_on_bucket(condition, value, key->attnum)) != NULL)
			return result;
	}
	return NULL;
}

static Expr *
all_on_keys(Branch branch, List *conditions)
{
	List *result = NIL;

	foreach_ptr(Node, condition, conditions)
	{
		result = lappend(result, on_keys(branch, condition));
		if (llast(result) == NULL)
			return NULL;
	}
	return make_ands_explicit(result);
}

static List *
scans_in(const DtOp *select, const DtSource *source)
{
	List *scans = NIL;

	foreach_ptr(DtOp, input, select->inputs)
		if (input->kind == DT_OP_SCAN && input->source == source)
			scans = lappend(scans, input);
	return scans;
}

static Node *
as_readers_column(Var *stored, void *arg)
{
	DtOp *reader = arg;

	foreach_ptr(DtStageColumn, key, reader->stage->keys)
		if (key->attnum == stored->varattno)
			return (Node *) dt_op_column(reader, key->number);
	return (Node *) stored;
}

/*
 * The keys for which a branch has rows from the partition, and none from elsewhere; or NULL.  It
 * may have them through a stage that nothing else reads, as for count(DISTINCT).
 */
static Expr *
vacated_in_branch(Branch branch, const DtMovedRows *moved, List *vacated)
{
	List *scans = scans_in(branch.select, moved->source);
	DtOp *only = list_length(branch.select->inputs) == 1 ? linitial(branch.select->inputs) : NULL;

	if (list_length(scans) == 1)
		return all_on_keys(branch, over_scan(moved->bound, linitial(scans)));
	if (only == NULL || only->kind != DT_OP_STAGE || only->stage->nreaders != 1)
		return NULL;
	foreach_ptr(DtVacatedKeys, below, vacated)
	{
		if (below->stage != only->stage->number)
			continue;
		below->is_silent = true;
		return all_on_keys(branch,
						   make_ands_implicit((Expr *) dt_expr_replace((Node *) below->condition,
																	   as_readers_column,
																	   only)));
	}
	return NULL;
}

static DtVacatedKeys *
find_vacated(const DtStage *stage, const DtMovedRows *moved, List *vacated)
{
	DtVacatedKeys *keys = palloc0(sizeof(DtVacatedKeys));

	/* Without an index, the stage could take longer to read than the partition. */
	if (stage->recomputed != NULL ||
		(!stage->kind->aggregates && dt_moved_rows_stage_key(stage) == 0))
		return NULL;
	keys->stage = stage->number;
	foreach_ptr(DtOp, select, selects_below(stage))
	{
		Expr *condition = vacated_in_branch((Branch){stage, select}, moved, vacated);

		if (condition == NULL || (keys->condition != NULL && !equal(condition, keys->condition)))
			return NULL;
		keys->condition = condition;
	}
	return keys;
}

List *
dt_moved_rows_vacated_keys(const DtPlan *plan, const DtMovedRows *moved)
{
	Uses uses = find_uses(plan, moved->source);
	List *unaccounted = uses.selects;
	List *vacated = NIL;

	/* Rows that were dropped for an error are in no stage, and must be counted off. */
	if (uses.has_other || moved->bound == NIL || plan->dropped != NIL)
		return NIL;
	foreach_ptr(DtStage, stage, plan->tree->stages)
	{
		List *selects = selects_below(stage);
		DtVacatedKeys *keys;

		if (list_length(list_difference_ptr(selects, uses.selects)) == list_length(selects))
			continue;
		if (list_member_ptr(uses.inputs, stage->input) ||
			(keys = find_vacated(stage, moved, vacated)) == NULL)
			return NIL;
		vacated = lappend(vacated, keys);
		unaccounted = list_difference_ptr(unaccounted, selects);
	}
	return unaccounted == NIL ? vacated : NIL;
}

/* The column that a table is partitioned by first, in ranges or lists; or 0. */
static AttrNumber
partition_column(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(relid));
	Form_pg_partitioned_table form;
	AttrNumber attnum = 0;

	if (!HeapTupleIsValid(tuple))
		return 0;
	form = (Form_pg_partitioned_table) GETSTRUCT(tuple);
	if (form->partstrat != PARTITION_STRATEGY_HASH)
		attnum = form->partattrs.values[0];
	ReleaseSysCache(tuple);
	return attnum;
}

static AttrNumber
key_of_branch(Branch branch)
{
	foreach_ptr(DtOp, input, branch.select->inputs)
	{
		AttrNumber attnum = input->kind == DT_OP_SCAN ? partition_column(input->rte->relid) : 0;

		foreach_ptr(DtStageColumn, key, attnum != 0 ? branch.stage->keys : NIL)
		{
			Expr *value = key_value(branch, key);
			Var *column = dt_op_column(input, attnum);

			if (equal(value, column) || is_bucket_of(value, column))
				return key->attnum;
		}
	}
	return 0;
}

AttrNumber
dt_moved_rows_stage_key(const DtStage *stage)
{
	AttrNumber attnum = 0;

	foreach_ptr(DtOp, select, selects_below(stage))
		if (attnum == 0)
			attnum = key_of_branch((Branch){stage, select});
	return attnum;
}
