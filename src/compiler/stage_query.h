/*
 * stage_query.h
 *		The table of a stage, and the queries that compute its rows.
 */
#ifndef DT_COMPILER_STAGE_QUERY_H
#define DT_COMPILER_STAGE_QUERY_H

#include "access/tupdesc.h"

#include "compiler/op.h"

/* The name under which a rescan reads its groups. */
#define DT_TOUCHED_GROUPS "touched_groups"

/* Functions take no more arguments than this, so hashes cover only the first columns. */
#define DT_MAX_HASHED_COLUMNS FUNC_MAX_ARGS

extern TupleDesc dt_stage_desc(DtStage *stage);

/* The shape of DT_TOUCHED_GROUPS: the first columns of the stage, through its keys. */
extern TupleDesc dt_stage_keys_desc(DtStage *stage);

/* Whether values that the type's equality finds equal always have the same image. */
extern bool dt_type_has_one_spelling(Oid type, int32 typmod, Oid collation);

/* Computes all rows of the stage. */
extern Query *dt_stage_query_all(DtStage *stage);

/* Computes the touched groups, in all of which exactly the keys "null_keys" (from 0) are NULL. */
extern Query *dt_stage_query_touched(DtStage *stage, Bitmapset *null_keys, double ngroups);

/* Likewise, with NULLs anywhere.  No index can serve this one. */
extern Query *dt_stage_query_touched_by_hash(DtStage *stage, double ngroups);

#endif
