/*
 * stage_query.h
 *		The table of a stage, and the queries that compute its rows.
 */
#ifndef DT_QUERIES_STAGE_QUERY_H
#define DT_QUERIES_STAGE_QUERY_H

#include "access/tupdesc.h"

#include "compiler/queries/builder.h"
#include "compiler/tree/stage.h"

/* The keys whose rows are to be computed, shaped like the stage through its last key. */
typedef struct DtTouched
{
	const DtNamedRows *keys;
	Bitmapset *null_keys; /* exactly these, from 0, are NULL in all of them */
	bool any_nulls;		  /* or else nothing is known, and no index can serve */
} DtTouched;

extern TupleDesc dt_stage_desc(DtStage *stage);
extern TupleDesc dt_stage_keys_desc(DtStage *stage);

/* The hash of a row of a stage that computes values once. */
extern Expr *dt_stage_inputs_hash(List *inputs);

/* For each column of the table, the reader's Var for it, or NULL. */
extern List *dt_stage_table_columns(DtOp *reader);

extern Query *dt_stage_query_all(DtStage *stage);
extern Query *dt_stage_query_touched(DtStage *stage, const DtTouched *touched);

#endif
