/*
 * plan_cache.h
 *		The compiled queries that this process keeps from one refresh to the next.
 *
 * What these functions return lasts as long as the current memory context, even if the
 * cache lets go of it meanwhile.
 */
#ifndef DT_REFRESH_PLAN_CACHE_H
#define DT_REFRESH_PLAN_CACHE_H

#include "compiler/compile.h"

typedef struct DtCachedPlan
{
	const DtDefinition *definition;
	const DtPlan *plan;
	List *upstream;			 /* OIDs of the dynamic tables among the plan's inputs */
	bool may_have_watermark; /* it declares one, or one of those may have one */

	/* Set by dt_plan_cache_note_prepared(). */
	bool is_prepared;
	List *logs;
} DtCachedPlan;

/* Read this before loading a definition that is to be compiled. */
extern uint64 dt_plan_cache_clock(void);

/*
 * Like dt_compile(), in the table's refresh mode.  Keeps the plan if invalidations can tell
 * when it is out of date.
 */
extern DtCachedPlan *dt_plan_cache_compile(const DtDefinition *definition, Query *query,
										   uint64 clock);

/* The table's plan, or NULL.  Takes no lock, so use the plan only after dt_plan_cache_lock(). */
extern DtCachedPlan *dt_plan_cache_find(Oid relid);

/* Takes the locks that compiling would.  Returns false if the plan is out of date by then. */
extern bool dt_plan_cache_lock(DtCachedPlan *cached);

/* Records that a refresh need not prepare the table again while these logs stay as they are. */
extern void dt_plan_cache_note_prepared(DtCachedPlan *cached, List *logs);

/* The dynamic tables among a plan's inputs. */
extern List *dt_plan_upstream(const DtPlan *plan);

#endif
