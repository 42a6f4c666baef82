/*
 * overlay.h
 *		Changes to a dynamic table or a stage that are held instead of written.
 *
 * A run that is given an overlay writes to that in place of the table.  Once it is
 * complete, the scans of a fresh read see the table through it.
 */
#ifndef DT_APPLY_OVERLAY_H
#define DT_APPLY_OVERLAY_H

#include "executor/tuptable.h"
#include "utils/tuplestore.h"

#include "capture/capture.h"

typedef struct DtRowId
{
	Oid partition; /* InvalidOid in a plain table */
	ItemPointerData tid;
} DtRowId;

typedef struct DtOverlay
{
	Oid relid;
	TupleDesc desc;
	bool complete;
	bool removes_all;
	Tuplestorestate *added;
	int64 nadded;
	DtRowId *removed; /* sorted once complete */
	int64 nremoved;
	int64 capacity;
} DtOverlay;

/* It belongs to the present memory context and resource owner.  The caller holds a lock. */
extern DtOverlay *dt_overlay_create(Oid relid);
extern void dt_overlay_end(DtOverlay *overlay);

/* A row is given by its live columns. */
extern void dt_overlay_add(DtOverlay *overlay, const Datum *values, const bool *nulls);
extern void dt_overlay_remove(DtOverlay *overlay, DtRowId row);
extern void dt_overlay_clear(DtOverlay *overlay);
extern void dt_overlay_complete(DtOverlay *overlay);

/* The rest need a complete overlay.  This one takes NULL too. */
extern int64 dt_overlay_size(const DtOverlay *overlay);
extern bool dt_overlay_removes(const DtOverlay *overlay, DtRowId row);

/* Makes it hold all rows itself, so that a scan on any snapshot gets those of the active one. */
extern void dt_overlay_take_over(DtOverlay *overlay);

/* Delivers it as changes to a source, with these attributes. */
extern void dt_overlay_read(DtOverlay *overlay, Bitmapset *columns, DtChangeFunction deliver,
							void *arg);

#endif
