/*
 * inspect_stage.c
 *		Add what decides a stage's rows to the fingerprint.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "compat.h"
#include "compiler/passes/passes.h"
#include "compiler/tree/stage.h"

void
dt_inspect_stage(DtStage *stage, DtInspection *inspection)
{
	const DtStageKind *kind = stage->kind;

	dt_inspect_number(inspection, hash_bytes((const uint8 *) kind->name, (int) strlen(kind->name)));
	dt_inspect(inspection,
			   (Node *) list_make2(kind->fingerprint != NULL ? kind->fingerprint(stage) : NIL,
								   stage->keep));
	foreach_ptr(DtStageColumn, column, stage->stored)
	{
		DtObstacle *unstable = inspection->unstable;
		int nrelations = list_length(inspection->relations);

		dt_inspect_number(inspection, column->rule);
		dt_inspect(inspection, (Node *) column->expr);
		if (column->rule == DT_RULE_ONCE)
		{
			inspection->unstable = unstable;
			inspection->relations = list_truncate(inspection->relations, nrelations);
		}
	}
}
