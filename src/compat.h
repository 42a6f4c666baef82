/*
 * compat.h
 *		Every difference between PostgreSQL 15, 16, 17 and 18.
 *
 * The code is written for the newest release.  Each shim says which release
 * changed what.  Include this after the server's headers.
 */
#ifndef DT_COMPAT_H
#define DT_COMPAT_H

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "nodes/parsenodes.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/guc_tables.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 150000
#error "dynamic_table needs PostgreSQL 15 or later"
#endif

/* Before these, SetSessionAuthorization() did not let a refresh act as its table's owner. */
#if PG_VERSION_NUM < 150009 || (PG_VERSION_NUM >= 160000 && PG_VERSION_NUM < 160005) ||            \
	PG_VERSION_NUM == 170000
#error "dynamic_table needs PostgreSQL 15.9, 16.5, 17.1 or a later minor release"
#endif

/* 16 moved the varlena macros out of postgres.h. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* 16 merged the ownership checks of all kinds of object. */
#if PG_VERSION_NUM >= 160000
#define dt_owns_relation(relid, role) object_ownercheck(RelationRelationId, relid, role)
#define dt_owns_server(server, role) object_ownercheck(ForeignServerRelationId, server, role)
#define dt_owns_database(dbid, role) object_ownercheck(DatabaseRelationId, dbid, role)
#else
#define dt_owns_relation(relid, role) pg_class_ownercheck(relid, role)
#define dt_owns_server(server, role) pg_foreign_server_ownercheck(server, role)
#define dt_owns_database(dbid, role) pg_database_ownercheck(dbid, role)
#endif

/* 16 did the same for privileges. */
#if PG_VERSION_NUM >= 160000
#define dt_may_use_server(server, role)                                                            \
	(object_aclcheck(ForeignServerRelationId, server, role, ACL_USAGE) == ACLCHECK_OK)
#define dt_may_execute(function, role)                                                             \
	(object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE) == ACLCHECK_OK)
#else
#define dt_may_execute(function, role)                                                             \
	(pg_proc_aclcheck(function, role, ACL_EXECUTE) == ACLCHECK_OK)
#define dt_may_use_server(server, role)                                                            \
	(pg_foreign_server_aclcheck(server, role, ACL_USAGE) == ACLCHECK_OK)
#endif

/* 17 added the MAINTAIN privilege, which lets others than its owner refresh a materialized view. */
#if PG_VERSION_NUM >= 170000
#define dt_may_maintain(relid, role)                                                               \
	(dt_owns_relation(relid, role) || pg_class_aclcheck(relid, role, ACL_MAINTAIN) == ACLCHECK_OK)
#else
#define dt_may_maintain(relid, role) dt_owns_relation(relid, role)
#endif

/* 16 lets a role be granted without the right to become it. */
#if PG_VERSION_NUM >= 160000
#define dt_check_can_set_role(member, role) check_can_set_role(member, role)
#else
#define dt_check_can_set_role(member, role) check_is_member_of_role(member, role)
#endif

/* 16 gave settings a memory context of their own.  NULL if out of memory. */
#if PG_VERSION_NUM >= 160000
#define dt_guc_malloc(size) guc_malloc(LOG, size)
#else
#define dt_guc_malloc(size) malloc(size)
#endif

