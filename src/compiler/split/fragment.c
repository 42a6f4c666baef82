/*
 * fragment.c
 *		Make a fragment of a part, and the subquery that reads it.
 *
 * Partitions on the coordinator are no shard's.  The subquery computes the fragment over those
 * itself, and appends the shards' rows.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "pgtime.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/split/deparse.h"
#include "compiler/split/fragment.h"
#include "compiler/split/prepare.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

/* The fragment as a query over the part's leaves */

static Node *
spell_out_joins(Query *body, Node *from)
{
	JoinExpr *join = (JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, FromExpr))
		return dt_prepare_join(body,
							   spell_out_joins(body, linitial(((FromExpr *) from)->fromlist)),
							   spell_out_joins(body, lsecond(((FromExpr *) from)->fromlist)),
							   NULL);
	if (IsA(from, JoinExpr))
	{
		join->larg = spell_out_joins(body, join->larg);
		join->rarg = spell_out_joins(body, join->rarg);
	}
	return from;
}

static void
group_body(Query *body)
{
	foreach_node(TargetEntry, output, body->targetList)
	{
		SortGroupClause *key = makeNode(SortGroupClause);

		body->hasAggs |= IsA(output->expr, Aggref);
		if (IsA(output->expr, Aggref) || IsA(output->expr, Const))
			continue;
		get_sort_group_operators(exprType((Node *) output->expr),
								 false,
								 true,
								 false,
								 &key->sortop,
								 &key->eqop,
								 NULL,
								 &key->hashable);
		key->tleSortGroupRef = output->ressortgroupref = output->resno;
		body->groupClause = lappend(body->groupClause, key);
	}

	/* The row of an empty shard would join, and make a group on the coordinator. */
	if (body->groupClause == NIL)
	{
		body->havingQual =
			(Node *) dt_expr_compare(Int8LessOperator, dt_expr_bigint(0), dt_expr_count(NULL));
		body->hasAggs = true;
	}
}

static Bitmapset *
entries_of(const DtSubjoin *part)
{
	return bms_union(part->items, dt_subjoin_joins(part->from));
}

static Query *
make_body(Query *query, const DtSubjoin *part, List *columns, bool is_aggregated)
{
	Bitmapset *entries = entries_of(part);
	Query *body = dt_level_create();

	dt_copy_range_table(body, query, false);
	for (int rtindex = 1; rtindex <= list_length(body->rtable); rtindex++)
		if (!bms_is_member(rtindex, entries))
			dt_prepare_retire(body, rtindex);
	body->jointree->fromlist = list_make1(spell_out_joins(body, copyObject(part->from)));
	if (part->conditions != NIL)
		body->jointree->quals = (Node *) make_ands_explicit(copyObject(part->conditions));
	foreach_ptr(Expr, column, columns)
		dt_level_output(body, copyObject(column));
	if (is_aggregated)
		group_body(body);
	return body;
}

/* Queries on the coordinator */

/* They have the same columns, and read no outer query. */
static Query *
append_all(List *arms)
{
	return list_length(arms) == 1 ? linitial(arms) : dt_level_unite(dt_level_create(), arms);
}

static void
set_subquery(Query *query, int rtindex, Query *subquery)
{
	dt_prepare_retire(query, rtindex);
	*rt_fetch(rtindex, query->rtable) = *dt_level_subquery_entry(subquery);
}

/* The columns in use of a partition or child, at their places in the parent. */
static Query *
read_member(Oid member, Oid parent, Bitmapset *used)
{
	Query *query = dt_split_scan(member);

	for (int i = -1; (i = bms_next_member(used, i)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber);

		while (list_length(query->targetList) < attnum - 1)
			dt_level_output(query, dt_expr_integer(0));
		dt_level_output(query,
						dt_split_scan_column(query,
											 get_attnum(member,
														get_attname(parent, attnum, false))));
	}
	return query;
}

static Query *
compute_locally(Query *body, const DtSubjoin *part, List *places)
{
	foreach_ptr(DtLeaf, leaf, part->leaves)
	{
		Bitmapset *used = dt_prepare_used_columns(body, leaf->rtindex);
		int index = foreach_current_index(leaf);
		List *arms = NIL;

		foreach_ptr(List, placements, places)
			arms = lappend(arms,
						   read_member(((DtPlacement *) list_nth(placements, index))->member,
									   leaf->layout->relid,
									   used));
		set_subquery(body, leaf->rtindex, append_all(arms));
	}
	return body;
}

Query *
dt_split_scan(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	ParseState *pstate = make_parsestate(NULL);
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, true);
	RangeTblRef *from = makeNode(RangeTblRef);
	Query *query = dt_level_create();

	table_close(rel, NoLock);
	dt_permission_of_item(item)->requiredPerms = 0;
	dt_take_range_table(query, pstate);
	from->rtindex = item->p_rtindex;
	query->jointree->fromlist = list_make1(from);
	return query;
}

