/*
 * group.h
 *		Work out a group's new row in a stage from its old row and its changes.
 *
 * A group lives in the memory context that was current at its creation.
 */
#ifndef DT_DELTA_GROUP_H
#define DT_DELTA_GROUP_H

#include "compiler/tree/stage.h"
#include "refresh/rows/netter.h"

/* What all groups of a stage share. */
typedef struct DtGroupRules DtGroupRules;

typedef struct DtGroup
{
	DtGroupRules *rules;
	MemoryContext context;
	Datum *values; /* the stage's row */
	bool *nulls;
	bool is_new;
	bool lost_rows;
	struct Accumulator *accumulators;
} DtGroup;

typedef enum DtGroupOutcome
{
	DT_GROUP_KNOWN, /* its values are right */
	DT_GROUP_EMPTY,
	DT_GROUP_UNKNOWN /* only its keys and its row count are; read its rows again */
} DtGroupOutcome;

extern DtGroupRules *dt_group_rules(DtStage *stage);

/* From the stage's row, whose values must outlive the group; or, given none, from a change. */
extern DtGroup *dt_group_create(DtGroupRules *rules, Datum *values, bool *nulls, DtChange *change);

/* The changes must have been netted. */
extern void dt_group_add(DtGroup *group, DtChange *change);

extern DtGroupOutcome dt_group_finish(DtGroup *group);

#endif
