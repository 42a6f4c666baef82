/*
 * rescan.c
 *		Compute a stage's rows again, for some of its keys.
 *
 * No index serves IS NOT DISTINCT FROM, so keys are sorted by which of their
 * columns are NULL, and each pattern gets a query with "=" and IS NULL.
 */
#include "postgres.h"

#include "compiler/queries/stage_query.h"
#include "refresh/delta/rescan.h"
#include "refresh/rows/execute.h"

/* Past this many patterns, one scan does the rest. */
#define MAX_NULL_PATTERNS 4

typedef struct Pattern
{
	Bitmapset *null_keys;
	DtRows *keys;
} Pattern;

struct DtRescan
{
	DtStage *stage;
	const DtRun *run;
	MemoryContext context;
	Pattern patterns[MAX_NULL_PATTERNS + 1]; /* the last takes any */
	int npatterns;
};

DtRescan *
dt_rescan_create(DtStageState *state)
{
	DtRescan *rescan = palloc0(sizeof(DtRescan));

	rescan->stage = state->stage;
	rescan->run = state->run;
	rescan->context = CurrentMemoryContext;
	return rescan;
}

void
dt_rescan_add(DtRescan *rescan, Datum *values, bool *nulls)
{
	Bitmapset *null_keys = NULL;
	int i = 0;

	for (int key = 0; key < list_length(rescan->stage->keys); key++)
		if (nulls[DT_STAGE_HASH + key])
			null_keys = bms_add_member(null_keys, key);

	while (i < Min(rescan->npatterns, MAX_NULL_PATTERNS) &&
		   !bms_equal(rescan->patterns[i].null_keys, null_keys))
		i++;
	if (i == rescan->npatterns)
	{
		MemoryContext caller = MemoryContextSwitchTo(rescan->context);

		rescan->patterns[rescan->npatterns++] =
			(Pattern){bms_copy(null_keys), dt_rows_create(dt_stage_keys_desc(rescan->stage))};
		MemoryContextSwitchTo(caller);
	}
	dt_rows_add(rescan->patterns[i].keys, values, nulls);
}

int64
dt_rescan_run(DtRescan *rescan, DtSink sink)
{
	int64 nkeys = 0;

	for (int i = 0; i < rescan->npatterns; i++)
	{
		Pattern *pattern = &rescan->patterns[i];
		QueryEnvironment *env = create_queryEnv();
		DtTouched touched = {dt_rows_name(env, "touched", pattern->keys),
							 pattern->null_keys,
							 i == MAX_NULL_PATTERNS};

		if (rescan->stage->keys == NIL)
			dt_execute_whole(dt_run_bind(rescan->run, dt_stage_query_all(rescan->stage)), sink);
		else
			dt_execute_delta(dt_run_bind(rescan->run,
										 dt_stage_query_touched(rescan->stage, &touched)),
							 env,
							 sink);
		nkeys += pattern->keys->count;
		dt_rows_end(pattern->keys);
	}
	return nkeys;
}
