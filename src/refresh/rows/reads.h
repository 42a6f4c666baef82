/*
 * reads.h
 *		Count the rows that a refresh reads.
 */
#ifndef DT_ROWS_READS_H
#define DT_ROWS_READS_H

#include "nodes/execnodes.h"

typedef struct DtReads
{
	List *relids; /* tables and their indexes */
	int64 before; /* what had been read of each when it was added */
	List *tables; /* likewise for each table by itself, as DtTableReads */
} DtReads;

typedef struct DtTableReads
{
	Oid relid;
	int64 scanned; /* by sequential scans */
	int64 total;   /* also through its indexes */
} DtTableReads;

/* The count must end in the same transaction. */
extern DtReads dt_reads_begin(void);

/* From now on, counts the reads of a table that is not counted yet, and of its indexes. */
extern void dt_reads_add(DtReads *reads, Oid relid);

/* Counts all reads of a relation that was created since the count began, if it was. */
extern void dt_reads_add_new(DtReads *reads, Oid relid);

/* The rows read so far, or -1 if PostgreSQL is not counting. */
extern int64 dt_reads_count(const DtReads *reads);

/* What this process has read so far of a table, with its partitions and children if "inherit". */
extern DtTableReads dt_reads_count_table(const DtReads *reads, Oid relid, bool inherit);

/* Takes in reads of a table's own partitions, which are too many to be added beforehand. */
extern void dt_reads_note(int64 nrows);

/* Takes in what parallel workers read for a finished query, which had INSTRUMENT_ROWS. */
extern void dt_reads_note_workers(PlanState *plan);

#endif
