/*
 * leaders.h
 *		The rows that a LIMIT stage keeps for one key, followed through changes.
 */
#ifndef DT_DELTA_LEADERS_H
#define DT_DELTA_LEADERS_H

#include "refresh/delta/stage_table.h"

typedef struct DtLeaderRules DtLeaderRules;
typedef struct DtLeaders DtLeaders;

/* NULL unless the stage keeps a limited number of rows.  "desc" is its columns and a weight. */
extern DtLeaderRules *dt_leaders_rules(DtStage *stage, TupleDesc desc);

/* Reads the rows with the key of a change.  All that follows stays in the current context. */
extern DtLeaders *dt_leaders_open(DtLeaderRules *rules, DtStageTable *table, DtChange *change);

/* Takes a change of the input with that key.  Returns false if it cannot affect the rows. */
extern bool dt_leaders_add(DtLeaders *leaders, DtChange *change);

/*
 * Gives the key's new rows, with weights, or returns false if they do not follow from
 * the changes.
 */
extern bool dt_leaders_finish(DtLeaders *leaders, DtSink sink);

#endif
