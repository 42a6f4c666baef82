/*
 * subjoin.c
 *		Find the parts of a join that shards can compute alone.
 *
 * With R the union of its placements R1, R2 and so on, R join S is the union of the Ri join Si if
 * the join equates their keys and they are co-located, and that of the Ri join S if each shard has
 * all of S.  The second does not hold where the join preserves S, which each shard would pad.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "compiler/split/prepare.h"
#include "compiler/split/shippable.h"
#include "compiler/split/subjoin.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"

typedef struct Level
{
	Query *query;
	List *shipped; /* the conditions that a part has taken */
	List *parts;   /* those that are final */
} Level;

/* Items that are joined by inner joins, and so in any order. */
typedef struct Region
{
	List *parts;
	List *conditions;
	List *inherited; /* conditions from further up, which may be tested here as well */
	bool is_nullable;
} Region;

static void gather(Level *level, Region *region, Node *from);

/* A system column is the foreign table's own, and a virtual one is in no shard's table. */
static bool
reads_only_stored_columns(Query *query, int rtindex)
{
	Bitmapset *used = dt_prepare_used_columns(query, rtindex);

	for (int i = -1; (i = bms_next_member(used, i)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber);

		if (attnum <= 0 ||
			dt_virtual_column_expression(rt_fetch(rtindex, query->rtable)->relid, attnum) != NULL)
			return false;
	}
	return true;
}

static DtSubjoin *
make_part(Level *level, Node *from)
{
	DtSubjoin *part = palloc0(sizeof(DtSubjoin));
	DtLeaf *leaf = palloc(sizeof(DtLeaf));

	part->from = from;
	if (!IsA(from, RangeTblRef))
		return part;
	leaf->rtindex = ((RangeTblRef *) from)->rtindex;
	leaf->layout = dt_shard_layout_find(level->query,
										rt_fetch(leaf->rtindex, level->query->rtable));
	if (leaf->layout != NULL && reads_only_stored_columns(level->query, leaf->rtindex))
	{
		part->leaves = list_make1(leaf);
		part->items = bms_make_singleton(leaf->rtindex);
		part->layout = leaf->layout;
	}
	return part;
}

/* Which parts can be joined on a shard */

static bool
is_column(Node *expr, const DtLeaf *leaf, const DtShardKey *key)
{
	Var *var = dt_expr_var(expr);

	return var != NULL && var->varno == leaf->rtindex && var->varattno == key->attnum;
}

static bool
equates_key(List *conditions, const DtLeaf *a, const DtLeaf *b, int column)
{
	DtShardKey *ours = list_nth(a->layout->keys, column);
	DtShardKey *theirs = list_nth(b->layout->keys, column);

	foreach_ptr(OpExpr, test, conditions)
	{
		if (!IsA(test, OpExpr) || !op_strict(test->opno) || test->inputcollid != ours->collation ||
			get_op_opfamily_strategy(test->opno, ours->opfamily) != ours->strategy)
			continue;
		for (int side = 0; side < 2; side++)
			if (is_column(list_nth(test->args, side), a, ours) &&
				is_column(list_nth(test->args, 1 - side), b, theirs))
				return true;
	}
	return false;
}

static bool
equates_keys(List *conditions, const DtLeaf *a, const DtLeaf *b)
{
	if (a->layout->is_whole || b->layout->is_whole ||
		!dt_shard_layout_is_colocated(a->layout, b->layout))
		return false;
	for (int column = 0; column < list_length(a->layout->keys); column++)
		if (!equates_key(conditions, a, b, column))
			return false;
	return true;
}

/* Does the shard have all the rows of each of the part's whole relations? */
static bool
has_whole_leaves(const DtSubjoin *part, const DtShard *shard)
{
	foreach_ptr(DtLeaf, leaf, part->leaves)
		if (leaf->layout->is_whole && dt_shard_layout_on_shard(leaf->layout, shard) == NULL)
			return false;
	return true;
}