/* 17 added loops that declare a variable for the element.  "break" leaves both levels. */
#if PG_VERSION_NUM < 170000
#define dt_cell_of(var) (&var##__state.l->elements[var##__state.i])
#define dt_foreach_element(type, var, list, value)                                                 \
	for (ForEachState var##__state = {(list), 0}; var##__state.i >= 0; var##__state.i = -1)        \
		for (type var; var##__state.i < list_length(var##__state.l) && ((var) = (value), true);    \
			 var##__state.i++)
#define foreach_ptr(type, var, list) dt_foreach_element(type *, var, list, lfirst(dt_cell_of(var)))
#define foreach_node(type, var, list)                                                              \
	dt_foreach_element(type *, var, list, lfirst_node(type, dt_cell_of(var)))
#define foreach_oid(var, list) dt_foreach_element(Oid, var, list, lfirst_oid(dt_cell_of(var)))
#define foreach_int(var, list) dt_foreach_element(int, var, list, lfirst_int(dt_cell_of(var)))
#endif

/* 16 keeps settings in a hash table, and exports the lookup. */
static inline struct config_generic **
dt_all_settings(int *count)
{
#if PG_VERSION_NUM >= 160000
	return get_guc_variables(count);
#else
	/* A new placeholder would move and sort the original. */
	Size size = (*count = GetNumConfigOptions()) * sizeof(struct config_generic *);

	return memcpy(palloc(size), get_guc_variables(), size);
#endif
}

/* NULL if there is none. */
static inline struct config_generic *
dt_find_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return find_option(name, false, true, ERROR);
#else
	for (int i = GetNumConfigOptions() - 1; i >= 0; i--)
	{
		if (pg_strcasecmp(get_guc_variables()[i]->name, name) == 0)
			return get_guc_variables()[i];
	}
	return NULL;
#endif
}

/* 16 links the settings that have any other source. */
static inline void
dt_set_default_source(struct config_generic *setting)
{
#if PG_VERSION_NUM >= 160000
	if (setting->source != PGC_S_DEFAULT)
		dlist_delete(&setting->nondef_link);
#endif
	setting->source = PGC_S_DEFAULT;
}

/* 16 renamed this.  Takes an index from 1 to pgstat_fetch_stat_numbackends(). */
#if PG_VERSION_NUM >= 160000
#define dt_backend_status pgstat_get_local_beentry_by_index
#else
#define dt_backend_status pgstat_fetch_stat_local_beentry
#endif

/* 16 added SYSTEM_USER. */
#if PG_VERSION_NUM >= 160000
#define dt_is_system_user(function) ((function) == F_SYSTEM_USER)
#else
#define dt_is_system_user(function) false
#endif

/* 18 split commands/explain.h. */
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* 16 added the number of partitions, for progress reports. */
#if PG_VERSION_NUM >= 160000
#define dt_define_index(relid, stmt)                                                               \
	DefineIndex(relid,                                                                             \
				stmt,                                                                              \
				InvalidOid,                                                                        \
				InvalidOid,                                                                        \
				InvalidOid,                                                                        \
				-1,                                                                                \
				false,                                                                             \
				false,                                                                             \
				false,                                                                             \
				false,                                                                             \
				true)
#else
#define dt_define_index(relid, stmt)                                                               \
	DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid, false, false, false, false, true)
#endif

/* 16 moved the privileges that a query needs from its range table to a list of their own. */
static inline void
dt_check_permissions(Query *query)
{
#if PG_VERSION_NUM >= 160000
	ExecCheckPermissions(query->rtable, query->rteperminfos, true);
#else
	ExecCheckRTPerms(query->rtable, true);
#endif
}

#if PG_VERSION_NUM >= 160000
typedef RTEPermissionInfo DtPermission;
#define DT_CHECK_PERMISSIONS_PARAMETERS List *range_table, List *permissions, bool raise
#define DT_CHECK_PERMISSIONS_ARGUMENTS range_table, permissions, raise
#else
typedef RangeTblEntry DtPermission;
#define DT_CHECK_PERMISSIONS_PARAMETERS List *permissions, bool raise
#define DT_CHECK_PERMISSIONS_ARGUMENTS permissions, raise
#endif

#if PG_VERSION_NUM >= 160000
#define dt_permission_of_item(item) ((item)->p_perminfo)
#define dt_plan_permissions(plan) ((plan)->permInfos)
#define dt_check_plan_permissions(plan)                                                            \
	ExecCheckPermissions((plan)->rtable, (plan)->permInfos, true)
#else
#define dt_permission_of_item(item) ((item)->p_rte)
#define dt_plan_permissions(plan) ((plan)->rtable)
#define dt_check_plan_permissions(plan) ExecCheckRTPerms((plan)->rtable, true)
#endif

#if PG_VERSION_NUM >= 160000
#define dt_has_permissions(rte) ((rte)->perminfoindex != 0)
#define dt_permission_of(query, rte) getRTEPermissionInfo((query)->rteperminfos, rte)
#else
#define dt_has_permissions(rte) ((rte)->rtekind == RTE_RELATION)
#define dt_permission_of(query, rte) (rte)
#endif

static inline Bitmapset *
dt_selected_columns(Query *query, RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	return getRTEPermissionInfo(query->rteperminfos, rte)->selectedCols;
#else
	return rte->selectedCols;
#endif
}

