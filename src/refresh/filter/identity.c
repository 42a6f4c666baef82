/*
 * identity.c
 *		The key by which a row of a table with a frozen region stays the same row.
 *
 * A frozen row hides any other with its key.  So unlike those of compiler/tree/keys.c,
 * this key must not be a guess: it rests on unique indexes, GROUP BY and DISTINCT.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/attempt.h"
#include "binding/binding.h"
#include "catalog/settings.h"
#include "compat.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"
#include "refresh/filter/identity.h"

typedef struct Upstream
{
	DtDefinition *definition;
	Bitmapset *key; /* output columns, from 1 */
} Upstream;

static bool source_key(DtOp *scan, Bitmapset **key);

/* The attnums of the primary key, or else of another unique index, if they are all "usable". */
static Bitmapset *
unique_columns(DtTarget *target, Bitmapset *usable, bool only_primary)
{
	List *indexes = RelationGetIndexList(target->rel);
	Bitmapset *key = NULL;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Form_pg_index form = index->rd_index;
		Bitmapset *columns = dt_target_index_columns(target, index);
		Bitmapset *attnums = NULL;

		for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
			attnums = bms_add_member(attnums, target->attnums[i]);
		if (form->indisunique && form->indisvalid && !form->indisexclusion &&
			RelationGetIndexPredicate(index) == NIL && bms_is_subset(attnums, usable) &&
			(form->indisprimary || (key == NULL && !only_primary)))
			key = attnums;
		index_close(index, AccessShareLock);
	}
	return key;
}

static void
find_upstream_key(void *arg)
{
	Upstream *upstream = arg;
	DtSavedUser user;
	Bitmapset *key;

	dt_settings_enter(upstream->definition, &user);
	if (dt_compile_key(dt_compile(dt_binding_peek(upstream->definition), DT_MODE_FULL),
					   source_key,
					   &key))
		upstream->key = key;
	dt_settings_leave(&user);
}

/* Attnums.  A dynamic table can be read even if its query no longer works. */
static Bitmapset *
upstream_key(DtTarget *source)
{
	Upstream upstream = {dt_definition_load(RelationGetRelid(source->rel))};
	Bitmapset *attnums = NULL;

	if (IsInParallelMode())
		find_upstream_key(&upstream);
	else
		(void) dt_attempt_unless_transient(find_upstream_key, &upstream);
	for (int column = -1; (column = bms_next_member(upstream.key, column)) >= 0;)
		attnums = bms_add_member(attnums, source->attnums[column - 1]);
	return attnums;
}

static bool
source_key(DtOp *scan, Bitmapset **key)
{
	RangeTblEntry *rte = scan->rte;
	DtTarget *source;

	/* A parent's index does not cover its inheritance children. */
	*key = NULL;
	if (rte->inh && rte->relkind != RELKIND_PARTITIONED_TABLE &&
		find_inheritance_children(rte->relid, NoLock) != NIL)
		return false;

	source = dt_target_open(rte->relid);
	*key = unique_columns(source, scan->used, false);
	if (*key == NULL && dt_definition_exists(source->rel))
		*key = upstream_key(source);
	dt_target_close(source);
	return *key != NULL;
}

/* Output columns, from 1. */
static Bitmapset *
primary_key(DtTarget *target)
{
	Bitmapset *all = bms_add_range(NULL, 1, RelationGetNumberOfAttributes(target->rel));
	Bitmapset *attnums = unique_columns(target, all, true);
	Bitmapset *key = NULL;

	for (int i = 0; i < target->ncolumns; i++)
		if (bms_is_member(target->attnums[i], attnums))
			key = bms_add_member(key, i + 1);
	return key;
}

DtIdentity
dt_identity_find(DtTarget *target, const DtPlan *plan, Expr *predicate)
{
	Bitmapset *key = primary_key(target);
	DtIdentity identity = {0};
	bool has_one_spelling = true;
	bool has_long_column = false;

	if (key == NULL && !dt_compile_key(plan, source_key, &key))
		return identity;
	for (int column = -1; (column = bms_next_member(key, column)) >= 0;)
	{
		Var *var = dt_builder_var(1, target->changes_desc, column);
		TypeCacheEntry *type = lookup_type_cache(var->vartype, TYPECACHE_EQ_OPR);

		if (!OidIsValid(type->eq_opr))
			return (DtIdentity){0};
		identity.key = lappend(identity.key, var);
		has_one_spelling &= dt_type_has_one_spelling(var->vartype, var->vartypmod, var->varcollid);
		has_long_column |= type->typlen < 0;
	}
	identity.can_cross = identity.key != NIL &&
						 !bms_is_subset(dt_expr_columns((Node *) predicate), key);
	identity.hashed = has_one_spelling && has_long_column && primary_key(target) == NULL &&
					  list_length(identity.key) <= DT_MAX_HASHED_COLUMNS;
	return identity;
}

char *
dt_identity_describe(Oid relid, const DtPlan *plan, Expr *predicate)
{
	DtTarget *target = dt_target_open(relid);
	List *key = dt_identity_find(target, plan, predicate).key;
	StringInfo names = makeStringInfo();

	foreach_node(Var, var, key)
	{
		AttrNumber attnum = target->attnums[var->varattno - 1];

		appendStringInfo(names,
						 "%s%s",
						 names->len > 0 ? ", " : "",
						 quote_identifier(get_attname(relid, attnum, false)));
	}
	dt_target_close(target);
	return key != NIL ? names->data : NULL;
}

void
dt_identity_exclude_frozen(const DtIdentity *identity, DtTarget *target, Expr *predicate,
						   DtBuilder *builder)
{
	DtBuilder *frozen = dt_builder_create(NULL);
	List *stored = (List *) dt_expr_substitute((Node *) identity->key, target->columns);
	List *outer = copyObject(identity->key);
	ListCell *stored_cell;
	ListCell *outer_cell;

	dt_builder_add_table(frozen, RelationGetRelid(target->rel), AccessShareLock, NULL);
	dt_builder_where(frozen, (Expr *) dt_expr_substitute((Node *) predicate, target->columns));
	forboth(stored_cell, stored, outer_cell, outer)
	{
		lfirst_node(Var, outer_cell)->varlevelsup = 1;
		dt_builder_where(frozen, dt_expr_equal(lfirst(stored_cell), lfirst(outer_cell)));
	}
	if (identity->hashed)
		dt_builder_where(frozen,
						 dt_expr_equal(dt_expr_row_hash(copyObject(stored)),
									   dt_expr_row_hash(copyObject(outer))));
	dt_builder_where(builder, make_notclause(dt_builder_exists(builder, frozen->query)));
}
