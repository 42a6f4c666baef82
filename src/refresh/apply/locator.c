/*
 * locator.c
 *		The index by which an incremental refresh finds the rows to delete.
 *
 * It is a btree on the result's key if that is short, and otherwise on a hash:
 * of the key, or of all columns if no key is known.  A short key may follow columns
 * that keep rows together.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/statement.h"
#include "catalog/own_index.h"
#include "compat.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/keys.h"
#include "compiler/tree/stage.h"
#include "refresh/apply/locator.h"
#include "refresh/apply/target.h"

/* Past this many bytes of key, a hash makes the smaller index. */
#define MAX_PLAIN_KEY_WIDTH 64

typedef struct Layout
{
	List *columns;	/* Vars of the table */
	FuncExpr *hash; /* of the columns */
} Layout;

static bool
can_locate(Relation index)
{
	return index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
		   RelationGetIndexPredicate(index) == NIL;
}

bool
dt_locator_is_valid(Oid relid, Oid index)
{
	return OidIsValid(index) && IndexGetRelation(index, true) == relid && get_index_isvalid(index);
}

static bool
fits_in_btree(List *columns)
{
	int width = 0;

	foreach_ptr(Var, column, columns)
	{
		TypeCacheEntry *type = lookup_type_cache(column->vartype, TYPECACHE_CMP_PROC);

		if (type->typlen < 0 || !OidIsValid(type->cmp_proc))
			return false;
		width += type->typlen;
	}
	return width <= MAX_PLAIN_KEY_WIDTH && list_length(columns) <= INDEX_MAX_KEYS;
}

/* The outputs that are the keys of a window stage, if the result is selected from one. */
static List *
partition_columns(DtTarget *target, DtOp *root)
{
	DtOp *reader = list_length(root->inputs) == 1 ? linitial(root->inputs) : NULL;
	List *columns = NIL;
	ListCell *cell;

	if (reader == NULL || reader->kind != DT_OP_STAGE || reader->stage->rescan != DT_RESCAN_STAGE)
		return NIL;
	foreach(cell, root->outputs)
	{
		Var *var = dt_expr_var(lfirst(cell));

		if (var != NULL && dt_stage_column(reader->stage, var->varattno)->rule == DT_RULE_KEY)
			columns = lappend(columns, list_nth(target->columns, foreach_current_index(cell)));
	}
	return columns;
}

/* Vars of the table. */
static List *
key_columns(DtTarget *target, DtTree *tree)
{
	List *columns = NIL;
	Bitmapset *key;

	if (!dt_op_key(tree->root, &key) || bms_is_empty(key))
		key = tree->root->used;
	for (int column = -1; (column = bms_next_member(key, column)) >= 0;)
		columns = lappend(columns, list_nth(target->columns, column - 1));
	return list_truncate(columns, DT_MAX_HASHED_COLUMNS);
}

/* The rows of a partition change together, so it pays to have them on one page of the index. */
static Layout
choose_layout(DtTarget *target, DtTree *tree, List *key)
{
	List *by_partition = list_concat_unique_ptr(partition_columns(target, tree->root), key);
	Layout layout = {fits_in_btree(by_partition) ? by_partition : key};

	layout.hash = (FuncExpr *) dt_expr_row_hash(layout.columns);
	return layout;
}

static bool
has_columns(Relation index, List *columns)
{
	if (index->rd_index->indnkeyatts != list_length(columns))
		return false;
	foreach_ptr(Var, column, columns)
		if (index->rd_index->indkey.values[foreach_current_index(column)] != column->varattno)
			return false;
	return true;
}

static bool
has_hash(Relation index, FuncExpr *hash)
{
	List *exprs = RelationGetIndexExpressions(index);
	FuncExpr *first = exprs != NIL ? linitial(exprs) : NULL;

	return index->rd_index->indnkeyatts == 1 && first != NULL && IsA(first, FuncExpr) &&
		   first->funcid == hash->funcid && equal(first->args, hash->args);
}

static bool
is_ours(Oid index)
{
	return dt_own_index_is(index, DT_LOCATOR_LABEL);
}

/* One of ours comes first, so that the choice does not depend on the order of a restore. */
static Oid
find_index(Relation rel, Layout layout)
{
	List *indexes = RelationGetIndexList(rel);
	Oid found = InvalidOid;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool suits = can_locate(index) &&
					 (has_columns(index, layout.columns) || has_hash(index, layout.hash));

		index_close(index, AccessShareLock);
		if (suits && (!OidIsValid(found) || is_ours(lfirst_oid(cell))))
			found = lfirst_oid(cell);
	}
	return found;
}

static IndexElem *
index_element(Oid relid, Node *expr)
{
	IndexElem *element = makeNode(IndexElem);

	if (IsA(expr, Var))
		element->name = get_attname(relid, ((Var *) expr)->varattno, false);
	else
		element->expr = expr;
	return element;
}

