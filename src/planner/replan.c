/*
 * replan.c
 *		Plan a statement again if its snapshot sees partitions that its plan lacks.
 *
 * A refresh attaches partitions without waiting for readers, and a statement can take its snapshot
 * later than it looked for invalidations.  PostgreSQL then leaves the new partitions out, and the
 * reader would see a part of a refresh: a row that moved would be missing.
 *
 * So a plan carries its query, and a digest of the partitions that it knew of.  A PlannedStmt has
 * no place for an extension's data, so they go where they are copied with it and have no effect.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "partitioning/partdesc.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/definition.h"
#include "compat.h"
#include "planner/replan.h"

/* In a plan's invalItems, one after the other.  No cache has these numbers. */
#define ITEM_TABLE (-7001)
#define ITEM_DIGEST (-7002)

/* The name of the entry in its range table that holds its query. */
#define QUERY_ENTRY "*dynamic_table query*"

/* A plan with "digest" suits a snapshot that sees this version of the table's row of pg_class. */
typedef struct Known
{
	Oid relid;
	TransactionId version;
	uint32 digest;
} Known;

static Known known[16];

static planner_hook_type next_planner;
static get_relation_info_hook_type next_relation_info;
static ExecutorStart_hook_type next_executor_start;

static bool
is_partitioned_dynamic(const RangeTblEntry *rte)
{
	Relation rel = rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_PARTITIONED_TABLE ?
					   RelationIdGetRelation(rte->relid) :
					   NULL;
	bool is_dynamic = rel != NULL && dt_definition_exists(rel);

	if (rel != NULL)
		RelationClose(rel);
	return is_dynamic;
}

static uint32
digest_of(const PartitionDescData *partitions)
{
	uint32 digest = 0;

	for (int i = 0; i < partitions->nparts; i++)
		digest += murmurhash32(partitions->oids[i]);
	return digest;
}

/* Planning */

static void
add_item(PlannerGlobal *glob, int kind, uint32 value)
{
	PlanInvalItem *item = makeNode(PlanInvalItem);

	item->cacheId = kind;
	item->hashValue = value;
	glob->invalItems = lappend(glob->invalItems, item);
}

static void
note_partitions(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *info)
{
	uint32 digest = 0;

	if (next_relation_info != NULL)
		next_relation_info(root, relid, inherited, info);
	if (!is_partitioned_dynamic(root->simple_rte_array[info->relid]))
		return;
	if (inherited)
	{
		Relation rel = table_open(relid, NoLock);

		digest = digest_of(PartitionDirectoryLookup(root->glob->partition_directory, rel));
		table_close(rel, NoLock);
	}
	add_item(root->glob, ITEM_TABLE, relid);
	add_item(root->glob, ITEM_DIGEST, digest);
}

/* A function in FROM may be inlined, and then read such a table. */
static bool
may_read_partitions(Node *node, void *unused)
{
	Node *call;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node,
								 may_read_partitions,
								 NULL,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
		return is_partitioned_dynamic((RangeTblEntry *) node);
	call = IsA(node, RangeTblFunction) ? ((RangeTblFunction *) node)->funcexpr : NULL;
	if (call != NULL && IsA(call, FuncExpr) && ((FuncExpr *) call)->funcid >= FirstNormalObjectId)
		return true;
	return expression_tree_walker(node, may_read_partitions, NULL);
}

static bool
reads_partitions(const PlannedStmt *plan)
{
	foreach_node(PlanInvalItem, item, plan->invalItems)
		if (item->cacheId == ITEM_TABLE)
			return true;
	return false;
}

static PlannedStmt *
plan_and_keep_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	Query *kept = may_read_partitions((Node *) query, NULL) ? copyObject(query) : NULL;
	PlannedStmt *plan = next_planner(query, text, options, parameters);
	RangeTblEntry *entry;

	if (kept == NULL || !reads_partitions(plan))
		return plan;
	entry = makeNode(RangeTblEntry);
	entry->rtekind = RTE_RESULT;
	entry->eref = makeAlias(QUERY_ENTRY, NIL);
	entry->subquery = kept;
	entry->coltypmods = list_make1_int(options);
	plan->rtable = lappend(plan->rtable, entry);
	return plan;
}

/* Executing */

static SysScanDesc
begin_scan(Relation catalog, Oid index, AttrNumber column, Oid relid, Snapshot snapshot)
{
	ScanKeyData key;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	return systable_beginscan(catalog, index, true, snapshot, 1, &key);
}

