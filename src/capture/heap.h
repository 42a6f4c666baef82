/*
 * heap.h
 *		Read a source's columns from the file of one of its members, present or former.
 */
#ifndef DT_CAPTURE_HEAP_H
#define DT_CAPTURE_HEAP_H

#include "capture/batch.h"
#include "capture/capture.h"
#include "capture/kept_file.h"
#include "capture/log_trigger.h"

typedef struct DtHeap
{
	Oid relid;		/* the table, or the relation that keeps its file; locked */
	TupleDesc desc; /* good only for finding values in its tuples */
	Oid toast_id;	/* in the pointers to its out-of-line values */
	Oid toast;		/* the relation that holds those now */

	/* For each wanted column. */
	int ncolumns;
	AttrNumber *attnums;	/* 0 if no tuple has it */
	NullableDatum *missing; /* its value in a tuple that ends before it */
} DtHeap;

/* Nodes that say how the table stores the map's columns.  They can outlive the table. */
extern List *dt_heap_describe(Relation rel, const DtColumnMap *map);

/* Each of these returns NULL if the relation is gone, or does not have the wanted columns. */
extern DtHeap *dt_heap_of_table(Oid relid, const DtColumnMap *map, Oid source,
								const DtLayout *wanted);
extern DtHeap *dt_heap_of_kept(const DtKeptFile *kept, List *description, Oid source,
							   const DtLayout *wanted);

/* A wanted column, from 0, of one of its tuples.  The value may be out of line. */
extern Datum dt_heap_value(const DtHeap *heap, HeapTuple row, int column, bool *isnull);

/* Delivers the rows that the active snapshot sees, with no value out of line. */
extern void dt_heap_scan(const DtHeap *heap, int weight, DtChangeFunction deliver, void *arg);

/* About how many rows a table has.  It is 0 only if the table has no pages. */
extern int64 dt_heap_estimate_rows(Relation rel);

#endif
