/*
 * access.c
 *		Follow a lookup in an operator's rows down to the tables that hold its values.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "catalog/copies.h"
#include "compat.h"
#include "compiler/access.h"
#include "compiler/indexes.h"
#include "compiler/queries/buckets.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/keys.h"
#include "compiler/tree/lateral.h"
#include "compiler/tree/stage.h"

bool
dt_access_reads_only(Node *value, DtOp *op)
{
	return dt_reads_only(value, op) && !expression_returns_set(value);
}

static void
advise(const DtWantedIndexes *advice, List **list, const DtOp *scan, String *statement)
{
	/* A user cannot index a copy of shards' rows, so a refresh asks for those and creates them. */
	if (OidIsValid(advice->source) ? advice->source == scan->rte->relid :
									 !dt_copies_is_copy(scan->rte->relid))
		*list = list_append_unique(*list, statement);
}

/* By equal values. */

static DtAccess
look_up_scan(DtOp *scan, List *values, DtWantedIndexes *advice)
{
	Relation rel = table_open(scan->rte->relid, NoLock);
	List *indexable = NIL;
	bool indexed = false;
	ListCell *cell;

	foreach(cell, values)
	{
		Node *value = copyObject(lfirst(cell));

		ChangeVarNodes(value, scan->id, 1, 0);
		if (!dt_ordered_can_index(value))
			continue;
		value = dt_expr_bare(eval_const_expressions(NULL, value));
		fix_opfuncids(value);
		indexable = list_append_unique(indexable, value);
		indexed |= dt_index_starts_with(rel, value);
	}
	if (advice != NULL && !indexed && indexable != NIL)
		advise(advice,
			   &advice->statements,
			   scan,
			   dt_index_statement(scan->rte->relid, NULL, indexable, NIL, NIL));
	table_close(rel, NoLock);
	return indexed			? DT_ACCESS_INDEXED :
		   indexable != NIL ? DT_ACCESS_NEEDS_INDEX :
							  DT_ACCESS_IMPOSSIBLE;
}

static bool
is_foreign_function(Oid function, void *unused)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE ||
		   (function >= FirstNormalObjectId &&
			get_func_namespace(function) != dt_catalog_namespace());
}

/* The extension's owner builds the index of a stage, so that may run no code of a user's. */
static bool
is_beyond_arithmetic(Node *node, void *unused)
{
	Oid type;

	if (node == NULL || IsA(node, List))
		return expression_tree_walker(node, is_beyond_arithmetic, NULL);
	if (!IsA(node, Var) && !IsA(node, Const) && !IsA(node, FuncExpr) && !IsA(node, OpExpr) &&
		!IsA(node, CoalesceExpr))
		return true;
	type = exprType(node);
	return type >= FirstNormalObjectId || OidIsValid(exprCollation(node)) ||
		   (type != BYTEAOID && type != FLOAT8ARRAYOID && type != BOOLOID &&
			TypeCategory(type) != TYPCATEGORY_NUMERIC) ||
		   check_functions_in_node(node, is_foreign_function, NULL) ||
		   expression_tree_walker(node, is_beyond_arithmetic, NULL);
}

/* Is it a numeric column, or computed from columns as a sum is from its state? */
static bool
is_number(Node *value)
{
	return (!IsA(value, Var) || exprType(value) == NUMERICOID) &&
		   !is_beyond_arithmetic(value, NULL);
}

static DtAccess
look_up_stage(DtOp *reader, List *values, DtWantedIndexes *advice)
{
	List *columns = NIL;
	List *numbers = NIL;
	bool can_combine = true;
	DtStageLookups *lookups;

	foreach_ptr(Node, value, values)
	{
		Var *column = dt_expr_var(value);
		TypeCacheEntry *type;

		if (is_number(value))
		{
			numbers = lappend(numbers, copyObject(value));
			ChangeVarNodes(llast(numbers), reader->id, 1, 0);
			continue;
		}
		if (column == NULL)
			continue;
		columns = list_append_unique_int(columns, column->varattno);

		/* A btree refuses long values. */
		type = lookup_type_cache(column->vartype, TYPECACHE_CMP_PROC);
		can_combine &= type->typlen > 0 && type->typlen <= NAMEDATALEN &&
					   OidIsValid(type->cmp_proc);
	}
	if (columns == NIL && numbers == NIL)
		return DT_ACCESS_IMPOSSIBLE;
	if (advice == NULL)
		return DT_ACCESS_INDEXED;

	lookups = &advice->stages[reader->stage->number - 1];
	lookups->numbers = list_concat_unique(lookups->numbers, numbers);
	if (advice->is_bounded && can_combine && list_length(columns) > 1)
		lookups->bounded = list_append_unique(lookups->bounded,
											  list_truncate(columns, INDEX_MAX_KEYS));
	else
		foreach_int(column, columns)
			lookups->columns = bms_add_member(lookups->columns, column);
	return DT_ACCESS_INDEXED;
}

