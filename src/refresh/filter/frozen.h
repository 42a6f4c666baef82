/*
 * frozen.h
 *		Which rows of a dynamic table are frozen.
 *
 * Call these inside dt_settings_enter().
 */
#ifndef DT_FILTER_FROZEN_H
#define DT_FILTER_FROZEN_H

#include "catalog/definition.h"
#include "catalog/private.h"
#include "catalog/state.h"
#include "compiler/tree/clock.h"
#include "refresh/rows/row_expr.h"

/* The private keys of this module begin so. */
#define DT_FROZEN_KEYS "frozen."

typedef struct DtRegion
{
	DtInstant instant; /* what the predicate takes for the current time and the watermark */
	Expr *predicate;   /* at that instant, as in binding/condition.h */
	DtRowExpr *test;   /* the same, ready to be evaluated */
	bool is_bounded;   /* see dt_region_is_bounded() */
	Expr *growing;	   /* the predicate as written, if it reads the clock; or NULL */
} DtRegion;

/* The region as of the last refresh.  NULL if there is none, or it is not in force yet. */
extern DtRegion *dt_frozen_region(const DtDefinition *definition, const DtState *state);

/*
 * Likewise at the start of a refresh, on its snapshot.  A region without rows gives way to a
 * subscription's initial copy; the state, which the caller need not store, then asks for a rebuild.
 * "watermark" is the one that the refresh is to reach.
 */
extern DtRegion *dt_frozen_begin(const DtDefinition *definition, DtState *state,
								 TimestampTz watermark);

extern DtRegion *dt_frozen_region_at(const DtDefinition *definition, DtInstant instant);

/* "region" may be NULL. */
extern bool dt_frozen_contains(DtRegion *region, Datum *values, bool *nulls);

/* The stored rows in a region that the active snapshot sees. */
extern int64 dt_frozen_count(Oid relid, DtRegion *region);

/* Has a table or a partition no row, counting all that are committed and this transaction's? */
extern bool dt_frozen_has_no_rows(Oid relid);

/* The state's instant, or that of the state that was dumped.  Needs no settings. */
extern DtInstant dt_frozen_instant(const DtState *state);

/* These two change the state, which the caller must store.  A time of 0 is no instant. */
extern void dt_frozen_set_instant(DtState *state, DtInstant instant);

/* Puts a new region in force, unless the table has yet to get what a subscription is copying. */
extern void dt_frozen_enforce(DtState *state, DtInstant instant);

/* Is the region waiting for its rows to arrive, which no write to a source need announce? */
extern bool dt_frozen_is_deferred(const DtState *state);

/*
 * Is it known that no row was erased from the region, or left out of it by a backfill?  It is
 * noted only of regions that are not bounded.  To note it, hold a lock that keeps erasers out.
 */
extern bool dt_frozen_is_complete(Oid relid);
extern void dt_frozen_note_complete(Oid relid, bool complete);

/* Gives the private data by which a restore knows each region's instant.  Needs no settings. */
extern void dt_frozen_dump(DtPrivateFunction receive, void *arg);

/*
 * Moves the region to a refresh's data timestamp and watermark.  Returns whether
 * that changed the state, which the caller must then store.  "region" is the one that
 * the refresh began with, or NULL.
 */
extern bool dt_frozen_advance(const DtDefinition *definition, DtRegion *region, DtState *state,
							  DtInstant instant);

#endif
