/*
 * target.h
 *		A dynamic table, seen as the output columns of its query.
 *
 * The two differ where a replaced query has left dropped columns behind.
 */
#ifndef DT_APPLY_TARGET_H
#define DT_APPLY_TARGET_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "refresh/rows/image.h"
#include "refresh/rows/netter.h"
#include "refresh/rows/row_expr.h"

typedef struct DtTarget
{
	Relation rel;
	int ncolumns;
	AttrNumber *attnums; /* of each output column */
	List *columns;		 /* Vars of the table, as varno 1 */
	TupleDesc changes_desc;
	DtImageType *types;
	int key_column; /* of the output, from 0, by which it is partitioned; or -1 */
} DtTarget;

/* The caller holds a lock. */
extern DtTarget *dt_target_open(Oid relid);
extern void dt_target_close(DtTarget *target);

#define dt_target_is_partitioned(target) ((target)->key_column >= 0)

/* Of a row that is given by its output columns. */
extern NullableDatum dt_target_partition_key(const DtTarget *target, Datum *values, bool *nulls);

/*
 * The partition in which such a row is, or would be; InvalidOid if there is none.  So a row's
 * values and its tid are enough to find it.  A partition can be opened as a target too.
 */
extern Oid dt_target_partition(const DtTarget *target, Datum *values, bool *nulls);

/* Puts a row's output columns in a slot of the table, and returns that. */
extern TupleTableSlot *dt_target_store(DtTarget *target, TupleTableSlot *slot, Datum *values,
									   bool *nulls);

/* Gives each row that the active snapshot sees, whatever its row security, with its tid. */
extern void dt_target_scan(Oid relid, DtNetFunction receive, void *arg);

/* Subtracts those rows, but for the ones that "spared" is true of, unless it is NULL. */
extern void dt_target_subtract_rows(DtTarget *target, DtNetter *netter, DtRowExpr *spared);

/* The output columns, from 0, that an index's entries depend on. */
extern Bitmapset *dt_target_index_columns(DtTarget *target, Relation index);

/* The output columns, from 0, that have these attribute numbers. */
extern Bitmapset *dt_target_output_columns(DtTarget *target, const Bitmapset *attnums);

/* Hashes the images of these output columns, from 0. */
extern DtHasher *dt_target_hasher(DtTarget *target, const Bitmapset *columns);

#endif