static bool
matches_on_one_shard(const DtSubjoin *a, const DtSubjoin *b, List *conditions)
{
	const DtSubjoin *other = a->layout->is_whole ? b : a;
	int nsuitable = 0;

	if (!a->layout->is_whole && !b->layout->is_whole)
	{
		foreach_ptr(DtLeaf, ours, a->leaves)
			foreach_ptr(DtLeaf, theirs, b->leaves)
				if (equates_keys(conditions, ours, theirs))
					return true;
		return false;
	}
	foreach_ptr(DtPlacement, placement, other->layout->placements)
		nsuitable += has_whole_leaves(a, &placement->shard) &&
					 has_whole_leaves(b, &placement->shard);
	return other->layout->is_whole ? nsuitable > 0 :
									 nsuitable == list_length(other->layout->placements);
}

/* Without an equality, a join can have far more rows than its sides. */
static bool
has_equality(List *conditions, const DtSubjoin *a, const DtSubjoin *b)
{
	Node *left;
	Node *right;

	foreach_ptr(Node, condition, conditions)
		if (dt_expr_is_equality(condition, &left, &right) &&
			bms_overlap(dt_level_reads(condition), a->items) &&
			bms_overlap(dt_level_reads(condition), b->items))
			return true;
	return false;
}

/* Those that a shard can test on any row of the items. */
static List *
safe_conditions(List *conditions, const DtShardLayout *layout, Bitmapset *items)
{
	List *safe = NIL;

	foreach_ptr(Node, condition, conditions)
		if (dt_shippable(condition, layout, items) && !dt_shippable_can_fail(condition))
			safe = lappend(safe, condition);
	return safe;
}

static bool
can_join(const DtSubjoin *a, const DtSubjoin *b, List *conditions)
{
	CHECK_FOR_INTERRUPTS();
	if (a->leaves == NIL || b->leaves == NIL)
		return false;
	conditions = safe_conditions(conditions, a->layout, bms_union(a->items, b->items));
	return has_equality(conditions, a, b) && matches_on_one_shard(a, b, conditions);
}

/* Leaves "from" and the conditions to the caller. */
static void
absorb(DtSubjoin *part, const DtSubjoin *other)
{
	part->leaves = list_concat(part->leaves, other->leaves);
	part->items = bms_add_members(part->items, other->items);
	if (part->layout->is_whole)
		part->layout = other->layout;
}

/* Regions */

static List *
unshipped(Level *level, List *conditions)
{
	return list_difference_ptr(conditions, level->shipped);
}

static void
ship(Level *level, DtSubjoin *part, List *conditions)
{
	part->conditions = list_concat(part->conditions, conditions);
	level->shipped = list_concat(level->shipped, conditions);
}

/* The pair takes the earlier one's place, so lateral items still come after what they read. */
static bool
join_a_pair(Region *region, List *conditions)
{
	foreach_ptr(DtSubjoin, part, region->parts)
	{
		for (int i = foreach_current_index(part) + 1; i < list_length(region->parts); i++)
		{
			DtSubjoin *other = list_nth(region->parts, i);

			if (!can_join(part, other, conditions))
				continue;
			part->from = (Node *) makeFromExpr(list_make2(part->from, other->from), NULL);
			part->conditions = list_concat(part->conditions, other->conditions);
			absorb(part, other);
			region->parts = list_delete_nth_cell(region->parts, i);
			return true;
		}
	}
	return false;
}

static void
combine(Level *level, Region *region)
{
	List *conditions = unshipped(level, list_concat_copy(region->conditions, region->inherited));

	while (join_a_pair(region, conditions))
		continue;
	foreach_ptr(DtSubjoin, part, region->parts)
		if (part->leaves != NIL)
			ship(level,
				 part,
				 safe_conditions(unshipped(level, conditions), part->layout, part->items));
}

static Node *
all_of(List *conditions)
{
	return conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL;
}

/* A FROM item of one row and no columns. */
static RangeTblRef *
add_item(Query *query)
{
	return dt_level_add_entry(query, dt_level_subquery_entry(dt_level_create()));
}

