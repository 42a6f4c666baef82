/*
 * keys.c
 *		Guess which columns tell an operator's rows apart.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "catalog/state.h"
#include "compat.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/keys.h"
#include "compiler/tree/lateral.h"
#include "compiler/tree/stage.h"

/* What some outputs of a SELECT tell about one of its inputs. */
typedef struct Knowledge
{
	DtOp *input;
	bool has_key;
	Bitmapset *key;
	Bitmapset *known; /* columns */
} Knowledge;

typedef struct StageKey
{
	DtStage *stage;
	bool exists;
	Bitmapset *key;
} StageKey;

typedef struct Search
{
	DtScanKeyFunction of_scan;
	List *stages; /* the StageKeys found so far, since very many paths can lead to one stage */
} Search;

static bool derive_key(DtOp *op, Search *search, Bitmapset **key);

static Bitmapset *
index_columns(Relation index)
{
	List *vars = pull_var_clause((Node *) RelationGetIndexExpressions(index), 0);
	Bitmapset *columns = NULL;

	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
		if (index->rd_index->indkey.values[i] > 0)
			columns = bms_add_member(columns, index->rd_index->indkey.values[i]);
	foreach_ptr(Var, var, vars)
		columns = bms_add_member(columns, var->varattno);
	return columns;
}

/* Over columns in use: the primary key, or else a dynamic table's own, or any unique index. */
static bool
scan_key(DtOp *scan, Bitmapset **key)
{
	Relation rel = table_open(scan->rte->relid, NoLock);
	DtState *state = dt_state_load(scan->rte->relid);
	List *indexes = RelationGetIndexList(rel);
	ListCell *cell;

	*key = NULL;
	if (state != NULL && state->key != NULL && bms_is_subset(state->key, scan->used))
		*key = bms_copy(state->key);
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Bitmapset *columns = index_columns(index);
		bool unique = index->rd_index->indisunique && RelationGetIndexPredicate(index) == NIL;

		if (unique && bms_is_subset(columns, scan->used) &&
			(*key == NULL || index->rd_index->indisprimary))
			*key = columns;
		index_close(index, AccessShareLock);
	}
	table_close(rel, NoLock);
	return *key != NULL;
}

static Knowledge *
knowledge_of(List *inputs, Var *var)
{
	foreach_ptr(Knowledge, input, inputs)
		if (input->input->id == var->varno)
			return input;
	return NULL;
}

static bool
row_is_known(Knowledge *knowledge)
{
	return knowledge->has_key && bms_is_subset(knowledge->key, knowledge->known);
}

static bool
is_known(List *inputs, Node *expr)
{
	List *vars = pull_var_clause(expr, 0);

	foreach_ptr(Var, var, vars)
	{
		Knowledge *knowledge = knowledge_of(inputs, var);

		/* A lateral side takes the other side's row as given. */
		if (knowledge != NULL && !row_is_known(knowledge) &&
			!bms_is_member(var->varattno, knowledge->known))
			return false;
	}
	return true;
}

/* Returns whether that is news. */
static bool
learn(List *inputs, Node *expr)
{
	Var *var = dt_expr_var(expr);
	Knowledge *knowledge;

	if (var == NULL || is_known(inputs, (Node *) var))
		return false;
	knowledge = knowledge_of(inputs, var);
	Assert(knowledge != NULL);
	knowledge->known = bms_add_member(knowledge->known, var->varattno);
	return true;
}

/* A padded row says nothing about the side that is preserved. */
static bool
infer(DtOp *join, List *inputs, Node *from, Node *to)
{
	if (join->kind != DT_OP_SELECT &&
		(join->full || bms_is_member(((DtOp *) linitial(join->inputs))->id, dt_expr_ops(to))))
		return false;
	return is_known(inputs, from) && learn(inputs, to);
}

