/*
 * duplicates.c
 *		Find a unique key of a source that a run's snapshot sees twice.
 *
 * Under REPEATABLE READ, a transaction can insert a key that another has deleted since the
 * snapshot, and then sees both rows.  The planner stops at the first match of a unique key, and a
 * group takes the columns that one decides from any row.  A query's answer is then arbitrary, but
 * a refresh would store it, and later take out the deleted row's share as if it had been counted.
 *
 * One of the two rows is always this transaction's, so only their keys are looked up.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "compiler/tree/expr.h"
#include "refresh/duplicates.h"
#include "refresh/rows/execute.h"

/* The rows that this transaction has added to a source. */
typedef struct OwnRows
{
	DtRows *rows; /* NULL if the log cannot tell */
	bool in_own_batch;
} OwnRows;

/* A writer keeps its lock. */
static bool
may_have_written(const DtSource *source)
{
	List *members = source->inherit ? find_all_inheritors(source->relid, NoLock, NULL) :
									  list_make1_oid(source->relid);
	bool written = false;

	foreach_oid(member, members)
	{
		Relation rel;

		if (!CheckRelationOidLockedByMe(member, RowExclusiveLock, false))
			continue;
		rel = table_open(member, NoLock);

		/* Nobody else can have deleted from a new table, nor refreshed a dynamic one. */
		written |= rel->rd_createSubid == InvalidSubTransactionId && !dt_definition_exists(rel);
		table_close(rel, NoLock);
	}
	return written;
}

static bool
is_users_function(Oid function, void *unused)
{
	return function >= FirstNormalObjectId;
}

static bool
runs_users_code(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, CoerceToDomain) || check_functions_in_node(node, is_users_function, NULL) ||
			expression_tree_walker(node, runs_users_code, NULL));
}

/*
 * For an index that the query's plans could rely on: the equalities of two rows' keys, with the
 * second row's columns one query level up.  Otherwise NIL.
 */
static List *
same_key(Relation rel, Relation index, const DtSource *source)
{
	Form_pg_index form = index->rd_index;
	List *expressions = RelationGetIndexExpressions(index);
	List *equalities = NIL;

	/* The source's owner must not get to run code as the dynamic table's. */
	if (!form->indisunique || !form->indimmediate || index->rd_rel->relam != BTREE_AM_OID ||
		RelationGetIndexPredicate(index) != NIL || runs_users_code((Node *) expressions, NULL))
		return NIL;
	for (int i = 0, nexpressions = 0; i < form->indnkeyatts; i++)
	{
		Oid type = index->rd_opcintype[i];
		AttrNumber attnum = form->indkey.values[i];
		Expr *value = attnum != 0 ? (Expr *) dt_builder_var(1, RelationGetDescr(rel), attnum) :
									list_nth(expressions, nexpressions++);
		Expr *other = copyObject(value);

		if (!bms_is_subset(dt_expr_columns((Node *) value), source->columns))
			return NIL;
		IncrementVarSublevelsUp((Node *) other, 1, 0);
		value = dt_expr_compare(get_opfamily_member(index->rd_opfamily[i],
													type,
													type,
													BTEqualStrategyNumber),
								value,
								other);
		exprSetInputCollation((Node *) value, index->rd_indcollation[i]);
		equalities = lappend(equalities, value);
	}
	return equalities;
}

static List *
unique_keys(Relation rel, const DtSource *source)
{
	List *keys = NIL;

	foreach_oid(id, RelationGetIndexList(rel))
	{
		Relation index = index_open(id, AccessShareLock);
		List *key = same_key(rel, index, source);

		if (key != NIL)
			keys = lappend(keys, key);
		index_close(index, AccessShareLock);
	}
	return keys;
}

static void
begin_batch(int64 transaction, int64 sequence, void *own)
{
	((OwnRows *) own)->in_own_batch = transaction == PG_INT64_MAX ||
									  transaction == (int64) U64FromFullTransactionId(
														 GetTopFullTransactionIdIfAny());
}

