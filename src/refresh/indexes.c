/*
 * indexes.c
 *		A dynamic table's own indexes, before and during its first fill.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_index.h"
#include "storage/bufmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/statement.h"
#include "catalog/replication.h"
#include "catalog/settings.h"
#include "compat.h"
#include "refresh/apply/locator.h"
#include "refresh/clustering.h"
#include "refresh/indexes.h"

/* Indexing this many takes some tens of milliseconds. */
#define MAX_CHEAP_PAGES 256

bool
dt_indexes_are_cheap(Oid relid)
{
	int64 pages = 0;

	foreach_oid(heap, dt_partitions_or_self(relid, AccessShareLock))
	{
		Relation rel = table_open(heap, NoLock);

		pages += RelationGetNumberOfBlocks(rel);
		table_close(rel, NoLock);
	}
	return pages <= MAX_CHEAP_PAGES;
}

void
dt_indexes_provide(Oid relid, const DtPlan *plan)
{
	DtDefinition *definition = dt_definition_load(relid);
	DtState *state = dt_state_load(relid);
	DtSavedUser user;

	dt_settings_enter(definition, &user);
	if (plan->tree != NULL)
	{
		dt_locator_provide(state, plan->tree);
		dt_state_store(state);
	}
	dt_clustering_provide(definition);
	dt_replication_prepare(relid);
	dt_settings_leave(&user);
}

void
dt_indexes_drop(Oid relid)
{
	DtState *state = dt_state_load(relid);

	if (state != NULL)
	{
		dt_locator_drop(state);
		dt_state_store(state);
	}
	dt_clustering_drop(relid);
}

/* No one else sees this, since REINDEX undoes it in the same transaction. */
static List *
defer_index(List *deferred, Oid index)
{
	Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
	Form_pg_index form = tuple != NULL ? (Form_pg_index) GETSTRUCT(tuple) : NULL;

	if (form != NULL && form->indisvalid && get_rel_relkind(index) == RELKIND_INDEX)
	{
		form->indisvalid = form->indisready = false;
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
		CacheInvalidateRelcacheByRelid(form->indrelid);
		CommandCounterIncrement();
		deferred = lappend_oid(deferred, index);
	}
	table_close(catalog, RowExclusiveLock);
	return deferred;
}

List *
dt_indexes_defer(const DtState *state)
{
	List *deferred = defer_index(NIL, dt_clustering_index(state->relid));

	if (dt_locator_columns(state->relid, state->locator) != NIL)
		deferred = defer_index(deferred, state->locator);
	return deferred;
}

void
dt_indexes_build(List *deferred)
{
	foreach_oid(index, deferred)
	{
		ReindexStmt *stmt = makeNode(ReindexStmt);

		stmt->kind = REINDEX_OBJECT_INDEX;
		stmt->relation = dt_statement_name(index);
		dt_statement_run_subcommand((Node *) stmt);
	}
}
