/*
 * percentile.c
 *		What a call of percentile_cont() or percentile_disc() asks for.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "base/catalog.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/percentile.h"

bool
dt_percentile_describe(Aggref *aggregate, DtPercentile *percentile)
{
	Oid function = aggregate->aggfnoid;
	Const *fractions;

	*percentile = (DtPercentile){function == F_PERCENTILE_CONT_FLOAT8_FLOAT8 ||
								 function == F_PERCENTILE_CONT__FLOAT8_FLOAT8 ||
								 function == F_PERCENTILE_CONT_FLOAT8_INTERVAL ||
								 function == F_PERCENTILE_CONT__FLOAT8_INTERVAL ||
								 function ==
									 dt_catalog_function(DT_SNOWFLAKE_SCHEMA, "exact_percentile")};
	if (!percentile->is_continuous && function != F_PERCENTILE_DISC_FLOAT8_ANYELEMENT &&
		function != F_PERCENTILE_DISC__FLOAT8_ANYELEMENT)
		return false;
	fractions = dt_expr_constant(linitial(aggregate->aggdirectargs));
	if (fractions == NULL)
		return false;

	if (fractions->consttype == FLOAT8OID)
	{
		percentile->nfractions = 1;
		percentile->fractions = &fractions->constvalue;
		percentile->nulls = &fractions->constisnull;
	}
	else
	{
		percentile->array = DatumGetArrayTypeP(fractions->constvalue);
		deconstruct_array(percentile->array,
						  FLOAT8OID,
						  sizeof(float8),
						  FLOAT8PASSBYVAL,
						  TYPALIGN_DOUBLE,
						  &percentile->fractions,
						  &percentile->nulls,
						  &percentile->nfractions);
	}

	for (int i = 0; i < percentile->nfractions; i++)
	{
		float8 fraction = percentile->nulls[i] ? 0 : DatumGetFloat8(percentile->fractions[i]);

		if (!(fraction >= 0 && fraction <= 1))
			return false;
	}
	return true;
}
