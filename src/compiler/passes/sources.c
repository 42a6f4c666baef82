/*
 * sources.c
 *		Find the relations that a query reads, and the columns to capture.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "capture/bypass.h"
#include "capture/members.h"
#include "catalog/copies.h"
#include "catalog/streams.h"
#include "compat.h"
#include "compiler/passes/inspect.h"
#include "compiler/tree/levels.h"

typedef struct Collector
{
	DtPlan *plan;
	List *sources;
	bool untracked;
} Collector;

typedef void (*RelationFunction)(Query *query, RangeTblEntry *rte, void *arg);

typedef struct Visitor
{
	RelationFunction visit;
	void *arg;
	bool checks_permissions;
} Visitor;

static bool as_if_converted = false;

DtSource *
dt_sources_add(DtPlan *plan, RangeTblEntry *rte, Bitmapset *columns)
{
	DtSource *source = NULL;

	foreach_ptr(DtSource, other, plan->sources)
	{
		if (other->relid == rte->relid && other->inherit == rte->inh)
			source = other;
	}
	if (source == NULL)
	{
		source = palloc0(sizeof(DtSource));
		source->relid = rte->relid;
		source->inherit = rte->inh;
		source->is_granted = list_member_oid(plan->mapping_tables, rte->relid) ||
							 list_member_oid(plan->copies, rte->relid);
		plan->sources = lappend(plan->sources, source);
	}
	source->columns = bms_add_members(source->columns, columns);
	return source;
}

static bool
is_internal(Oid relid)
{
	return get_rel_namespace(relid) == dt_catalog_namespace();
}

/* The kind of a relation, if it is one that changes without firing triggers. */
static const char *
uncapturable_kind(Oid relid)
{
	switch (get_rel_relkind(relid))
	{
		case RELKIND_RELATION:
		case RELKIND_PARTITIONED_TABLE:
			if (IsCatalogRelationOid(relid) || is_internal(relid))
				return "system catalog";
			if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
				return "temporary table";
			return dt_bypass_kind(relid);
		case RELKIND_MATVIEW:
			if (dt_copies_is_copy(relid))
				return NULL;
			return as_if_converted && !is_internal(relid) ? NULL : "materialized view";
		case RELKIND_FOREIGN_TABLE:
			return "foreign table";
		case RELKIND_SEQUENCE:
			return "sequence";
		default:
			return "relation";
	}
}

DtObstacle *
dt_sources_uncapturable(RangeTblEntry *rte)
{
	foreach_oid(relid, rte->inh ? dt_members_to_lock(rte->relid) : list_make1_oid(rte->relid))
	{
		const char *kind;

		LockRelationOid(relid, AccessShareLock);
		kind = get_rel_name(relid) != NULL ? uncapturable_kind(relid) : NULL;
		if (kind != NULL && dt_streams_is_stream(relid))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a dynamic table cannot read stream \"%s\"", get_rel_name(relid)),
					errhint("Read its table instead: a dynamic table follows the changes itself."));
		if (kind != NULL)
			return dt_obstacle(psprintf("%s \"%s\", whose changes cannot be captured",
										kind,
										get_rel_name(relid)),
							   get_rel_relkind(relid) == RELKIND_MATVIEW && !is_internal(relid) ?
								   "Convert it with dynamic_table.convert()." :
								   NULL);
	}
	return NULL;
}

void
dt_sources_as_if_converted(void (*function)(void *arg), void *arg)
{
	bool outer = as_if_converted;

	as_if_converted = true;
	PG_TRY();
	{
		function(arg);
	}
	PG_FINALLY();
	{
		as_if_converted = outer;
	}
	PG_END_TRY();
}

/* The columns whose change can alter the result of a full refresh. */
static Bitmapset *
selected_columns(Collector *collector, Query *query, RangeTblEntry *rte)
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
			collector->untracked = true;
		else
			columns = bms_add_member(columns, attnum);
	}
	table_close(rel, NoLock);
	return columns;
}

static bool
visit_relations(Node *node, Visitor *visitor)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, visit_relations, visitor);

	if (visitor->checks_permissions)
		dt_check_permissions(query);
	foreach_ptr(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
			visitor->visit(query, rte, visitor->arg);
	}
	return query_tree_walker(query, visit_relations, visitor, 0);
}

static void
note_input(Query *query, RangeTblEntry *rte, void *inputs)
{
	if (dt_copies_is_copy(rte->relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("a dynamic table cannot read the working data of another"));
	*(List **) inputs = list_append_unique_oid(*(List **) inputs, rte->relid);
}

/* Generated queries check nothing, and a refresh without changes runs none. */
List *
dt_sources_check(Query *query)
{
	List *inputs = NIL;

	visit_relations((Node *) query, &(Visitor){note_input, &inputs, true});
	return inputs;
}

static void
collect_source(Query *query, RangeTblEntry *rte, void *arg)
{
	Collector *collector = arg;

	if (list_member_oid(collector->plan->copies, rte->relid))
		collector->sources = lappend(collector->sources,
									 dt_sources_add(collector->plan, rte, NULL));

	/* A recompute needs capture only to be skipped, so it can do without. */
	else if (dt_sources_uncapturable(rte) != NULL ||
			 (pg_class_aclcheck(rte->relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK &&
			  !list_member_oid(collector->plan->mapping_tables, rte->relid)))
		collector->untracked = true;
	else
		collector->sources =
			lappend(collector->sources,
					dt_sources_add(collector->plan, rte, selected_columns(collector, query, rte)));
}

List *
dt_sources_add_query(DtPlan *plan, Query *query, bool *untracked)
{
	Collector collector = {plan};

	visit_relations((Node *) query, &(Visitor){collect_source, &collector});
	*untracked |= collector.untracked;
	return collector.sources;
}

Query *
dt_sources_whole(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	ParseState *pstate = make_parsestate(NULL);
	Query *query = dt_level_create();
	RangeTblRef *from = makeNode(RangeTblRef);
	ParseNamespaceItem *item;

	if (rel == NULL)
		return NULL;
	item = addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, true, true);
	relation_close(rel, NoLock);
	from->rtindex = item->p_rtindex;
	query->targetList = expandNSItemAttrs(pstate, item, 0, true, -1);
	query->jointree->fromlist = list_make1(from);
	dt_take_range_table(query, pstate);
	return query;
}