/* Gives a query the relations that the parser has added. */
static inline void
dt_take_range_table(Query *query, ParseState *pstate)
{
	query->rtable = pstate->p_rtable;
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = pstate->p_rteperminfos;
#endif
}

/* For a copy of a query that will not be run. */
static inline void
dt_forget_permissions(Query *query)
{
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = NIL;
#endif
}

/* For a copy of an entry of "from" that is put into another query. */
static inline void
dt_copy_permissions(Query *from, RangeTblEntry *rte, Query *to)
{
#if PG_VERSION_NUM >= 160000
	to->rteperminfos = lappend(to->rteperminfos,
							   copyObject(getRTEPermissionInfo(from->rteperminfos, rte)));
	rte->perminfoindex = list_length(to->rteperminfos);
#endif
}

/* For an entry that is to be of another kind. */
static inline void
dt_remove_permissions(Query *query, RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	Index removed = rte->perminfoindex;

	query->rteperminfos = list_delete_nth_cell(query->rteperminfos, (int) removed - 1);
	rte->perminfoindex = 0;
	foreach_node(RangeTblEntry, other, query->rtable)
		if (other->perminfoindex > removed)
			other->perminfoindex--;
#endif
}

static inline AclMode
dt_required_permissions(Query *query, RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	return rte->perminfoindex != 0 ? getRTEPermissionInfo(query->rteperminfos, rte)->requiredPerms :
									 0;
#else
	return rte->requiredPerms;
#endif
}

/* Has a new range table entry ask for no privilege.  "updated" is offset as in updatedCols. */
static inline void
dt_require_no_permissions(Query *query, RangeTblEntry *rte, Bitmapset *updated)
{
#if PG_VERSION_NUM >= 160000
	addRTEPermissionInfo(&query->rteperminfos, rte)->updatedCols = updated;
#else
	rte->updatedCols = updated;
#endif
}

/* 16 has a Var name the outer joins that can make it NULL. */
#if PG_VERSION_NUM >= 160000
#define dt_set_nulling_join(var, rtindex) ((var)->varnullingrels = bms_make_singleton(rtindex))
#define dt_clear_nulling_joins(var) ((var)->varnullingrels = NULL)
#else
#define dt_set_nulling_join(var, rtindex) ((void) 0)
#define dt_clear_nulling_joins(var) ((void) 0)
#endif

/* These two give an expression or a Query whose Vars name other such joins. */
#if PG_VERSION_NUM >= 160000
#define dt_add_nulling_join(node, items, rtindex)                                                  \
	add_nulling_relids(node, items, bms_make_singleton(rtindex))
#define dt_remove_nulling_joins(node, joins) remove_nulling_relids(node, joins, NULL)
#else
#define dt_add_nulling_join(node, items, rtindex) (node)
#define dt_remove_nulling_joins(node, joins) ((void) (joins), (node))
#endif

/* 16 added an argument for those. */
#if PG_VERSION_NUM >= 160000
#define dt_flatten_join_aliases(query, node) flatten_join_alias_vars(NULL, query, node)
#else
#define dt_flatten_join_aliases(query, node) flatten_join_alias_vars(query, node)
#endif

/* From 16 a subquery that was a view keeps its relkind.  Before, it starts with the view's entry.
 */
static inline void
dt_mark_view(RangeTblEntry *rte)
{
#if PG_VERSION_NUM < 160000
	RangeTblEntry *first = rte->subquery->rtable != NIL ? linitial(rte->subquery->rtable) : NULL;

	if (first != NULL && first->rtekind == RTE_RELATION && first->relkind == RELKIND_VIEW)
		rte->relkind = RELKIND_VIEW;
#endif
}

/* 17 added an option to count stronger locks. */
#if PG_VERSION_NUM >= 170000
#define dt_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define dt_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode)
#endif

/* 17 replaced backend ids with process numbers. */
#if PG_VERSION_NUM >= 170000
#define dt_vxid_process(vxid) ((vxid).procNumber)
#else
#define dt_vxid_process(vxid) ((vxid).backendId)
#endif

/* 17 added ALTER COLUMN ... SET EXPRESSION. */
#if PG_VERSION_NUM >= 170000
#define dt_sets_expression(command) ((command)->subtype == AT_SetExpression)
#else
#define dt_sets_expression(command) false
#endif