/* It is enough to get into one input; the join's own lookups lead on from there. */
static DtAccess
look_up_join(DtOp *join, List *values, DtWantedIndexes *advice)
{
	DtAccess best = DT_ACCESS_IMPOSSIBLE;
	DtOp *best_input = NULL;
	List *best_values = NIL;
	ListCell *input;
	ListCell *cell;

	values = (List *) dt_expr_substitute((Node *) values, join->outputs);
	foreach(input, join->inputs)
	{
		List *own = NIL;
		DtAccess access;

		foreach(cell, values)
			if (dt_access_reads_only(lfirst(cell), lfirst(input)))
				own = lappend(own, lfirst(cell));
		access = dt_access_equal(lfirst(input), own, NULL);
		if (access >= best)
			continue;
		best = access;
		best_input = lfirst(input);
		best_values = own;
	}
	if (advice != NULL && best_input != NULL)
		dt_access_equal(best_input, best_values, advice);
	return best;
}

bool
dt_access_is_key(DtOp *op, List *values)
{
	Bitmapset *key;

	if (!dt_op_key(op, &key))
		return false;
	foreach_ptr(Node, value, values)
		if (dt_expr_var(value) != NULL)
			key = bms_del_member(key, dt_expr_var(value)->varattno);
	return bms_is_empty(key);
}

/* Only a stage can find rows by their matches, and the compiler then provides one. */
static DtAccess
look_up_lateral(DtOp *op, List *values, DtWantedIndexes *advice)
{
	List *own[2] = {NIL, NIL};

	values = (List *) dt_expr_substitute((Node *) values, op->outputs);
	foreach_ptr(Node, value, values)
		for (int side = 0; side < 2; side++)
			if (dt_access_reads_only(value, list_nth(op->inputs, side)))
				own[side] = lappend(own[side], value);
	if (own[1] == NIL || dt_access_is_key(dt_lateral_left(op), own[0]))
		return dt_access_equal(dt_lateral_left(op), own[0], advice);
	if (advice != NULL)
		advice->needs_answers = true;
	(void) dt_access_equal(dt_lateral_left(op), own[0], advice);
	return DT_ACCESS_INDEXED;
}

static DtAccess
look_up_union(DtOp *all, List *values, DtWantedIndexes *advice)
{
	DtAccess worst = DT_ACCESS_INDEXED;

	foreach_ptr(DtOp, branch, all->inputs)
	{
		List *own = copyObject(values);
		DtAccess access;

		ChangeVarNodes((Node *) own, all->id, branch->id, 0);
		access = dt_access_equal(branch, own, advice);

		/* A branch that gives a constant is ruled out at once. */
		if (access != DT_ACCESS_IMPOSSIBLE)
			worst = Max(worst, access);
	}
	return worst;
}

DtAccess
dt_access_equal(DtOp *op, List *values, DtWantedIndexes *advice)
{
	check_stack_depth();
	if (values == NIL)
		return DT_ACCESS_IMPOSSIBLE;
	switch (op->kind)
	{
		case DT_OP_SCAN:
			return look_up_scan(op, values, advice);
		case DT_OP_STAGE:
			return look_up_stage(op, values, advice);
		case DT_OP_SELECT:
		case DT_OP_OUTER:
			return look_up_join(op, values, advice);
		case DT_OP_LATERAL:
			return look_up_lateral(op, values, advice);
		case DT_OP_UNION:
			return look_up_union(op, values, advice);
		default:
			return DT_ACCESS_IMPOSSIBLE;
	}
}

/* In an order, or within bounds. */

/* Is it safe to test on any row that the application writes? */
static bool
can_be_predicate(Node *condition)
{
	if (contain_mutable_functions(condition))
		return false;
	if (!is_opclause(condition))
		return !contain_leaked_vars(condition);
	foreach_ptr(Node, operand, ((OpExpr *) condition)->args)
		if (dt_expr_var(operand) == NULL && !IsA(operand, Const))
			return !contain_leaked_vars(condition);
	return true;
}

/* An index on "value::int" would refuse the rows that the query's conditions keep from that. */
static DtOrderedLookup *
with_guards(const DtOrderedLookup *lookup)
{
	DtOrderedLookup *copy = memcpy(palloc(sizeof(*lookup)), lookup, sizeof(*lookup));

	if (!contain_leaked_vars((Node *) list_make2(lookup->equal, lookup->sorted)))
		return copy;
	copy->predicate = list_copy(lookup->predicate);
	foreach_ptr(Node, condition, lookup->conditions)
		if (can_be_predicate(condition))
			copy->predicate = list_append_unique(copy->predicate, condition);
	return copy;
}

void
dt_access_ordered(DtOrderedLookup *lookup, bool is_found, DtWantedIndexes *advice)
{
	DtOrderedLookup *best = dt_ordered_with_fixed(lookup);
	List **list = is_found || dt_ordered_match(lookup, NULL) > 0 ? &advice->ordered :
																   &advice->statements;

	if (dt_ordered_match(best, NULL) == list_length(best->sorted) || dt_ordered_is_unique(lookup))
		return;
	best = dt_ordered_with_fixed(with_guards(lookup));
	advise(advice,
		   list,
		   best->scan,
		   dt_index_statement(best->scan->rte->relid,
							  NULL,
							  list_concat_copy(best->equal, best->sorted),
							  best->order,
							  best->predicate));
}