/* The coordinator's FROM items for a region whose parts are final. */
static List *
finish(Level *level, Region *region)
{
	List *items = NIL;

	foreach_ptr(DtSubjoin, part, region->parts)
	{
		RangeTblRef *item = part->leaves != NIL ? add_item(level->query) : NULL;

		items = lappend(items, item != NULL ? (Node *) item : part->from);
		if (item == NULL)
			continue;
		part->rtindex = item->rtindex;
		part->is_nullable = region->is_nullable;
		level->parts = lappend(level->parts, part);
	}
	return items;
}

/* Likewise as one side of an outer join, where only a join can have conditions. */
static Node *
finish_side(Level *level, Region *region)
{
	List *items = finish(level, region);
	List *conditions = unshipped(level, region->conditions);
	Node *side = NULL;

	if (conditions != NIL && list_length(items) == 1)
		items = lappend(items, add_item(level->query));
	foreach_ptr(Node, item, items)
		side = side != NULL ? dt_prepare_join(level->query, side, item, NULL) : item;
	if (conditions != NIL)
		castNode(JoinExpr, side)->quals = all_of(conditions);
	return side;
}

/* Outer joins */

/* NULL unless shards compute all of the region, as one part. */
static DtSubjoin *
only_part(Level *level, Region *region)
{
	DtSubjoin *part = linitial(region->parts);

	return list_length(region->parts) == 1 && part->leaves != NIL &&
				   unshipped(level, region->conditions) == NIL ?
			   part :
			   NULL;
}

static bool
can_outer_join(const DtSubjoin *kept, const DtSubjoin *padded, List *conditions, bool is_full)
{
	if (!can_join(kept, padded, conditions) ||
		list_length(
			safe_conditions(conditions, kept->layout, bms_union(kept->items, padded->items))) <
			list_length(conditions))
		return false;
	if (is_full)
		return kept->layout->is_whole == padded->layout->is_whole && kept->conditions == NIL &&
			   padded->conditions == NIL;
	return !kept->layout->is_whole || padded->layout->is_whole;
}

/* (A join B) left join C is (A left join C) join B, if the outer join does not read B. */
static bool
ship_outer_join(Level *level, JoinExpr *join, Region *kept, Region *padded)
{
	bool is_full = join->jointype == JOIN_FULL;
	DtSubjoin *other = only_part(level, padded);
	List *conditions = unshipped(level, padded->inherited);

	if (is_full)
		conditions = dt_level_conjuncts(join->quals);
	if (other == NULL || (is_full && only_part(level, kept) == NULL))
		return false;
	foreach_ptr(DtSubjoin, part, kept->parts)
	{
		if (!can_outer_join(part, other, conditions, is_full))
			continue;
		join->larg = join->jointype == JOIN_RIGHT ? other->from : part->from;
		join->rarg = join->jointype == JOIN_RIGHT ? part->from : other->from;
		join->quals = all_of(list_concat(conditions, other->conditions));
		part->from = (Node *) join;
		absorb(part, other);
		return true;
	}
	return false;
}

static void
gather_outer_join(Level *level, Region *region, JoinExpr *join)
{
	bool is_full = join->jointype == JOIN_FULL;
	List *conditions = dt_level_conjuncts(join->quals);
	Region kept = {.is_nullable = region->is_nullable || is_full};
	Region padded = {.is_nullable = true};
	Region *left = join->jointype == JOIN_RIGHT ? &padded : &kept;
	Region *right = join->jointype == JOIN_RIGHT ? &kept : &padded;

	if (!is_full)
	{
		kept.inherited = list_concat_copy(region->conditions, region->inherited);
		padded.inherited = conditions;
	}
	gather(level, left, join->larg);
	gather(level, right, join->rarg);
	combine(level, left);
	combine(level, right);
	if (ship_outer_join(level, join, &kept, &padded))
	{
		region->parts = list_concat(region->parts, kept.parts);
		region->conditions = list_concat(region->conditions, kept.conditions);
		return;
	}
	join->larg = finish_side(level, left);
	join->rarg = finish_side(level, right);
	join->quals = (Node *) make_ands_explicit(unshipped(level, conditions));
	region->parts = lappend(region->parts, make_part(level, (Node *) join));
}