/* 17 added infinite intervals.  Gives -1 or 1 for those, and 0 for others. */
#if PG_VERSION_NUM >= 170000
#define dt_interval_infinity(i) (INTERVAL_IS_NOEND(i) ? 1 : INTERVAL_IS_NOBEGIN(i) ? -1 : 0)
#else
#define dt_interval_infinity(i) 0
#endif

/* 18 added OLD and NEW in RETURNING. */
#if PG_VERSION_NUM >= 180000
#define dt_expand_rte(rte, index, dropped, names, vars)                                            \
	expandRTE(rte, index, 0, VAR_RETURNING_DEFAULT, -1, dropped, names, vars)
#else
#define dt_expand_rte(rte, index, dropped, names, vars)                                            \
	expandRTE(rte, index, 0, -1, dropped, names, vars)
#endif

/* 18 has grouping expressions read through a range table entry.  NULL for other entries. */
static inline Node *
dt_grouped_expression(RangeTblEntry *rte, AttrNumber attnum)
{
#if PG_VERSION_NUM >= 180000
	if (rte->rtekind == RTE_GROUP)
		return list_nth(rte->groupexprs, attnum - 1);
#endif
	return NULL;
}

/* All of those expressions, or NIL if the query's outputs have them in place. */
static inline List *
dt_group_expressions(Query *query)
{
#if PG_VERSION_NUM >= 180000
	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind == RTE_GROUP)
			return rte->groupexprs;
#endif
	return NIL;
}

/* Gives a query a copy of another's range table.  "grouped" says that it has the same GROUP BY. */
static inline void
dt_copy_range_table(Query *query, Query *from, bool grouped)
{
	query->rtable = copyObject(from->rtable);
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = copyObject(from->rteperminfos);
#endif
#if PG_VERSION_NUM >= 180000
	query->hasGroupRTE = from->hasGroupRTE && grouped;
	foreach_node(RangeTblEntry, rte, query->rtable)
		if (rte->rtekind == RTE_GROUP && !grouped)
		{
			rte->rtekind = RTE_RESULT;
			rte->groupexprs = NIL;
		}
#endif
}

/* 18 renamed this, and takes any ordered index for it. */
#if PG_VERSION_NUM >= 180000
#define dt_op_index_interpretation get_op_index_interpretation
#else
#define dt_op_index_interpretation get_op_btree_interpretation
#endif

/* Before 17, ANALYZE takes the target from the relcache, which does not reload a new index's. */
#if PG_VERSION_NUM >= 170000
#define dt_cache_statistics_target(index, attnum, target) ((void) 0)
#else
#define dt_cache_statistics_target(index, attnum, target)                                          \
	(TupleDescAttr(RelationGetDescr(index), (attnum) -1)->attstattarget = (target))
#endif

/* 18 records the direction of a sort, besides its operator. */
#if PG_VERSION_NUM >= 180000
#define dt_reverse_sort_direction(clause) ((clause)->reverse_sort = !(clause)->reverse_sort)
#else
#define dt_reverse_sort_direction(clause) ((void) 0)
#endif

/* 18 added virtual generated columns. */
#if PG_VERSION_NUM >= 180000
#define dt_column_is_virtual(column) ((column)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
#else
#define dt_column_is_virtual(column) false
#endif

/* The expression of a virtual column of a locked table, over varno 1.  NULL for other columns. */
static inline Node *
dt_virtual_column_expression(Oid relid, AttrNumber attnum)
{
	Node *expr = NULL;
#if PG_VERSION_NUM >= 180000
	Relation rel = table_open(relid, NoLock);

	if (dt_column_is_virtual(TupleDescAttr(RelationGetDescr(rel), attnum - 1)))
		expr = build_generation_expression(rel, attnum);
	table_close(rel, NoLock);
#endif
	return expr;
}

/* 16 added SQL/JSON constructors, and 17 query functions.  They print and parse values. */
#if PG_VERSION_NUM >= 170000
#define dt_is_sql_json(node) (IsA(node, JsonConstructorExpr) || IsA(node, JsonExpr))
#elif PG_VERSION_NUM >= 160000
#define dt_is_sql_json(node) IsA(node, JsonConstructorExpr)
#else
#define dt_is_sql_json(node) false
#endif

/*
 * 16 wraps the call behind JSON_ARRAYAGG and JSON_OBJECTAGG.  Returns it, and
 * sets "cast" to what is applied to it, if anything.  NULL for other nodes.
 */
