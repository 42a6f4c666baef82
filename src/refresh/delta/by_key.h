/*
 * by_key.h
 *		Go through the changes of a stage's input a key at a time.
 */
#ifndef DT_DELTA_BY_KEY_H
#define DT_DELTA_BY_KEY_H

#include "refresh/delta/stage_table.h"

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

/* Ends "input", which is from dt_stage_input_netter(). */
extern void dt_by_key_visit(DtStageTable *table, DtNetter *input, DtKeyVisitor visitor);

#endif
