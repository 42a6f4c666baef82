/*
 * ordered.c
 *		Find the index of a source that has rows in an order.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/ordered.h"

static bool
is_internal(Oid function, void *unused)
{
	return get_func_namespace(function) == dt_catalog_namespace();
}

static bool
calls_internal(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, is_internal, NULL) ||
							expression_tree_walker(node, calls_internal, NULL));
}

bool
dt_ordered_can_index(Node *value)
{
	return !contain_mutable_functions(value) && !calls_internal(value, NULL) &&
		   OidIsValid(lookup_type_cache(exprType(value), TYPECACHE_CMP_PROC)->cmp_proc);
}

/* As the definition of an index would have it, with its collation if that is not the usual. */
static Node *
as_index_column(DtOp *scan, Node *value)
{
	Oid collation = exprCollation(value);
	CollateExpr *collated;

	value = copyObject(value);
	ChangeVarNodes(value, scan->id, 1, 0);
	value = dt_expr_bare(dt_expr_fold(value));
	fix_opfuncids(value);
	if (exprCollation(value) == collation)
		return value;
	collated = makeNode(CollateExpr);
	collated->arg = (Expr *) value;
	collated->collOid = collation;
	collated->location = -1;
	return (Node *) collated;
}

/* The operator's values that the conditions equate to "other", or if that is NULL to constants. */
static List *
equated(List *conditions, DtOp *op, Node *other)
{
	List *values = NIL;
	Node *sides[2];

	foreach_ptr(Node, condition, conditions)
	{
		if (!dt_expr_is_equality(condition, &sides[0], &sides[1]))
			continue;
		for (int i = 0; i < 2; i++)
			if (dt_reads_only(sides[i], op) &&
				(other != NULL ? equal(sides[1 - i], other) : dt_expr_vars(sides[1 - i]) == NIL))
				values = lappend(values, sides[i]);
	}
	return values;
}

List *
dt_ordered_conditions(DtOp *scan, List *conditions)
{
	List *own = NIL;

	foreach_ptr(Node, condition, conditions)
		if (dt_reads_only(condition, scan))
			own = list_concat(own, make_ands_implicit((Expr *) as_index_column(scan, condition)));
	return own;
}

DtOrderedLookup *
dt_ordered_scan_lookup(DtOp *scan, List *conditions, List *equal, List *sorted, List *order)
{
	DtOrderedLookup *lookup = palloc0(sizeof(DtOrderedLookup));
	List *fixed = equated(conditions, scan, NULL);
	ListCell *value;
	ListCell *clause;

	lookup->scan = scan;
	lookup->conditions = dt_ordered_conditions(scan, conditions);
	foreach(value, fixed)
		lookup->fixed = lappend(lookup->fixed, as_index_column(scan, lfirst(value)));
	foreach(value, equal)
	{
		if (!dt_reads_only(lfirst(value), scan) || !dt_ordered_can_index(lfirst(value)))
			return NULL;
		lookup->equal = list_append_unique(lookup->equal, as_index_column(scan, lfirst(value)));
	}

	/* The rows that tie on the values that an index can have are sorted as they are read. */
	forboth(value, sorted, clause, order)
	{
		Node *column;
		bool descending;

		if (!dt_reads_only(lfirst(value), scan) || !dt_ordered_can_index(lfirst(value)) ||
			!dt_expr_is_default_order(lfirst(clause), exprType(lfirst(value)), &descending) ||
			list_length(lookup->equal) + list_length(lookup->sorted) >= INDEX_MAX_KEYS)
			break;
		column = as_index_column(scan, lfirst(value));
		if (list_member(lookup->equal, column) || list_member(lookup->fixed, column) ||
			list_member(lookup->sorted, column))
			continue;
		lookup->sorted = lappend(lookup->sorted, column);
		lookup->order = lappend(lookup->order, lfirst(clause));
	}
	return lookup->sorted != NIL ? lookup : NULL;
}

/* The input that the first sorted value comes from, leaving aside those that are keys. */
static DtOp *
leading_input(DtOp *join, List *keys, List *sorted)
{
	int id;

	foreach_ptr(Node, value, sorted)
		if (!list_member(keys, value))
			return bms_get_singleton_member(dt_expr_ops(value), &id) ?
					   dt_op_find(join->inputs, id) :
					   NULL;
	return NULL;
}

/* The planner takes no order through a fence, and none from the side that an outer join pads. */
static DtOrderedLookup *
look_within(DtOp *join, List *keys, List *sorted, List *order)
{
	List *own_keys = NIL;
	List *own_sorted = NIL;
	List *own_order = NIL;
	DtOp *input;
	ListCell *value;
	ListCell *clause;

	check_stack_depth();
	if (join->outputs == NIL || join->fenced || join->full ||
		expression_returns_set((Node *) join->outputs))
		return NULL;
	keys = (List *) dt_expr_substitute((Node *) keys, join->outputs);
	sorted = (List *) dt_expr_substitute((Node *) sorted, join->outputs);
	input = leading_input(join, keys, sorted);
	if (input == NULL || (join->kind != DT_OP_SELECT && input != linitial(join->inputs)))
		return NULL;

	foreach_ptr(Node, key, keys)
	{
		List *same = join->kind == DT_OP_SELECT ? equated(join->quals, input, key) : NIL;

		if (!dt_reads_only(key, input) && same == NIL)
			return NULL;
		own_keys = lappend(own_keys, dt_reads_only(key, input) ? key : linitial(same));
	}
	forboth(value, sorted, clause, order)
	{
		if (list_member(keys, lfirst(value)))
			continue;
		if (!dt_reads_only(lfirst(value), input))
			break;
		own_sorted = lappend(own_sorted, lfirst(value));
		own_order = lappend(own_order, lfirst(clause));
	}

	if (input->kind != DT_OP_SCAN)
		return look_within(input, own_keys, own_sorted, own_order);
	return dt_ordered_scan_lookup(input, join->quals, own_keys, own_sorted, own_order);
}