static inline Node *
dt_json_aggregate(Node *node, Node **cast)
{
#if PG_VERSION_NUM >= 160000
	JsonConstructorExpr *json = (JsonConstructorExpr *) node;

	if (IsA(node, JsonConstructorExpr) &&
		(json->type == JSCTOR_JSON_ARRAYAGG || json->type == JSCTOR_JSON_OBJECTAGG))
	{
		*cast = (Node *) json->coercion;
		return (Node *) json->func;
	}
#endif
	return NULL;
}

/* 18 added instrumentation to index scans, and dropped ExecutorRun's execute_once. */
#if PG_VERSION_NUM >= 180000
#define dt_index_beginscan(heap, index, snapshot, nkeys)                                           \
	index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#define dt_executor_run(desc) ExecutorRun(desc, ForwardScanDirection, 0)
#define DT_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define DT_RUN_ARGUMENTS query, direction, count
#else
#define dt_index_beginscan(heap, index, snapshot, nkeys)                                           \
	index_beginscan(heap, index, snapshot, nkeys, 0)
#define dt_executor_run(desc) ExecutorRun(desc, ForwardScanDirection, 0, true)
#define DT_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define DT_RUN_ARGUMENTS query, direction, count, once
#endif

/* 16 added an option to serve only summarizing indexes. */
#if PG_VERSION_NUM >= 160000
#define dt_insert_index_tuples(result, slot, estate)                                               \
	ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL, false)
#else
#define dt_insert_index_tuples(result, slot, estate)                                               \
	ExecInsertIndexTuples(result, slot, estate, false, false, NULL, NIL)
#endif

/* 16 has it say which indexes need an entry.  Without summarizing ones, the new row tells. */
static inline void
dt_simple_heap_update(Relation rel, ItemPointer old, HeapTuple new)
{
#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes indexes;

	simple_heap_update(rel, old, new, &indexes);
#else
	simple_heap_update(rel, old, new);
#endif
}

/* Likewise.  Returns false if the row was busy or gone. */
static inline bool
dt_heap_update_nowait(Relation rel, ItemPointer old, HeapTuple new)
{
	CommandId command = GetCurrentCommandId(true);
	TM_FailureData failure;
	LockTupleMode mode;
#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes indexes;

	return heap_update(rel, old, new, command, InvalidSnapshot, false, &failure, &mode, &indexes) ==
		   TM_Ok;
#else
	return heap_update(rel, old, new, command, InvalidSnapshot, false, &failure, &mode) == TM_Ok;
#endif
}

/* 18 gave NOT NULL constraints rows in pg_constraint; 17 has them for domains. */
#if PG_VERSION_NUM < 170000
#define CONSTRAINT_NOTNULL 'n'
#endif

/* Has this transaction given the table a new file?  16 renamed the field. */
#if PG_VERSION_NUM >= 160000
#define dt_relation_was_rewritten(rel)                                                             \
	((rel)->rd_firstRelfilelocatorSubid != InvalidSubTransactionId)
#else
#define dt_relation_was_rewritten(rel) ((rel)->rd_firstRelfilenodeSubid != InvalidSubTransactionId)
#endif

/* 17 has the planner drop a test for NULL of a column that is NOT NULL. */
#if PG_VERSION_NUM >= 170000
#define dt_forget_not_null(rel) ((rel)->notnullattnums = NULL)
#else
#define dt_forget_not_null(rel) ((void) 0)
#endif

/* A plain path with no startup cost.  17 added the conditions of a join, and 18 disabled nodes. */
#if PG_VERSION_NUM >= 180000
#define dt_foreign_scan_path(root, rel, cost)                                                      \
	((Path *) create_foreignscan_path(root,                                                        \
									  rel,                                                         \
									  NULL,                                                        \
									  (rel)->rows,                                                 \
									  0,                                                           \
									  0,                                                           \
									  cost,                                                        \
									  NIL,                                                         \
									  (rel)->lateral_relids,                                       \
									  NULL,                                                        \
									  NIL,                                                         \
									  NIL))
