/*
 * layout.c
 *		Where the rows of a sharded relation are.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/split/layout.h"
#include "compiler/tree/expr.h"

static const DtShardLayoutKind *const kinds[] = {&dt_shard_layout_foreign, &dt_shard_layout_citus};

DtShardLayout *
dt_shard_layout_find(Query *query, RangeTblEntry *rte)
{
	DtShardLayout *layout = NULL;
	Oid user;

	if (rte->rtekind != RTE_RELATION || rte->relkind == RELKIND_VIEW || rte->tablesample != NULL)
		return NULL;
	user = dt_permission_of(query, rte)->checkAsUser;
	for (int i = 0; layout == NULL && i < lengthof(kinds); i++)
		layout = kinds[i]->find(rte, OidIsValid(user) ? user : GetUserId());
	return layout;
}

static bool
is_same_place(const DtShard *a, const DtShard *b)
{
	return a->engine == NULL ? b->engine == NULL : dt_shard_equal(a, b);
}

bool
dt_shard_layout_is_colocated(const DtShardLayout *a, const DtShardLayout *b)
{
	ListCell *ours;
	ListCell *theirs;

	if (a->kind != b->kind || a->keys == NIL || list_length(a->keys) != list_length(b->keys) ||
		list_length(a->placements) != list_length(b->placements) || !a->kind->divides_alike(a, b))
		return false;
	forboth(ours, a->placements, theirs, b->placements)
		if (!is_same_place(&((DtPlacement *) lfirst(ours))->shard,
						   &((DtPlacement *) lfirst(theirs))->shard))
			return false;
	return true;
}

DtPlacement *
dt_shard_layout_on_shard(const DtShardLayout *layout, const DtShard *shard)
{
	foreach_ptr(DtPlacement, placement, layout->placements)
		if (is_same_place(&placement->shard, shard))
			return placement;
	return NULL;
}

/* The constraint of a partition, over the columns of the layout's relation. */
static List *
partition_constraint(const DtShardLayout *layout, Oid member, int varno)
{
	Relation parent = table_open(layout->relid, NoLock);
	Relation partition = table_open(member, NoLock);
	List *constraint =
		map_partition_varattnos(RelationGetPartitionQual(partition), 1, parent, partition);

	table_close(partition, NoLock);
	table_close(parent, NoLock);
	ChangeVarNodes((Node *) constraint, 1, varno, 0);
	return (List *) eval_const_expressions(NULL, (Node *) constraint);
}

/* The constant that one of the conditions equates the column to; or else the column. */
static Node *
required_value(Var *column, void *conditions)
{
	Oid equality = lookup_type_cache(column->vartype, TYPECACHE_EQ_OPR)->eq_opr;

	foreach_ptr(OpExpr, test, (List *) conditions)
	{
		if (!IsA(test, OpExpr) || test->opno != equality || test->inputcollid != column->varcollid)
			continue;
		for (int side = 0; side < 2; side++)
		{
			Node *value = list_nth(test->args, 1 - side);

			if (equal(list_nth(test->args, side), column) && IsA(value, Const) &&
				exprType(value) == column->vartype)
				return value;
		}
	}
	return (Node *) column;
}

/* No comparison refutes the constraint of a hash partition, but it can be computed for a key. */
static bool
hashes_elsewhere(List *constraint, List *conditions)
{
	foreach_ptr(FuncExpr, test, constraint)
	{
		Const *result;

		if (!IsA(test, FuncExpr) || test->funcid != F_SATISFIES_HASH_PARTITION)
			continue;
		foreach_ptr(Node, arg, test->args)
			if (!IsA(arg, Var) && !IsA(arg, Const))
				return false;
		result = (Const *)
			eval_const_expressions(NULL,
								   dt_expr_replace((Node *) test, required_value, conditions));
		if (IsA(result, Const) && !result->constisnull && !DatumGetBool(result->constvalue))
			return true;
	}
	return false;
}

bool
dt_shard_layout_excludes(const DtShardLayout *layout, const DtPlacement *placement, int varno,
						 List *conditions)
{
	List *constraint;

	if (conditions == NIL || placement->member == layout->relid ||
		!get_rel_relispartition(placement->member))
		return false;
	constraint = partition_constraint(layout, placement->member, varno);
	conditions = (List *) eval_const_expressions(NULL, (Node *) conditions);
	return predicate_refuted_by(constraint, conditions, false) ||
		   hashes_elsewhere(constraint, conditions);
}
