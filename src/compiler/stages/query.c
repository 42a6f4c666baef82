/*
 * query.c
 *		The stage that holds the rows of a subquery for which there is no rule.
 */
#include "postgres.h"

#include "compiler/queries/stage_query.h"
#include "compiler/stages/kinds.h"

const DtStageKind dt_query_stage = {
	.name = "query",
	.size = sizeof(DtStage),
	.can_discard = true,
	.lay_out = dt_stage_store_columns,
	.query = dt_stage_query_plain,
};
