/*
 * table.h
 *		Find and write the rows of a stage, and collect the changes for its readers.
 */
#ifndef DT_STAGES_TABLE_H
#define DT_STAGES_TABLE_H

#include "executor/tuptable.h"

#include "refresh/rows/netter.h"
#include "refresh/run/run.h"

typedef struct DtStageTable DtStageTable;

/* Nets the changes of a stage's input.  Those whose keys have the same hash come out together. */
extern DtNetter *dt_stage_input_netter(DtStage *stage);

/* Where a column of the stage's input is in those changes, from 0. */
#define dt_stage_input_index(stage, column) bms_member_index((stage)->input->used, column)

/* Hashes those changes as dt_stage_inputs_hash() does. */
extern DtHasher *dt_stage_image_hasher(DtStage *stage);

/* The columns of the stage's table, and then a weight. */
extern TupleDesc dt_stage_table_changes_desc(DtStage *stage);

/*
 * Opens an attached stage on the active snapshot, in the current memory context.  If the run has
 * an overlay, the writes go to a new one of the stage, so it may be opened only once.
 */
extern DtStageTable *dt_stage_table_open(DtStageState *state);

/* Likewise any number of times, only to read it.  What an overlay holds is not seen. */
extern DtStageTable *dt_stage_table_open_to_read(DtStageState *state);

/* Sends its changes to a sink instead, as they are made, with these columns (Vars of a reader). */
extern void dt_stage_table_divert(DtStageTable *table, List *columns, DtSink sink);

/* Returns the stage's own changes, netted, which the caller must end.  Keeps the lock. */
extern DtRows *dt_stage_table_close(DtStageTable *table);

/* The open relation, and its index that starts with the hash. */
extern Relation dt_stage_table_relation(DtStageTable *table);
extern Relation dt_stage_table_index(DtStageTable *table);

/*
 * Makes a virtual slot, which starts with the table's columns, hold a change: its hash, and the
 * columns that pass its values through.  The others are NULL.  No value is copied.
 */
extern void dt_stage_table_spread(DtStageTable *table, DtChange *change, TupleTableSlot *row);

/* For two such rows, deformed. */
extern bool dt_stage_table_same_key(DtStageTable *table, TupleTableSlot *a, TupleTableSlot *b);

/*
 * The rows with the key of a change, as they were when the table was opened; then NULL.
 * Each lasts until the next call of either.  A change without values finds all with its hash.
 */
extern TupleTableSlot *dt_stage_table_first(DtStageTable *table, DtChange *change);
extern TupleTableSlot *dt_stage_table_next(DtStageTable *table, DtChange *change);

/* Has later lookups see what was written so far.  Not for an overlay. */
extern void dt_stage_table_show_writes(DtStageTable *table);

/* "old" must have its tid.  These leak memory into the current context. */
extern void dt_stage_table_insert(DtStageTable *table, Datum *values, bool *nulls);
extern void dt_stage_table_update(DtStageTable *table, HeapTuple old, Datum *values, bool *nulls);
extern void dt_stage_table_delete(DtStageTable *table, HeapTuple old);

/* The start of what a visitor keeps for a key: a row of the stage that has the key. */
typedef struct DtOpenKey
{
	Datum *values;
	bool *nulls;
} DtOpenKey;

/*
 * "open" gets a key's first change, and "add" each of them.  "open" and "close" run
 * in a memory context that lasts until the key is closed.  When one key is closed,
 * all that are open have had their last change.
 */
typedef struct DtKeyVisitor
{
	DtOpenKey *(*open)(DtChange *change, void *arg);
	void (*add)(DtOpenKey *key, DtChange *change, void *arg);
	void (*close)(DtOpenKey *key, void *arg);
	void *arg;
} DtKeyVisitor;

/* Goes through "input", from dt_stage_input_netter(), a key at a time, and ends it. */
extern void dt_stage_table_visit_keys(DtStageTable *table, DtNetter *input, DtKeyVisitor visitor);

#endif
