/*
 * sources.c
 *		Find the relations that a query reads, and the columns to capture.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/access.h"
#include "compat.h"
#include "compiler/passes.h"

typedef struct Collector
{
	DtPlan *plan;
	const char *uncapturable;
} Collector;

static DtSource *
add_source(DtPlan *plan, RangeTblEntry *rte, Bitmapset *columns)
{
	DtSource *source = NULL;
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		DtSource *other = lfirst(cell);

		if (other->relid == rte->relid && other->inherit == rte->inh)
			source = other;
	}
	if (source == NULL)
	{
		source = palloc0(sizeof(DtSource));
		source->relid = rte->relid;
		source->inherit = rte->inh;
		plan->sources = lappend(plan->sources, source);
	}
	source->columns = bms_add_members(source->columns, columns);
	return source;
}

/* The kind of a relation, if it is one that changes without firing triggers. */
static const char *
uncapturable_kind(Oid relid)
{
	switch (get_rel_relkind(relid))
	{
		case RELKIND_RELATION:
		case RELKIND_PARTITIONED_TABLE:
			if (IsCatalogRelationOid(relid) || get_rel_namespace(relid) == dt_catalog_namespace())
				return "system catalog";
			return get_rel_persistence(relid) == RELPERSISTENCE_TEMP ? "temporary table" : NULL;
		case RELKIND_MATVIEW:
			return "materialized view";
		case RELKIND_FOREIGN_TABLE:
			return "foreign table";
		case RELKIND_SEQUENCE:
			return "sequence";
		default:
			return "relation";
	}
}

static const char *
find_uncapturable(RangeTblEntry *rte)
{
	List *members = list_make1_oid(rte->relid);
	ListCell *cell;

	if (rte->inh && has_subclass(rte->relid))
		members = find_all_inheritors(rte->relid, AccessShareLock, NULL);
	foreach(cell, members)
	{
		const char *kind = uncapturable_kind(lfirst_oid(cell));

		if (kind != NULL)
			return psprintf("%s \"%s\", whose changes cannot be captured",
							kind,
							get_rel_name(lfirst_oid(cell)));
	}
	return NULL;
}

/* The columns whose change can alter the result of a full refresh. */
static Bitmapset *
selected_columns(DtPlan *plan, Query *query, RangeTblEntry *rte)
{
	Bitmapset *selected = dt_selected_columns(query, rte);
	Relation rel = table_open(rte->relid, NoLock);
	Bitmapset *columns = NULL;
	bool everything = rte->securityQuals != NIL ||
					  bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, selected);

	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		bool wanted = bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, selected);

		if (column->attisdropped || !(wanted || everything))
			continue;
		if (dt_column_is_virtual(column))
			plan->untracked = true;
		else
			columns = bms_add_member(columns, attnum);
	}
	table_close(rel, NoLock);
	return columns;
}

static void
collect_relation(Collector *collector, Query *query, RangeTblEntry *rte)
{
	DtPlan *plan = collector->plan;
	const char *uncapturable = find_uncapturable(rte);

	plan->inputs = list_append_unique_oid(plan->inputs, rte->relid);
	if (collector->uncapturable == NULL)
		collector->uncapturable = uncapturable;

	/* A full refresh needs capture only to be skipped, so it can do without. */
	if (uncapturable != NULL ||
		pg_class_aclcheck(rte->relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		plan->untracked = true;
	else
		add_source(plan, rte, selected_columns(plan, query, rte));
}

static bool
collect(Node *node, Collector *collector)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, collect, collector);

	/* Generated queries check nothing, and a refresh without changes runs none. */
	dt_check_permissions(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
			collect_relation(collector, query, rte);
	}
	return query_tree_walker(query, collect, collector, 0);
}

const char *
dt_sources_collect(DtPlan *plan)
{
	Collector collector = {plan, NULL};

	collect((Node *) plan->query, &collector);
	return collector.uncapturable;
}

static void
assign_source(DtOp *op, void *plan)
{
	if (op->kind == DT_OP_SCAN)
		op->source = add_source(plan, op->rte, op->used);
}

void
dt_sources_from_tree(DtPlan *plan)
{
	plan->sources = NIL;
	dt_tree_walk(plan->tree, assign_source, plan);
}
