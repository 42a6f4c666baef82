/*
 * source_locks.c
 *		Lock a dynamic table together with all that its query reads.
 *
 * The parser and the rewriter lock relations as they meet them, and so wait for
 * one while holding another.  Called first, this leaves them nothing to wait for.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "base/locking.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "binding/source_locks.h"
#include "catalog/state.h"
#include "compat.h"

typedef struct Reading
{
	List *tables;
	List *names;	   /* RangeVars */
	List *table_locks; /* the same in every round */
	bool with_upstream;
} Reading;

static List *
add_families(List *locks, List *relids)
{
	foreach_oid(relid, relids)
	{
		List *family = find_all_inheritors(relid, NoLock, NULL);

		if (list_length(family) > DT_MAX_FAMILY_TO_LOCK)
			family = list_make1_oid(relid);
		locks = dt_locking_add_relations(locks, family, AccessShareLock);
	}
	return locks;
}

List *
dt_source_locks_add(List *locks, List *tables)
{
	List *sources = NIL;

	foreach_oid(table, tables)
		sources = list_concat_unique_oid(sources, dt_binding_sources(table));
	return add_families(locks, sources);
}

List *
dt_source_locks_with_upstream(List *relids)
{
	relids = dt_anchor_through_views(relids);
	for (int i = 0; i < list_length(relids); i++)
	{
		Oid relid = list_nth_oid(relids, i);

		CHECK_FOR_INTERRUPTS();
		if (dt_state_load(relid) != NULL)
			relids = list_concat_unique_oid(relids, dt_binding_sources(relid));
	}
	return relids;
}

List *
dt_source_locks_add_for_view(List *locks, Oid view)
{
	return add_families(locks, dt_anchor_through_views(dt_anchor_view_relations(view)));
}

/* The name of a WITH query may be among them, which at worst locks a table in vain. */
static bool
collect_names(Node *node, List **names)
{
	if (node == NULL || !IsA(node, RangeVar))
		return raw_expression_tree_walker(node, collect_names, names);
	if (((RangeVar *) node)->catalogname == NULL)
		*names = lappend(*names, node);
	return false;
}

static List *
find_locks(void *arg)
{
	Reading *reading = arg;
	List *named = NIL;

	foreach_node(RangeVar, name, reading->names)
	{
		Oid relid = RangeVarGetRelid(name, NoLock, true);

		if (OidIsValid(relid))
			named = list_append_unique_oid(named, relid);
	}
	return add_families(dt_source_locks_add(list_copy(reading->table_locks), reading->tables),
						reading->with_upstream ? dt_source_locks_with_upstream(named) :
												 dt_anchor_through_views(named));
}

/* Returns the locks on the table itself. */
static List *
acquire(Oid relid, Node *raw_query, bool excludes_refresh, bool with_upstream)
{
	Reading reading = {OidIsValid(relid) ? list_make1_oid(relid) : NIL,
					   .with_upstream = with_upstream};

	collect_names(raw_query, &reading.names);
	reading.table_locks = excludes_refresh ?
							  dt_locking_add_tables(NIL, DT_LOCK_REFRESH, reading.tables) :
							  dt_locking_add_relations(NIL, reading.tables, AccessShareLock);
	(void) dt_locking_acquire_found(find_locks, &reading);
	return reading.table_locks;
}

void
dt_source_locks_acquire(Oid relid, Node *raw_query)
{
	(void) acquire(relid, raw_query, false, false);
}

void
dt_source_locks_acquire_to_replace(Oid relid, Node *raw_query, bool redefines, bool fills)
{
	dt_locking_release_all(acquire(relid, raw_query, redefines, fills));
}