static void
keep_own_row(Datum *values, bool *nulls, int weight, void *arg)
{
	OwnRows *own = arg;

	if (own->in_own_batch && weight > 0)
		dt_rows_add(own->rows, values, nulls);
}

static DtRows *
read_own_rows(DtFeed *feed, Relation rel, DtSource *source)
{
	TupleDesc desc = CreateTemplateTupleDesc(bms_num_members(source->columns));
	OwnRows own = {0};

	for (int attnum = -1, i = 1; (attnum = bms_next_member(source->columns, attnum)) >= 0; i++)
		TupleDescCopyEntry(desc, (AttrNumber) i, RelationGetDescr(rel), (AttrNumber) attnum);
	own.rows = dt_rows_create(desc);
	dt_capture_read_batches(feed, source, begin_batch, keep_own_row, &own);
	return own.rows;
}

static void
add_source(DtBuilder *builder, Relation rel)
{
	(void) dt_builder_add_table(builder, RelationGetRelid(rel), AccessShareLock, NULL);
}

static bool
renumber_outer_columns(Node *node, Bitmapset *columns)
{
	Var *var = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, renumber_outer_columns, columns);
	if (var->varlevelsup > 0)
		var->varattno = var->varattnosyn = (AttrNumber) (bms_member_index(columns, var->varattno) +
														 1);
	return false;
}

static void
note_found(Datum *values, bool *nulls, void *found)
{
	*(bool *) found = true;
}

/* Without "rows", goes through the table for those that are no older than this transaction. */
static bool
has_second_row(Relation rel, const DtSource *source, List *key, DtRows *rows)
{
	QueryEnvironment *env = create_queryEnv();
	DtBuilder *own = dt_builder_create(NULL);
	DtBuilder *second = dt_builder_create(NULL);
	bool found = false;

	if (rows != NULL)
	{
		(void) dt_builder_add_rows(own,
								   dt_rows_name(env, "own", rows)->name,
								   rows->desc,
								   (double) rows->count);
		(void) renumber_outer_columns((Node *) key, source->columns);
	}
	else
	{
		Var *xmin = makeVar(1, MinTransactionIdAttributeNumber, XIDOID, -1, InvalidOid, 0);

		add_source(own, rel);
		dt_builder_where(own,
						 dt_expr_builtin(F_INT4LE,
										 list_make2(dt_expr_builtin(F_AGE_XID, list_make1(xmin)),
													dt_expr_integer(0))));
	}
	add_source(second, rel);
	dt_builder_where(second, make_ands_explicit(key));
	second->query->limitOffset = (Node *) dt_expr_bigint(1);
	second->query->limitOption = LIMIT_OPTION_COUNT;
	dt_builder_where(own, dt_builder_exists(own, second->query));
	dt_execute_delta(own->query, env, (DtSink){note_found, &found});
	return found;
}

static bool
has_duplicate(const DtRun *run, DtSource *source)
{
	Relation rel = table_open(source->relid, NoLock);
	List *keys = unique_keys(rel, source);
	DtRows *rows = keys != NIL && run->feed != NULL ? read_own_rows(run->feed, rel, source) : NULL;
	bool found = false;

	foreach_ptr(List, key, rows == NULL || rows->count > 0 ? keys : NIL)
		found = found || has_second_row(rel, source, key, rows);
	dt_rows_end(rows);
	table_close(rel, NoLock);
	return found;
}

/* Without a tree nothing is carried over from one refresh to the next. */
Oid
dt_duplicates_find(const DtRun *run)
{
	if (!IsolationUsesXactSnapshot() || run->plan->tree == NULL ||
		!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return InvalidOid;
	foreach_ptr(DtSource, source, run->plan->sources)
		if (may_have_written(source) && has_duplicate(run, source))
			return source->relid;
	return InvalidOid;
}

void
dt_duplicates_refuse(const DtRun *run)
{
	Oid source = dt_duplicates_find(run);

	if (OidIsValid(source))
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent change to table \"%s\"",
					   get_rel_name(source)),
				errdetail("This transaction has written a unique key that another gave up after "
						  "the snapshot, and so sees it twice."),
				errhint("The transaction might succeed if retried."));
}