/* The lookup for an index on the keys and then on these values, in either direction. */
static DtOrderedLookup *
lookup_of(DtOp *op, List *keys, List *values)
{
	List *order = NIL;

	foreach_ptr(Node, value, values)
	{
		if (!OidIsValid(lookup_type_cache(exprType(value), TYPECACHE_LT_OPR)->lt_opr))
			return NULL;
		order = lappend(order, dt_expr_default_clause(exprType(value)));
	}
	return dt_ordered_values_lookup(op, keys, values, order);
}

void
dt_access_bounded(DtOp *op, List *keys, List *values, DtWantedIndexes *advice)
{
	DtOrderedLookup *lookup = lookup_of(op, keys, values);

	if (lookup != NULL)
		dt_access_ordered(lookup, dt_access_equal(op, keys, NULL) == DT_ACCESS_INDEXED, advice);
	else
	{
		advice->is_bounded = true;
		dt_access_equal(op, list_concat_copy(keys, values), advice);
		advice->is_bounded = false;
	}
}

static bool
is_range_indexed(DtOp *op, Expr *range)
{
	DtOrderedLookup *lookup = range != NULL ? lookup_of(op, NIL, list_make1(range)) : NULL;

	return lookup != NULL && dt_index_has_range(lookup->scan->rte->relid, linitial(lookup->sorted));
}

void
dt_access_intervals(DtOp *op, List *keys, DtRangeLookup *range, DtWantedIndexes *advice)
{
	DtOrderedLookup *gist = range->range != NULL ? lookup_of(op, keys, list_make1(range->range)) :
												   NULL;
	bool holds_keys = gist != NULL && dt_index_gist_can_hold(gist->equal);
	List **list = dt_access_equal(op, keys, NULL) == DT_ACCESS_INDEXED ? &advice->ordered :
																		 &advice->statements;

	if (is_range_indexed(op, range->range) || is_range_indexed(op, range->written))
		return;

	/* A btree on both ends fetches no other rows either, though it passes over their entries. */
	if (!holds_keys && range->ends != NIL)
		dt_access_bounded(op, keys, range->ends, advice);
	else if (gist == NULL)
		dt_access_equal(op, keys, advice);
	else
		advise(advice,
			   list,
			   gist->scan,
			   dt_index_statement(gist->scan->rte->relid,
								  "gist",
								  list_concat(holds_keys ? gist->equal : NIL, gist->sorted),
								  NIL,
								  NIL));
}

/* By a bucket. */

/* The rows of a bucket are found by itself, or by a range of its argument after the other keys. */
static DtAccess
look_up_bucket_in_scan(DtOp *scan, Node *bucket, List *keys, DtWantedIndexes *advice)
{
	List *values = list_make2(bucket, dt_bucket_argument((Expr *) bucket));
	DtOrderedLookup *lookup = NULL;
	List *others = NIL;

	foreach_ptr(Node, key, keys)
		if (dt_ordered_can_index(key) && dt_bucket_argument((Expr *) key) == NULL)
			others = lappend(others, key);
	foreach_ptr(Node, value, values)
	{
		List *order = list_make1(dt_expr_default_clause(exprType(value)));

		lookup = dt_ordered_scan_lookup(scan, NIL, others, list_make1(value), order);
		if (look_up_scan(scan, list_make1(value), NULL) == DT_ACCESS_INDEXED ||
			(lookup != NULL && dt_ordered_match(lookup, NULL) > 0))
			return DT_ACCESS_INDEXED;
	}
	if (lookup == NULL)
		return DT_ACCESS_IMPOSSIBLE;
	if (advice != NULL)
		dt_access_ordered(lookup, look_up_scan(scan, others, NULL) == DT_ACCESS_INDEXED, advice);
	return DT_ACCESS_NEEDS_INDEX;
}

DtAccess
dt_access_bucket(DtOp *op, List *keys, DtWantedIndexes *advice)
{
	DtAccess best = DT_ACCESS_IMPOSSIBLE;

	check_stack_depth();
	foreach_ptr(Node, key, op->inputs == NIL ? keys : NIL)
	{
		Expr *argument = dt_bucket_argument((Expr *) key);

		if (argument != NULL)
			return op->kind == DT_OP_SCAN ? look_up_bucket_in_scan(op, key, keys, advice) :
											dt_access_equal(op, list_make1(argument), advice);
	}
	if (op->kind == DT_OP_SELECT || op->kind == DT_OP_OUTER)
		keys = (List *) dt_expr_substitute((Node *) keys, op->outputs);
	foreach_ptr(DtOp, input, op->fenced ? NIL : op->inputs)
	{
		List *own = op->kind == DT_OP_UNION ? copyObject(keys) : NIL;
		DtAccess access;

		ChangeVarNodes((Node *) own, op->id, input->id, 0);
		foreach_ptr(Node, key, keys)
			if (dt_access_reads_only(key, input))
				own = lappend(own, key);
		access = dt_access_bucket(input, own, advice);
		best = Min(best, access);
	}
	return best;
}