DtOrderedLookup *
dt_ordered_values_lookup(DtOp *op, List *keys, List *sorted, List *order)
{
	return op->kind == DT_OP_SCAN ? dt_ordered_scan_lookup(op, NIL, keys, sorted, order) :
									look_within(op, keys, sorted, order);
}

DtOrderedLookup *
dt_ordered_lookup(DtOp *select, List *keys, List *order)
{
	List *sorted = NIL;

	foreach_node(SortGroupClause, clause, order)
		sorted = lappend(sorted, dt_op_column(select, clause->tleSortGroupRef));
	return look_within(select, keys, sorted, order);
}

/* The columns of an index, as as_index_column() gives them. */
static List *
columns_of(DtOp *scan, Relation index)
{
	List *expressions = RelationGetIndexExpressions(index);
	List *columns = NIL;
	int nexpressions = 0;

	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		AttrNumber attnum = index->rd_index->indkey.values[i];
		Expr *column = attnum != 0 ? (Expr *) dt_op_column(scan, attnum) :
									 list_nth(expressions, nexpressions++);
		Oid type = exprType((Node *) column);

		if (index->rd_opfamily[i] != lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			break;
		column = (Expr *)
			makeRelabelType(column, type, -1, index->rd_indcollation[i], COERCE_IMPLICIT_CAST);
		columns = lappend(columns, as_index_column(scan, (Node *) column));
	}
	return columns;
}

static int
match_index(const DtOrderedLookup *lookup, Relation index, bool *backward)
{
	List *columns = columns_of(lookup->scan, index);
	List *missing = lookup->equal;
	int nsorted = 0;

	/* The conditions imply its predicate, which is taken to be about those. */
	if (RelationGetIndexPredicate(index) != NIL)
		missing = list_difference(missing, lookup->fixed);
	foreach_ptr(Node, column, columns)
	{
		int16 option = index->rd_indoption[foreach_current_index(column)];
		SortGroupClause *clause;
		bool descending;
		bool reversed;

		if (list_member(lookup->equal, column) || list_member(lookup->fixed, column))
		{
			missing = list_difference(missing, list_make1(column));
			continue;
		}
		if (missing != NIL || nsorted == list_length(lookup->sorted) ||
			!equal(column, list_nth(lookup->sorted, nsorted)))
			break;

		clause = list_nth(lookup->order, nsorted);
		(void) dt_expr_is_default_order(clause, exprType(column), &descending);
		reversed = descending != ((option & INDOPTION_DESC) != 0);
		if (reversed != (clause->nulls_first != ((option & INDOPTION_NULLS_FIRST) != 0)) ||
			(nsorted > 0 && reversed != *backward))
			break;
		*backward = reversed;
		nsorted++;
	}
	return nsorted;
}

static bool
is_usable(const DtOrderedLookup *lookup, Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
		   predicate_implied_by(RelationGetIndexPredicate(index), lookup->conditions, false);
}

int
dt_ordered_match(const DtOrderedLookup *lookup, bool *backward)
{
	Relation rel = table_open(lookup->scan->rte->relid, NoLock);
	List *indexes = RelationGetIndexList(rel);
	int best = 0;

	foreach_oid(id, indexes)
	{
		Relation index = index_open(id, AccessShareLock);
		bool is_backward = false;
		int nsorted = 0;

		if (is_usable(lookup, index) &&
			predicate_implied_by(lookup->predicate, RelationGetIndexPredicate(index), false))
			nsorted = match_index(lookup, index, &is_backward);
		if (nsorted > best && backward != NULL)
			*backward = is_backward;
		best = Max(best, nsorted);
		index_close(index, AccessShareLock);
	}
	table_close(rel, NoLock);
	return best;
}

bool
dt_ordered_is_unique(const DtOrderedLookup *lookup)
{
	Relation rel = table_open(lookup->scan->rte->relid, NoLock);
	List *indexes = RelationGetIndexList(rel);
	List *known = list_concat_copy(lookup->equal, lookup->fixed);
	bool found = false;

	foreach_oid(id, indexes)
	{
		Relation index = index_open(id, AccessShareLock);

		if (index->rd_index->indisunique && is_usable(lookup, index))
		{
			List *columns = columns_of(lookup->scan, index);

			found |= list_length(columns) == IndexRelationGetNumberOfKeyAttributes(index) &&
					 list_difference(columns, known) == NIL;
		}
		index_close(index, AccessShareLock);
	}
	table_close(rel, NoLock);
	return found;
}

DtOrderedLookup *
dt_ordered_with_fixed(const DtOrderedLookup *lookup)
{
	DtOrderedLookup *copy = memcpy(palloc(sizeof(*lookup)), lookup, sizeof(*lookup));

	/* A predicate leaves the other rows out already. */
	copy->equal = list_copy(lookup->equal);
	foreach_ptr(Node, value, lookup->predicate == NIL ? lookup->fixed : NIL)
		if (dt_ordered_can_index(value) &&
			list_length(copy->equal) + list_length(copy->sorted) < INDEX_MAX_KEYS)
			copy->equal = list_append_unique(copy->equal, value);
	return copy;
}