static Oid
create_index(Oid relid, Layout layout)
{
	List *elements = fits_in_btree(layout.columns) ? layout.columns : list_make1(layout.hash);
	IndexStmt *stmt = makeNode(IndexStmt);
	ObjectAddress index;
	ListCell *cell;

	stmt->idxname = dt_own_index_name(relid, DT_LOCATOR_LABEL);
	stmt->relation = dt_statement_name(relid);
	stmt->accessMethod = "btree";
	stmt->transformed = true;
	foreach(cell, elements)
		stmt->indexParams = lappend(stmt->indexParams, index_element(relid, lfirst(cell)));

	/* ShareLock, which readers do not wait for. */
	index = dt_define_index(relid, stmt);
	CommandCounterIncrement();
	return index.objectId;
}

/* Returns NIL for an index of another form than create_index() gives. */
static List *
indexed_columns(Relation index)
{
	List *exprs = RelationGetIndexExpressions(index);
	FuncExpr *hash = exprs != NIL ? linitial(exprs) : NULL;
	List *attnums = NIL;

	if (hash == NULL)
	{
		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
			attnums = lappend_int(attnums, index->rd_index->indkey.values[i]);
	}
	else if (IsA(hash, FuncExpr) && has_hash(index, (FuncExpr *) dt_expr_row_hash(hash->args)))
	{
		foreach_ptr(Var, arg, hash->args)
		{
			if (!IsA(arg, Var) || arg->varattno <= 0)
				return NIL;
			attnums = lappend_int(attnums, arg->varattno);
		}
	}
	return attnums;
}

List *
dt_locator_columns(Oid relid, Oid locator)
{
	Relation index;
	List *attnums;

	if (!dt_locator_is_valid(relid, locator) || !is_ours(locator))
		return NIL;
	index = index_open(locator, AccessShareLock);
	attnums = can_locate(index) ? indexed_columns(index) : NIL;
	index_close(index, AccessShareLock);
	return attnums;
}

Oid
dt_locator_create(Oid relid, List *attnums)
{
	Layout layout = {0};

	foreach_int(attnum, attnums)
	{
		Var *column = makeVar(1, (AttrNumber) attnum, InvalidOid, -1, InvalidOid, 0);

		get_atttypetypmodcoll(relid,
							  column->varattno,
							  &column->vartype,
							  &column->vartypmod,
							  &column->varcollid);
		layout.columns = lappend(layout.columns, column);
	}
	layout.hash = (FuncExpr *) dt_expr_row_hash(layout.columns);
	return create_index(relid, layout);
}

void
dt_locator_recall(DtState *state)
{
	Relation rel;
	List *indexes;

	if (dt_locator_is_valid(state->relid, state->locator))
		return;
	rel = table_open(state->relid, AccessShareLock);
	indexes = RelationGetIndexList(rel);
	table_close(rel, NoLock);

	state->locator = InvalidOid;
	state->key = NULL;
	foreach_oid(index, indexes)
	{
		if (!OidIsValid(state->locator) && dt_locator_columns(state->relid, index) != NIL)
			state->locator = index;
	}
}

/* Sets the key, and unless the state has a locator, one that suits the tree. */
static void
provide(DtState *state, DtTree *tree)
{
	DtTarget *target = dt_target_open(state->relid);
	List *key = key_columns(target, tree);
	Layout layout = choose_layout(target, tree, key);

	if (!OidIsValid(state->locator))
		state->locator = find_index(target->rel, layout);
	dt_target_close(target);

	state->key = NULL;
	foreach_node(Var, var, key)
		state->key = bms_add_member(state->key, var->varattno);
	if (!OidIsValid(state->locator))
		state->locator = create_index(state->relid, layout);
}

void
dt_locator_provide(DtState *state, DtTree *tree)
{
	dt_locator_recall(state);
	if (state->key == NULL)
		provide(state, tree);
}

void
dt_locator_replace(DtState *state, DtTree *tree)
{
	Oid former;
	char *name;

	dt_locator_recall(state);
	former = state->locator;
	state->locator = InvalidOid;
	state->key = NULL;
	if (tree != NULL)
		provide(state, tree);
	if (!OidIsValid(former) || former == state->locator || !is_ours(former))
		return;

	/* Dropping an index locks readers out, so the new one was built first, under another name. */
	name = get_rel_name(former);
	dt_own_index_drop(former);
	if (OidIsValid(state->locator) && is_ours(state->locator))
		RenameRelationInternal(state->locator, name, true, true);
	CommandCounterIncrement();
}

void
dt_locator_drop(DtState *state)
{
	dt_locator_replace(state, NULL);
}
