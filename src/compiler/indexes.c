/*
 * indexes.c
 *		Examine the indexes of a source, and spell those that it lacks.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/relation.h"
#include "catalog/settings.h"
#include "compat.h"
#include "compiler/indexes.h"
#include "compiler/tree/expr.h"

static Node *
first_key(Relation index)
{
	AttrNumber attnum = index->rd_index->indkey.values[0];

	if (attnum == 0)
		return dt_expr_bare(linitial(RelationGetIndexExpressions(index)));
	return (Node *) makeVar(1, attnum, InvalidOid, -1, InvalidOid, 0);
}

bool
dt_index_starts_with(Relation rel, Node *value)
{
	List *indexes = RelationGetIndexList(rel);
	bool found = false;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Node *key = first_key(index);

		if (index->rd_index->indisvalid && RelationGetIndexPredicate(index) == NIL)
			found |= IsA(key, Var) && IsA(value, Var) ?
						 ((Var *) key)->varattno == ((Var *) value)->varattno :
						 equal(key, value);
		index_close(index, AccessShareLock);
	}
	return found;
}

bool
dt_index_has_range(Oid relid, Node *range)
{
	Relation rel = table_open(relid, NoLock);
	List *indexes = RelationGetIndexList(rel);
	bool found = false;

	foreach_oid(id, indexes)
	{
		Relation index = index_open(id, AccessShareLock);
		bool has_column = list_member(RelationGetIndexExpressions(index), range);

		for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index) && IsA(range, Var); i++)
			has_column |= index->rd_index->indkey.values[i] == ((Var *) range)->varattno;
		found |= has_column && index->rd_index->indisvalid &&
				 RelationGetIndexPredicate(index) == NIL &&
				 (index->rd_rel->relam == GIST_AM_OID || index->rd_rel->relam == SPGIST_AM_OID);
		index_close(index, AccessShareLock);
	}
	table_close(rel, NoLock);
	return found;
}

bool
dt_index_gist_can_hold(List *values)
{
	foreach_ptr(Node, value, values)
		if (!OidIsValid(GetDefaultOpClass(exprType(value), GIST_AM_OID)))
			return false;
	return true;
}

/* How an index must sort a column, as CREATE INDEX puts it. */
static const char *
direction_of(SortGroupClause *clause, Node *value)
{
	bool descending;

	(void) dt_expr_is_default_order(clause, exprType(value), &descending);
	if (descending)
		return clause->nulls_first ? " DESC" : " DESC NULLS LAST";
	return clause->nulls_first ? " NULLS FIRST" : "";
}

/* Nothing around it would bring such a cast back if it were not printed. */
static bool
is_implicit_cast(Node *value)
{
	return IsA(value, FuncExpr) && ((FuncExpr *) value)->funcformat == COERCE_IMPLICIT_CAST;
}

String *
dt_index_statement(Oid relid, const char *method, List *values, List *order, List *predicate)
{
	List *context = deparse_context_for(get_rel_name(relid), relid);
	int first_sorted = list_length(values) - list_length(order);
	StringInfo statement = makeStringInfo();
	DtSavedUser saved;

	/* It may be run in another session. */
	dt_settings_enter_canonical(&saved);
	appendStringInfo(statement,
					 "CREATE INDEX ON %s %s(",
					 dt_relation_qualified_name(relid),
					 method != NULL ? psprintf("USING %s ", method) : "");
	foreach_ptr(Node, value, values)
	{
		int i = foreach_current_index(value);

		if (i == INDEX_MAX_KEYS)
			break;
		appendStringInfo(statement,
						 IsA(value, Var) ? "%s%s%s" : "%s(%s)%s",
						 i > 0 ? ", " : "",
						 deparse_expression(value, context, false, is_implicit_cast(value)),
						 i >= first_sorted ?
							 direction_of(list_nth(order, i - first_sorted), value) :
							 "");
	}
	appendStringInfoChar(statement, ')');
	if (predicate != NIL)
		appendStringInfo(statement,
						 " WHERE %s",
						 deparse_expression((Node *) make_ands_explicit(predicate),
											context,
											false,
											false));
	appendStringInfoChar(statement, ';');
	dt_settings_leave(&saved);
	return makeString(statement->data);
}
