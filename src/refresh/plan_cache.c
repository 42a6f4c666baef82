/*
 * plan_cache.c
 *		The compiled queries that this process keeps from one refresh to the next.
 *
 * A plan is good until an invalidation concerns the dynamic table or one of the plan's
 * dependencies.  So whoever changes a table's binding, inputs or subscriptions must invalidate
 * its relcache entry, as a change to its definition does by itself.  PostgreSQL repeats a
 * transaction's invalidations when it aborts, so what was compiled within it goes too.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "catalog/state.h"
#include "catalog/watermark.h"
#include "compat.h"
#include "compiler/passes/dependencies.h"
#include "refresh/plan_cache.h"

/* Some hundreds of plans.  One worker may serve 100,000 tables. */
#define MAX_CACHE_SIZE ((Size) 16 * 1024 * 1024)

#define NSTAMPS 4096

typedef struct Entry
{
	DtCachedPlan cached; /* must be first */
	MemoryContext context;
	Oid relid;
	uint64 clock;
	Oid *relids; /* whose invalidation ends it */
	int nrelids;
	int nreferences; /* by the cache, and by its users' memory contexts */

	/* While it is in the cache. */
	dlist_node link;
	Size size;
} Entry;

typedef struct Slot
{
	Oid relid;
	Entry *entry;
} Slot;

static HTAB *slots;
static dlist_head by_last_use = DLIST_STATIC_INIT(by_last_use); /* the latest first */
static Size total_size;

uint64
dt_plan_cache_clock(void)
{
	if (slots == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Slot)};

		dt_dependencies_listen(NSTAMPS);
		slots = hash_create("dynamic table plans", 64, &control, HASH_ELEM | HASH_BLOBS);
	}
	return dt_dependencies_clock();
}

static void
release(void *arg)
{
	Entry *entry = arg;

	Assert(entry->nreferences > 0);
	if (--entry->nreferences == 0)
		MemoryContextDelete(entry->context);
}

static DtCachedPlan *
pin(Entry *entry)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

	*callback = (MemoryContextCallback){release, entry};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	entry->nreferences++;
	return &entry->cached;
}

static void
evict(Entry *entry)
{
	hash_search(slots, &entry->relid, HASH_REMOVE, NULL);
	dlist_delete(&entry->link);
	total_size -= entry->size;
	release(entry);
}

static bool
is_valid(const Entry *entry)
{
	return !dt_dependencies_changed(entry->relids,
									entry->nrelids,
									entry->cached.plan->dependencies->uses_names,
									entry->clock);
}

static void
add_relations(Entry *entry, List *relids)
{
	entry->relids = repalloc(entry->relids, (entry->nrelids + list_length(relids)) * sizeof(Oid));
	foreach_oid(relid, relids)
		entry->relids[entry->nrelids++] = relid;
}

static void
keep(Entry *entry)
{
	Slot *slot = hash_search(slots, &entry->relid, HASH_FIND, NULL);

	if (slot != NULL)
		evict(slot->entry);
	slot = hash_search(slots, &entry->relid, HASH_ENTER, NULL);
	slot->entry = entry;
	entry->nreferences++;
	entry->size = MemoryContextMemAllocated(entry->context, true);
	total_size += entry->size;
	dlist_push_head(&by_last_use, &entry->link);
	while (total_size > MAX_CACHE_SIZE)
		evict(dlist_tail_element(Entry, link, &by_last_use));
}

List *
dt_plan_upstream(const DtPlan *plan)
{
	List *upstream = NIL;

	foreach_oid(input, plan->inputs)
	{
		if (dt_state_load(input) != NULL)
			upstream = lappend_oid(upstream, input);
	}
	return upstream;
}

/* One that was restored, and not refreshed since, may have come without its watermark. */
static bool
may_have_watermark(const DtCachedPlan *cached)
{
	foreach_oid(input, cached->upstream)
	{
		DtState *state = dt_state_load(input);

		if (state == NULL || state->data_timestamp == 0 || dt_watermark_load(state) != NULL)
			return true;
	}
	return cached->plan->event_times != NIL;
}

DtCachedPlan *
dt_plan_cache_compile(const DtDefinition *definition, Query *query, uint64 clock)
{
	/* Until it is complete, an error takes it along with its parent. */
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext,
												  "dynamic table plan",
												  ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Entry *entry = palloc0(sizeof(Entry));
	const DtDependencies *dependencies;
	DtCachedPlan *cached;

	entry->context = context;
	entry->relid = definition->relid;
	entry->clock = clock;

	/* A source may have been renamed while the caller waited for it. */
	entry->cached.definition = dt_definition_load(definition->relid);
	entry->cached.plan = dt_compile_as_built(entry->cached.definition, query);
	entry->cached.upstream = dt_plan_upstream(entry->cached.plan);
	entry->cached.may_have_watermark = may_have_watermark(&entry->cached);
	dependencies = entry->cached.plan->dependencies;
	entry->relids = palloc(0);
	add_relations(entry, lcons_oid(entry->relid, list_copy(dependencies->relations)));
	MemoryContextSwitchTo(caller);

	cached = pin(entry);
	MemoryContextSetParent(context, CacheMemoryContext);

	/* Nothing tells us what has changed on a shard, so each refresh must prepare those anew. */
	if (!dependencies->reads_settings && !dependencies->reads_rows &&
		entry->cached.plan->split == NULL && is_valid(entry))
		keep(entry);
	return cached;
}

DtCachedPlan *
dt_plan_cache_find(Oid relid)
{
	Slot *slot;
	Entry *entry;

	AcceptInvalidationMessages();
	slot = slots != NULL ? hash_search(slots, &relid, HASH_FIND, NULL) : NULL;
	if (slot == NULL)
		return NULL;
	entry = slot->entry;
	if (!is_valid(entry))
	{
		evict(entry);
		return NULL;
	}
	dlist_move_head(&by_last_use, &entry->link);
	return pin(entry);
}

bool
dt_plan_cache_lock(DtCachedPlan *cached)
{
	Entry *entry = (Entry *) cached;
	ListCell *cell;

	/* Whatever we wait for may change what the query reads, so stop as soon as it has. */
	foreach(cell, cached->plan->dependencies->locked)
	{
		uint64 clock = dt_dependencies_clock();

		LockRelationOid(lfirst_oid(cell), AccessShareLock);
		if (clock != dt_dependencies_clock() && !is_valid(entry))
			return false;
	}
	return is_valid(entry);
}

void
dt_plan_cache_note_prepared(DtCachedPlan *cached, List *logs)
{
	Entry *entry = (Entry *) cached;
	MemoryContext caller = MemoryContextSwitchTo(entry->context);

	Assert(!cached->is_prepared);
	add_relations(entry, logs);
	cached->logs = list_copy(logs);
	cached->is_prepared = true;
	MemoryContextSwitchTo(caller);
}