/* Do these outputs pin down a row of each input, by keys and equalities? */
static bool
is_key(DtOp *select, List *inputs, Bitmapset *outputs)
{
	List *conditions = list_concat_copy(select->quals, select->hints);
	bool learned = true;
	ListCell *cell;

	foreach_ptr(Knowledge, input, inputs)
		input->known = NULL;
	for (int column = -1; (column = bms_next_member(outputs, column)) >= 0;)
		learn(inputs, list_nth(select->outputs, column - 1));

	while (learned)
	{
		CHECK_FOR_INTERRUPTS();
		learned = false;
		foreach(cell, conditions)
		{
			Node *left;
			Node *right;

			if (!dt_expr_is_equality(lfirst(cell), &left, &right))
				continue;
			learned |= infer(select, inputs, left, right);
			learned |= infer(select, inputs, right, left);
		}
	}

	foreach(cell, inputs)
		if (!row_is_known(lfirst(cell)))
			return false;
	return true;
}

static bool
select_key(DtOp *select, Search *search, Bitmapset **key)
{
	List *inputs = NIL;
	ListCell *cell;

	if (expression_returns_set((Node *) select->outputs))
		return false;
	foreach(cell, select->inputs)
	{
		Knowledge *knowledge = palloc0(sizeof(Knowledge));

		knowledge->input = lfirst(cell);
		knowledge->has_key = derive_key(knowledge->input, search, &knowledge->key);
		if (select->kind == DT_OP_LATERAL && select->lateral->count == 1 &&
			knowledge->input == dt_lateral_right(select))
			*knowledge = (Knowledge){knowledge->input, .has_key = true};
		inputs = lappend(inputs, knowledge);
	}

	*key = bms_copy(select->used);
	if (!is_key(select, inputs, *key))
		return false;

	/* People put keys first, so give up the last columns first. */
	for (int column = -1; (column = bms_prev_member(select->used, column)) >= 0;)
	{
		*key = bms_del_member(*key, column);
		if (!is_key(select, inputs, *key))
			*key = bms_add_member(*key, column);
	}
	return true;
}

/* The columns that pass on the key of the stage's input. */
static bool
passed_key(DtStage *stage, Search *search, Bitmapset **key)
{
	Bitmapset *missing;

	if (!derive_key(stage->input, search, &missing))
		return false;
	foreach_ptr(DtStageColumn, column, stage->stored)
	{
		if (!bms_is_member(column->argument, missing))
			continue;
		missing = bms_del_member(missing, column->argument);
		*key = bms_add_member(*key, column->number);
	}
	return bms_is_empty(missing);
}

static bool
find_stage_key(DtStage *stage, Search *search, Bitmapset **key)
{
	*key = NULL;
	if (!stage->kind->aggregates &&
		(stage->kind->is_unique == NULL || !stage->kind->is_unique(stage)))
		return passed_key(stage, search, key);
	foreach_ptr(DtStageColumn, column, stage->keys)
		*key = bms_add_member(*key, column->number);
	return true;
}

static bool
stage_key(DtStage *stage, Search *search, Bitmapset **key)
{
	StageKey *found = NULL;

	foreach_ptr(StageKey, known, search->stages)
		if (known->stage == stage)
			found = known;
	if (found == NULL)
	{
		found = palloc(sizeof(StageKey));
		found->stage = stage;
		found->exists = find_stage_key(stage, search, &found->key);
		search->stages = lappend(search->stages, found);
	}
	*key = bms_copy(found->key);
	return found->exists;
}

static bool
is_single_row(DtOp *function)
{
	Query *query = function->rte->subquery;

	return query != NULL && query->rtable == NIL && !query->hasTargetSRFs;
}

static bool
derive_key(DtOp *op, Search *search, Bitmapset **key)
{
	check_stack_depth();
	switch (op->kind)
	{
		case DT_OP_SCAN:
			return search->of_scan(op, key);
		case DT_OP_STAGE:
			return !op->stage->stands_in && stage_key(op->stage, search, key);
		case DT_OP_FUNCTION:
			*key = NULL;
			return is_single_row(op);
		case DT_OP_SELECT:
		case DT_OP_OUTER:
		case DT_OP_LATERAL:
			return select_key(op, search, key);
		default:
			return false;
	}
}

bool
dt_op_derive_key(DtOp *op, DtScanKeyFunction of_scan, Bitmapset **key)
{
	return derive_key(op, &(Search){of_scan}, key);
}

bool
dt_op_key(DtOp *op, Bitmapset **key)
{
	return dt_op_derive_key(op, scan_key, key);
}
