/*
 * state.h
 *		What the rows of a dynamic table were computed from.
 *
 * Every dynamic table has a state.  To change it, hold the refresh lock, or a
 * lock on the table that conflicts with RowExclusiveLock.
 */
#ifndef DT_CATALOG_STATE_H
#define DT_CATALOG_STATE_H

#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* What earlier refreshes tell of the next one's cost; see refresh/delta/costs.c.  0 is unknown. */
typedef struct DtKnownCosts
{
	float4 query_work;	   /* of the queries of the last rebuild */
	float4 source_rows;	   /* in all sources at that time */
	float4 costly_changes; /* so many changes were found too late to cost more than a rebuild */
} DtKnownCosts;

typedef struct DtState
{
	Oid relid;
	bool initialized;
	TimestampTz data_timestamp; /* 0 if unknown, as after a restore */
	TimestampTz frozen_as_of; /* the time of its frozen region, or 0; see refresh/filter/frozen.c */
	uint64 fingerprint;		  /* of the query, and of all that decides its result */
	Oid locator;			  /* the index by which a refresh finds rows */
	Bitmapset *key; /* the attribute numbers that identify a row, or NULL if none are known */
	bool incremental;
	char *mode_reason;	  /* why the query, or a part of it, is not; or NULL */
	char *rebuild_reason; /* why the next refresh must start over, or NULL */
	uint64 origin;	 /* dt_version_origin() of all its derived state; 0 stores the present one */
	bytea *position; /* how far it has read its logs, as capture/position.c has it; or NULL */
	DtKnownCosts costs;
	struct DtWatermarkState *watermark; /* NULL if it has none; see watermark.h */
} DtState;

/*
 * Takes the refresh lock, then RowExclusiveLock on the table, until the end of
 * the transaction.  The table may be gone by then.  Without "wait", returns
 * false if either is taken.
 */
extern bool dt_state_lock(Oid relid, bool wait);

/* NULL if there is no such dynamic table. */
extern DtState *dt_state_load(Oid relid);
extern List *dt_state_load_all(void); /* but for those of fragments; see fragment/registry.h */
extern void dt_state_store(const DtState *state);

/* The state that goes with the rows that the active snapshot sees, or NULL. */
extern DtState *dt_state_load_visible(Oid relid);

/* The OIDs of the dynamic tables in this database. */
extern List *dt_state_all_tables(void);

/*
 * Tells the scheduler and every cached plan that rows about the table have changed in our
 * catalogs, and makes those visible.  The table may be gone.
 */
extern void dt_state_announce(Oid relid);

/* Makes the next refresh start over. */
extern void dt_state_invalidate(Oid relid, const char *reason);

/* The relations that a dynamic table read when last compiled, also through views. */
extern List *dt_state_inputs(Oid relid);

/* The dynamic tables that read a relation. */
extern List *dt_state_consumers(Oid input);

/* Returns whether they differ from the stored ones. */
extern bool dt_state_store_inputs(Oid relid, List *inputs);

extern void dt_state_forget(Oid relid);

#endif
