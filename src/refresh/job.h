/*
 * job.h
 *		The refresh of one dynamic table, whose refresh lock the caller holds.
 */
#ifndef DT_REFRESH_JOB_H
#define DT_REFRESH_JOB_H

#include "catalog/definition.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "history/history.h"
#include "refresh/plan_cache.h"
#include "refresh/shards/shards.h"

typedef struct DtJob
{
	DtDefinition *definition;
	DtState *state; /* as of dt_job_load() or dt_job_prepare() */
	bool force_full;
	bool redacts;		/* the client is not the owner, and must see no message */
	bool retyped;		/* preparing changed its columns, so its consumers must be prepared again */
	bool follows_clock; /* it can have work to do though nothing was written */
	List *inherits_from; /* the inputs whose watermarks can give it work too */
	DtHistoryEntry entry;
	uint64 clock; /* of the plan cache, from before the definition was loaded */
	DtCachedPlan *cached;
	const DtPlan *plan;
	DtFeed *feed;
	DtShardReader *reader;	 /* NULL unless the plan has copies */
	TimestampTz *read_ahead; /* from dt_job_read_ahead(), or NULL */
} DtJob;

/* The table's owner and settings, and a line of context for errors. */
typedef struct DtJobScope
{
	DtSavedUser user;
	ErrorContextCallback error_context;
} DtJobScope;

extern void dt_job_enter(DtJob *job, DtJobScope *scope);
extern void dt_job_leave(DtJobScope *scope);

/* Compiles a query in the table's refresh mode, which may refuse it.  Call it as the owner. */
extern DtPlan *dt_job_compile(const DtDefinition *definition, Query *query);

/*
 * The same check for a table that exists.  One that a source's policy may stand in the way of is
 * recomputed, whatever its mode: if its refreshes failed, it would keep what the policy hides.
 */
extern void dt_job_check_plan(const DtDefinition *definition, const DtPlan *plan);

/* Is the table's derived state from before an upgrade?  "state" may be NULL. */
extern bool dt_job_is_outdated(const DtState *state);

/* If so, binds its query and has the next refresh rebuild the rest.  Call it as the owner. */
extern void dt_job_upgrade(const DtDefinition *definition);

/* Loads the state and definition of entry.relid.  Returns false if that is no dynamic table. */
extern bool dt_job_load(DtJob *job);

/* Before the snapshot: finds or compiles the plan, locks its sources and sees to their capture. */
extern void dt_job_prepare(DtJob *job);

/* The present state of a prepared table. */
extern DtState *dt_job_state(DtJob *job);

/* Reads the shards for its watermark, before an earlier table fetches its rows from them. */
extern void dt_job_read_ahead(DtJob *job);

/* Refreshes the table on the active snapshot, completes the entry and records it. */
extern void dt_job_run(DtJob *job);

#endif
