/*
 * inspect_stage.c
 *		Add what decides a stage's rows to the fingerprint.
 */
#include "postgres.h"

#include "compiler/passes/passes.h"
#include "compiler/tree/stage.h"

void
dt_inspect_stage(DtStage *stage, DtInspection *inspection)
{
	ListCell *cell;

	dt_inspect_number(inspection, stage->kind);
	dt_inspect_number(inspection, stage->limit);
	dt_inspect_number(inspection, stage->offset);
	dt_inspect_number(inspection, stage->with_ties);
	dt_inspect(inspection, (Node *) list_make3(stage->windows, stage->order, stage->keep));
	foreach(cell, stage->stored)
	{
		DtStageColumn *column = lfirst(cell);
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
