/*
 * watch.c
 *		Tell that a refresh would find no change, without running one.
 *
 * A refresh depends on the change logs and on the catalogs.  Writers of a log
 * leave a mark in shared memory, and whoever changes a catalog sends an
 * invalidation, as cached plans need too.  Both may raise a false alarm, which
 * costs one refresh.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/marks.h"
#include "capture/position.h"
#include "capture/registry.h"
#include "refresh/watch.h"

/* Relations share these by hash. */
#define NSTAMPS (256 * 1024)

/* A change in one of these puts every table in doubt.  They must cover the fingerprint. */
static const int general_caches[] = {PROCOID,
									 AGGFNOID,
									 OPEROID,
									 CASTSOURCETARGET,
									 COLLOID,
									 ENUMOID,
									 TSCONFIGMAP,
									 TSDICTOID,
									 NAMESPACEOID,
									 AUTHOID,
									 AUTHMEMROLEMEM,
									 FOREIGNSERVEROID};

static uint64 ticks;
static uint64 general_stamp;
static uint64 *stamps; /* the tick of each relation's last invalidation */
static uint32 database_hash;

static bool
add_relations(Node *node, List **relids)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, add_relations, relids, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, add_relations, relids);

	/* Views keep an entry too. */
	if (OidIsValid(((RangeTblEntry *) node)->relid))
		*relids = lappend_oid(*relids, ((RangeTblEntry *) node)->relid);
	return false;
}

DtWatch *
dt_watch_make(Oid relid, const DtPlan *plan)
{
	List *subscriptions = dt_registry_subscriptions(relid);
	List *written = list_make1_oid(relid); /* by whoever stores its state */
	List *relids = list_copy(plan->relations);
	DtWatch *watch;
	ListCell *cell;

	if (plan->reads_settings)
		return NULL;
	foreach(cell, subscriptions)
		written = lappend_oid(written, ((DtSubscription *) lfirst(cell))->log);

	add_relations((Node *) plan->query, &relids);
	foreach(cell, plan->sources)
	{
		DtSource *source = lfirst(cell);

		if (source->inherit)
			relids = list_concat(relids, find_all_inheritors(source->relid, NoLock, NULL));
	}
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	relids = list_concat_copy(written, relids);

	watch = palloc(DT_WATCH_SIZE(list_length(relids)));
	watch->horizon = dt_position_take(0)->xmin;
	watch->nwritten = list_length(written);
	watch->nrelids = list_length(relids);
	foreach(cell, relids)
		watch->relids[foreach_current_index(cell)] = lfirst_oid(cell);
	return watch;
}

static uint64 *
stamp_of(Oid relid)
{
	return &stamps[murmurhash32(relid) % NSTAMPS];
}

static void
on_relation_change(Datum arg, Oid relid)
{
	*(OidIsValid(relid) ? stamp_of(relid) : &general_stamp) = ++ticks;
}

static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	if (cache != DATABASEOID || hash == 0 || hash == database_hash)
		general_stamp = ++ticks;
}

void
dt_watch_start(void)
{
	stamps = MemoryContextAllocZero(TopMemoryContext, NSTAMPS * sizeof(uint64));
	CacheRegisterRelcacheCallback(on_relation_change, 0);
	for (int i = 0; i < lengthof(general_caches); i++)
		CacheRegisterSyscacheCallback(general_caches[i], on_catalog_change, 0);

	/* The database's owner is a member of pg_database_owner. */
	database_hash = GetSysCacheHashValue1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	CacheRegisterSyscacheCallback(DATABASEOID, on_catalog_change, 0);
}

uint64
dt_watch_clock(void)
{
	return ticks;
}

DtVerdict
dt_watch_check(const DtWatch *watch, uint64 clock)
{
	for (int i = 0; i < watch->nwritten; i++)
	{
		if (dt_marks_written_since(watch->relids[i], watch->horizon))
			return DT_WRITTEN;
	}
	for (int i = 0; i < watch->nrelids && clock < ticks; i++)
	{
		if (*stamp_of(watch->relids[i]) > clock)
			return DT_IN_DOUBT;
	}
	return general_stamp > clock ? DT_IN_DOUBT : DT_UNCHANGED;
}