Expr *
dt_split_scan_column(Query *scan, AttrNumber attnum)
{
	RangeTblEntry *rte = linitial(scan->rtable);
	DtPermission *permission = dt_permission_of(scan, rte);
	Oid type;
	int32 typmod;
	Oid collation;

	permission->selectedCols = bms_add_member(permission->selectedCols,
											  attnum - FirstLowInvalidHeapAttributeNumber);
	get_atttypetypmodcoll(rte->relid, attnum, &type, &typmod, &collation);
	return (Expr *) makeVar(1, attnum, type, typmod, collation, 0);
}

/* The fragment itself */

/* A domain's constraints would reject the NULLs of an outer join. */
static TupleDesc
describe_columns(List *columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns));

	foreach_ptr(Node, column, columns)
	{
		AttrNumber attnum = (AttrNumber) (foreach_current_index(column) + 1);
		int32 typmod = exprTypmod(column);
		Oid type = getBaseTypeAndTypmod(exprType(column), &typmod);

		TupleDescInitEntry(desc, attnum, psprintf("c%d", attnum), type, typmod, 0);
		TupleDescInitEntryCollation(desc, attnum, exprCollation(column));
	}
	return desc;
}

/* Nothing has checked a shard's values against the coordinator's domains. */
static List *
domains_of(List *columns)
{
	List *domains = NIL;

	foreach_ptr(Node, column, columns)
		domains = lappend_oid(domains,
							  IsA(column, Var) && get_typtype(exprType(column)) == TYPTYPE_DOMAIN ?
								  exprType(column) :
								  InvalidOid);
	return domains;
}

static bool
is_same_fragment(const DtFragment *a, const DtFragment *b)
{
	ListCell *ours;
	ListCell *theirs;

	if (!equal(a->relids, b->relids) || !equal(a->domains, b->domains) ||
		!equalTupleDescs(a->columns, b->columns) ||
		list_length(a->shards) != list_length(b->shards))
		return false;
	forboth(ours, a->shards, theirs, b->shards)
	{
		DtShardQuery *first = lfirst(ours);
		DtShardQuery *second = lfirst(theirs);

		if (!dt_shard_equal(&first->shard, &second->shard) || strcmp(first->sql, second->sql) != 0)
			return false;
	}
	return true;
}

static DtFragment *
intern(DtSplit *split, DtFragment *fragment)
{
	foreach_ptr(DtFragment, other, split->fragments)
		if (is_same_fragment(fragment, other))
			return other;
	split->fragments = lappend(split->fragments, fragment);
	fragment->number = list_length(split->fragments);
	return fragment;
}

/* dt_split_bind() knows it by its entry, and puts the fragment's table there. */
static Query *
read_fragment(const DtFragment *fragment, List *columns)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Query *query = dt_level_create();

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = psprintf("%d", fragment->number);
	rte->eref = makeAlias("fragment", NIL);
	query->rtable = list_make1(rte);
	foreach_ptr(Expr, column, columns)
		dt_level_output(query, dt_expr_null_like(column));
	return query;
}

void
dt_split_add_fragment(DtSplit *split, Query *query, const DtSubjoin *part, List *columns,
					  bool is_aggregated)
{
	Query *body = make_body(query, part, columns, is_aggregated);
	DtFragment *fragment = palloc0(sizeof(DtFragment));
	Bitmapset *entries = entries_of(part);
	List *remote = NIL;
	List *local = NIL;
	List *arms;

	foreach_ptr(List, placements, dt_subjoin_placements(part))
	{
		if (((DtPlacement *) linitial(placements))->shard.engine != NULL)
			remote = lappend(remote, placements);
		else
			local = lappend(local, placements);
	}
	foreach_ptr(DtLeaf, leaf, part->leaves)
	{
		fragment->relids = list_append_unique_oid(fragment->relids, leaf->layout->relid);
		split->layouts = lappend(split->layouts, leaf->layout);
	}
	for (int rtindex = -1; (rtindex = bms_next_member(entries, rtindex)) >= 0;)
		dt_prepare_retire(query, rtindex);
	if (contain_mutable_functions((Node *) body))
		fragment->time_zone = pstrdup(pg_get_timezone_name(session_timezone));
	fragment->is_aggregated = is_aggregated;
	fragment->columns = describe_columns(columns);
	fragment->domains = domains_of(columns);
	fragment->is_joined = list_length(part->leaves) > 1;
	fragment->shards = dt_deparse_fragment(body, part, remote);

	arms = list_make1(read_fragment(intern(split, fragment), columns));
	if (local != NIL)
		arms = lappend(arms, compute_locally(body, part, local));
	set_subquery(query, part->rtindex, append_all(arms));
}
