/*
 * release.c
 *		Remove from the shards what no table here needs any more.
 *
 * A shard commits by itself, so this cannot be atomic, and need not be.  A fragment that is
 * dropped too early is created again, and one that is left behind expires.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "catalog/state.h"
#include "compat.h"
#include "refresh/shards/release.h"

/* In seconds, for which a commit may wait. */
#define RELEASE_TIMEOUT 15

typedef struct Candidate
{
	DtPart part; /* must be first */
	Oid relid;
	bool is_new;
} Candidate;

/* All in TopTransactionContext.  The end of a transaction is too late to allocate a command. */
static List *candidates = NIL;
static List *calls_at_abort = NIL;
static List *calls_after_commit = NIL;

/* The parts that are left on shards are stored as if the catalog itself read them. */
static Oid
holder_of_leftovers(void)
{
	return dt_catalog_relid("parts");
}

static List *
make_calls(List *parts)
{
	List *shards = dt_parts_by_shard(parts);

	foreach_ptr(DtShardParts, shard, shards)
	{
		StringInfo sql = makeStringInfo();

		appendStringInfoString(sql, "SELECT dynamic_table.drop_fragments(");
		dt_parts_append_array(sql, shard->parts, dt_part_name);
		appendStringInfoString(sql, ")::pg_catalog.text");
		shard->call.sql = sql->data;
		shard->call.timeout = RELEASE_TIMEOUT;
		shard->call.gives_way = true;
	}
	return shards;
}

static bool
has_id(List *parts, uint64 id)
{
	foreach_ptr(DtPart, part, parts)
		if (part->id == id)
			return true;
	return false;
}

static List *
find_unwanted(void)
{
	List *unwanted = NIL;
	List *stored = NIL;
	Oid loaded = InvalidOid;

	foreach_ptr(Candidate, candidate, candidates)
	{
		if (candidate->relid != loaded && dt_catalog_exists())
			stored = dt_parts_load(candidate->relid);
		loaded = candidate->relid;
		if (!has_id(stored, candidate->part.id) && !has_id(unwanted, candidate->part.id))
			unwanted = lappend(unwanted, candidate);
	}
	return unwanted;
}

static void
note_failure(DtShardParts *shard)
{
	const DtShardCall *call = &shard->call;
	Oid holder = dt_catalog_exists() ? holder_of_leftovers() : InvalidOid;

	/* The shard has lost the extension, and the fragments with it. */
	if (call->sqlerrcode == ERRCODE_UNDEFINED_SCHEMA)
		return;

	/* A shard in this same database may be waiting for us. */
	if (call->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE && call->shard.engine->send_at_end != NULL)
		calls_after_commit = lappend(calls_after_commit, shard);
	else
		ereport(WARNING,
				errcode(call->sqlerrcode),
				errmsg("could not drop the fragments of a dynamic table on shard \"%s\"",
					   call->shard.name),
				errdetail_internal("%s", call->message),
				errhint("They are listed there in dynamic_table.fragments."));
	if (call->sqlerrcode == ERRCODE_UNDEFINED_OBJECT || !OidIsValid(holder) ||
		!dt_state_lock(holder, false))
		return;
	foreach_ptr(DtPart, part, shard->parts)
		part->key = (int64) part->id;
	dt_parts_store(holder, list_concat(dt_parts_load(holder), shard->parts));
}

static void
release_unwanted(void *unused)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	List *shards = make_calls(find_unwanted());

	PushActiveSnapshot(GetTransactionSnapshot());
	dt_engine_run(shards);
	foreach_ptr(DtShardParts, shard, shards)
		if (shard->call.sqlerrcode != 0)
			note_failure(shard);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	ErrorData *error;

	if (candidates == NIL)
		return;
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		if ((error = dt_attempt_unless_transient(release_unwanted, NULL)) != NULL)
			ereport(WARNING,
					errcode(error->sqlerrcode),
					errmsg("could not drop the fragments of a dynamic table on its shards"),
					errdetail_internal("%s", error->message));
		return;
	}
	foreach_ptr(DtShardCall, call, event == XACT_EVENT_ABORT ? calls_at_abort : calls_after_commit)
		if (call->shard.engine->send_at_end != NULL)
			call->shard.engine->send_at_end(&call->shard, call->sql);
	candidates = calls_at_abort = calls_after_commit = NIL;
}

static void
add_candidates(Oid relid, List *parts, bool are_new)
{
	static bool is_registered = false;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!is_registered)
		RegisterXactCallback(at_transaction_event, NULL);
	is_registered = true;
	foreach_ptr(DtPart, part, parts)
	{
		Candidate *candidate = palloc(sizeof(Candidate));

		*candidate = (Candidate){{part->key, part->shard, part->id}, relid, are_new};
		candidate->part.shard.name = pstrdup(part->shard.name);
		candidates = lappend(candidates, candidate);
	}
	MemoryContextSwitchTo(caller);
}

void
dt_release_at_commit(Oid relid, List *parts)
{
	add_candidates(relid, parts, false);
	foreach_ptr(DtPart, part, parts)
		if (part->shard.engine->hold != NULL)
			part->shard.engine->hold(&part->shard);
}

void
dt_release_unless_kept(Oid relid, List *parts)
{
	MemoryContext caller;
	List *created = NIL;

	if (parts == NIL)
		return;
	add_candidates(relid, parts, true);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	foreach_ptr(Candidate, candidate, candidates)
		if (candidate->is_new)
			created = lappend(created, candidate);
	calls_at_abort = make_calls(created);
	MemoryContextSwitchTo(caller);
}

static List *
leftovers_on(List *shards, List *leftovers)
{
	List *found = NIL;

	foreach_ptr(DtPart, part, leftovers)
		foreach_ptr(DtShardParts, shard, shards)
			if (dt_shard_equal(&part->shard, &shard->call.shard))
				found = lappend(found, part);
	return found;
}

void
dt_release_leftovers(List *shards)
{
	Oid holder = holder_of_leftovers();
	List *leftovers;
	List *found;

	if (leftovers_on(shards, dt_parts_load(holder)) == NIL || !dt_state_lock(holder, false))
		return;
	leftovers = dt_parts_load(holder);
	found = leftovers_on(shards, leftovers);
	dt_parts_store(holder, list_difference_ptr(leftovers, found));
	dt_release_at_commit(holder, found);
}