#elif PG_VERSION_NUM >= 170000
#define dt_foreign_scan_path(root, rel, cost)                                                      \
	((Path *) create_foreignscan_path(root,                                                        \
									  rel,                                                         \
									  NULL,                                                        \
									  (rel)->rows,                                                 \
									  0,                                                           \
									  cost,                                                        \
									  NIL,                                                         \
									  (rel)->lateral_relids,                                       \
									  NULL,                                                        \
									  NIL,                                                         \
									  NIL))
#else
#define dt_foreign_scan_path(root, rel, cost)                                                      \
	((Path *) create_foreignscan_path(root,                                                        \
									  rel,                                                         \
									  NULL,                                                        \
									  (rel)->rows,                                                 \
									  0,                                                           \
									  cost,                                                        \
									  NIL,                                                         \
									  (rel)->lateral_relids,                                       \
									  NULL,                                                        \
									  NIL))
#endif

/* 17 gave a set of wait events to a resource owner, or to none. */
#if PG_VERSION_NUM >= 170000
#define dt_create_wait_event_set(capacity) CreateWaitEventSet(NULL, capacity)
#else
#define dt_create_wait_event_set(capacity) CreateWaitEventSet(CurrentMemoryContext, capacity)
#endif

/* 17 added a function that copies keys to dshash_parameters. */
#if PG_VERSION_NUM >= 170000
#define DT_DSHASH_BINARY_KEYS dshash_memcmp, dshash_memhash, dshash_memcpy
#else
#define DT_DSHASH_BINARY_KEYS dshash_memcmp, dshash_memhash
#endif

/* 16 renamed file nodes to file numbers. */
#if PG_VERSION_NUM >= 160000
#define dt_unused_file_number(space, persistence) GetNewRelFileNumber(space, NULL, persistence)
#define dt_renew_storage(rel) RelationSetNewRelfilenumber(rel, (rel)->rd_rel->relpersistence)
#else
#define dt_unused_file_number(space, persistence) GetNewRelFileNode(space, NULL, persistence)
#define dt_renew_storage(rel) RelationSetNewRelfilenode(rel, (rel)->rd_rel->relpersistence)
#endif

/* 16 renamed the counts of changes by which autovacuum analyzes. */
#if PG_VERSION_NUM >= 160000
#define dt_unreported_changes(status) ((status)->counts.changed_tuples)
#define dt_changes_since_analyze(entry) ((entry)->mod_since_analyze)
#else
#define dt_unreported_changes(status) ((status)->t_counts.t_changed_tuples)
#define dt_changes_since_analyze(entry) ((entry)->changes_since_analyze)
#endif

/* 16 dropped a prefix from the fields of PgStat_TableStatus. */
#if PG_VERSION_NUM >= 160000
#define dt_tuples_returned(status) ((status)->counts.tuples_returned)
#else
#define dt_tuples_returned(status) ((status)->t_counts.t_tuples_returned)
#endif

/* The keyword adapter is off by default on a release that it has not been tested with. */
#define DT_KEYWORDS_TESTED (PG_VERSION_NUM < 190000)

/* 17 added flags to a memory context's allocator. */
#if PG_VERSION_NUM >= 170000
#define DT_ALLOC_PARAMETERS MemoryContext context, Size size, int flags
#define DT_ALLOC_ARGUMENTS context, size, flags
#else
#define DT_ALLOC_PARAMETERS MemoryContext context, Size size
#define DT_ALLOC_ARGUMENTS context, size
#endif

/* 16 renamed RelFileNode and what goes with it. */
#if PG_VERSION_NUM >= 160000
#define dt_forget_new_file(rel) ((rel)->rd_newRelfilelocatorSubid = InvalidSubTransactionId)
#else
#define RelFileLocator RelFileNode
#define RelFileLocatorSkippingWAL RelFileNodeSkippingWAL
#define dt_forget_new_file(rel) ((rel)->rd_newRelfilenodeSubid = InvalidSubTransactionId)
#endif

/* 17 replaced backend ids by process numbers. */
#if PG_VERSION_NUM >= 170000
#define DT_NO_BACKEND INVALID_PROC_NUMBER
#else
#define DT_NO_BACKEND InvalidBackendId
#endif

/* 18 finds a tuple's values by a compact copy of each attribute. */
#if PG_VERSION_NUM >= 180000
#define dt_finish_attribute(desc, i) populate_compact_attribute(desc, i)
#else
#define dt_finish_attribute(desc, i) (TupleDescAttr(desc, i)->attcacheoff = -1)
#endif

#endif