static void
gather(Level *level, Region *region, Node *from)
{
	JoinExpr *join = (JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		region->parts = lappend(region->parts, make_part(level, from));
	else if (join->jointype != JOIN_INNER)
		gather_outer_join(level, region, join);
	else
	{
		region->conditions = list_concat(region->conditions, dt_level_conjuncts(join->quals));
		gather(level, region, join->larg);
		gather(level, region, join->rarg);
	}
}

/* A condition that can fail goes only with all the others, since any of them may be its guard. */
static void
ship_rest(Level *level, Region *region)
{
	DtSubjoin *part = linitial(region->parts);
	List *rest = unshipped(level, region->conditions);

	if (list_length(region->parts) > 1 || part->leaves == NIL ||
		!dt_shippable((Node *) rest, part->layout, part->items))
		return;
	part->conditions = list_concat_copy(list_difference_ptr(part->conditions, region->conditions),
										region->conditions);
	level->shipped = list_concat(level->shipped, rest);
	part->is_complete = true;
}

static bool
has_sharded_relation(Query *query)
{
	foreach_node(RangeTblEntry, rte, query->rtable)
		if (dt_shard_layout_find(query, rte) != NULL)
			return true;
	return false;
}

List *
dt_subjoin_extract(Query *query, bool may_fail)
{
	Level level = {query};
	Region region = {.conditions = dt_level_conjuncts(query->jointree->quals)};

	if (!has_sharded_relation(query))
		return NIL;
	foreach_ptr(Node, item, query->jointree->fromlist)
		gather(&level, &region, item);
	combine(&level, &region);
	if (may_fail)
		ship_rest(&level, &region);
	query->jointree = makeFromExpr(finish(&level, &region),
								   all_of(unshipped(&level, region.conditions)));
	return level.parts;
}

/* The conditions come after the part's outer joins, so they say nothing of a padded relation. */
static bool
is_excluded(const DtSubjoin *part, List *placements)
{
	Bitmapset *nullable = dt_level_nullable(part->from);

	foreach_ptr(DtLeaf, leaf, part->leaves)
		if (!bms_is_member(leaf->rtindex, nullable) &&
			dt_shard_layout_excludes(leaf->layout,
									 list_nth(placements, foreach_current_index(leaf)),
									 leaf->rtindex,
									 part->conditions))
			return true;
	return false;
}

List *
dt_subjoin_placements(const DtSubjoin *part)
{
	List *places = NIL;

	foreach_ptr(DtPlacement, placement, part->layout->placements)
	{
		int index = foreach_current_index(placement);
		List *placements = NIL;

		CHECK_FOR_INTERRUPTS();
		if (!has_whole_leaves(part, &placement->shard))
			continue;
		foreach_ptr(DtLeaf, leaf, part->leaves)
			placements = lappend(placements,
								 leaf->layout->is_whole ?
									 dt_shard_layout_on_shard(leaf->layout, &placement->shard) :
									 list_nth(leaf->layout->placements, index));
		if (!is_excluded(part, placements))
			places = lappend(places, placements);
		if (part->layout->is_whole)
			break;
	}
	return places;
}

Bitmapset *
dt_subjoin_joins(Node *from)
{
	Bitmapset *joins = NULL;

	check_stack_depth();
	if (IsA(from, JoinExpr))
		return bms_add_member(bms_join(dt_subjoin_joins(((JoinExpr *) from)->larg),
									   dt_subjoin_joins(((JoinExpr *) from)->rarg)),
							  ((JoinExpr *) from)->rtindex);
	if (IsA(from, FromExpr))
		foreach_ptr(Node, item, ((FromExpr *) from)->fromlist)
			joins = bms_join(joins, dt_subjoin_joins(item));
	return joins;
}