/* A refresh that adds partitions also stores this row anew. */
static TransactionId
visible_version(Oid relid, Snapshot snapshot)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = begin_scan(catalog, ClassOidIndexId, Anum_pg_class_oid, relid, snapshot);
	HeapTuple tuple = systable_getnext(scan);
	TransactionId version = tuple != NULL ? HeapTupleHeaderGetRawXmin(tuple->t_data) :
											InvalidTransactionId;

	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

/* Also gives their digest. */
static List *
visible_partitions(Oid relid, Snapshot snapshot, uint32 *digest)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	SysScanDesc scan =
		begin_scan(catalog, InheritsParentIndexId, Anum_pg_inherits_inhparent, relid, snapshot);
	List *partitions = NIL;
	HeapTuple tuple;

	*digest = 0;
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_inherits row = (Form_pg_inherits) GETSTRUCT(tuple);

		if (row->inhdetachpending)
			continue;
		partitions = lappend_oid(partitions, row->inhrelid);
		*digest += murmurhash32(row->inhrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return partitions;
}

/* A commit is visible a moment before its invalidations are sent. */
static void
learn_of(Oid relid, List *partitions)
{
	Relation rel = table_open(relid, NoLock);
	PartitionDesc cached;

	AcceptInvalidationMessages();
	cached = RelationGetPartitionDesc(rel, false);
	for (int i = 0; i < cached->nparts; i++)
		partitions = list_delete_oid(partitions, cached->oids[i]);
	table_close(rel, NoLock);

	/* Under an old snapshot they may instead have been dropped since. */
	if (partitions == NIL)
		return;
	InvalidateCatalogSnapshot();
	if (list_member_oid(find_inheritance_children(relid, NoLock), llast_oid(partitions)) ||
		!IsolationUsesXactSnapshot())
		InvalidateSystemCaches();
}

/* Of the partitions that a new plan would have. */
static uint32
present_digest(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	uint32 digest = digest_of(RelationGetPartitionDesc(rel, true));

	table_close(rel, NoLock);
	return digest;
}

static bool
is_outdated(Oid relid, uint32 planned, Snapshot snapshot)
{
	Known *slot = &known[murmurhash32(relid) % lengthof(known)];
	Known now = {relid, visible_version(relid, snapshot)};
	List *partitions;

	if (slot->relid == relid && slot->version == now.version && slot->digest == planned)
		return false;
	partitions = visible_partitions(relid, snapshot, &now.digest);
	if (now.digest == planned)
		list_free(partitions);
	else
	{
		/* If it is the snapshot that is behind, planning again would change nothing. */
		learn_of(relid, partitions);
		now.digest = present_digest(relid);
	}
	*slot = now;
	return now.digest != planned;
}

/* The new plan lasts as long as this execution, of which a function may have any number. */
static void
start_with_new_plan(QueryDesc *desc, int flags, const RangeTblEntry *entry)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "new plan", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int options = linitial_int(entry->coltypmods);

	/* A cursor that did not ask for it can scroll if its first plan could. */
	if ((flags & EXEC_FLAG_BACKWARD) != 0)
		options |= CURSOR_OPT_SCROLL;
	desc->plannedstmt =
		planner(copyObject(entry->subquery), desc->sourceText, options, desc->params);
	MemoryContextSwitchTo(caller);
	next_executor_start(desc, flags);
	MemoryContextSetParent(context, desc->estate->es_query_cxt);
}

static void
start_executor(QueryDesc *desc, int flags)
{
	PlannedStmt *plan = desc->plannedstmt;
	RangeTblEntry *entry = plan->invalItems != NIL && plan->rtable != NIL ? llast(plan->rtable) :
																			NULL;
	bool outdated = false;
	Oid relid = InvalidOid;

	if (entry != NULL && entry->rtekind == RTE_RESULT && entry->subquery != NULL &&
		strcmp(entry->eref->aliasname, QUERY_ENTRY) == 0)
	{
		foreach_node(PlanInvalItem, item, plan->invalItems)
		{
			if (item->cacheId == ITEM_TABLE)
				relid = item->hashValue;
			else if (item->cacheId == ITEM_DIGEST)
				outdated |= is_outdated(relid, item->hashValue, desc->snapshot);
		}
	}
	if (outdated)
		start_with_new_plan(desc, flags, entry);
	else
		next_executor_start(desc, flags);
}

void
dt_replan_init(void)
{
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_and_keep_query;
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = note_partitions;
	next_executor_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
}
