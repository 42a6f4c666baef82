/*
 * frozen.h
 *		Which rows of a dynamic table are frozen.
 *
 * Call these inside dt_settings_enter().
 */
#ifndef DT_SCREEN_FROZEN_H
#define DT_SCREEN_FROZEN_H

#include "catalog/definition.h"
#include "catalog/state.h"
#include "refresh/apply/formula.h"

typedef struct DtRegion
{
	TimestampTz instant; /* what the predicate takes for the current time */
	Expr *predicate;	 /* at that instant, as in binding/condition.h */
	DtFormula *formula;
	Expr *growing; /* the predicate as written, if it reads the clock; or NULL */
} DtRegion;

/* The region as of the last refresh.  NULL if there is none, or the table is yet to be filled. */
extern DtRegion *dt_frozen_region(const DtDefinition *definition, const DtState *state);

extern DtRegion *dt_frozen_region_at(const DtDefinition *definition, TimestampTz instant);

/* "region" may be NULL. */
extern bool dt_frozen_contains(DtRegion *region, Datum *values, bool *nulls);

/* The stored rows in a region that the active snapshot sees. */
extern int64 dt_frozen_count(Oid relid, DtRegion *region);

/*
 * Moves the region to a refresh's data timestamp.  Returns whether that changed
 * the state, which the caller must then store.  "region" is the one that the refresh
 * began with, or NULL.
 */
extern bool dt_frozen_advance(const DtDefinition *definition, DtRegion *region, DtState *state,
							  TimestampTz instant, bool scheduled);

#endif
