/*
 * probe.c
 *		Queries for the first rows of each touched key of a stage's input, from an index.
 */
#include "postgres.h"

#include "compat.h"
#include "compiler/queries/probe.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/ordered.h"

/* Without an index, each key would cost a scan. */
static bool
has_source_index(DtStage *stage, List *order, bool *backward)
{
	List *keys = dt_stage_key_values(stage);
	DtOrderedLookup *lookup = dt_ordered_lookup(stage->input, keys, order);

	return lookup != NULL && dt_ordered_match(lookup, backward) > 0;
}

static Expr *
touched_value(DtStage *stage, AttrNumber attnum, int levels_up)
{
	Var *value = dt_builder_var(1, dt_stage_keys_desc(stage), attnum);

	value->varlevelsup = levels_up;
	return (Expr *) value;
}

/* The hash is no column of the input, so its condition goes where the table is read. */
static void
join_sorted(DtBuilder *nested, DtStage *stage, const DtTouched *touched)
{
	Query *rows = dt_builder_current(nested, stage->input);
	Var *hash = dt_builder_var(1, dt_stage_keys_desc(stage), DT_STAGE_HASH);

	dt_builder_where(&(DtBuilder){rows},
					 dt_expr_equal((Expr *) hash,
								   touched != NULL ? touched_value(stage, DT_STAGE_HASH, 2) :
													 dt_expr_bigint(0)));
	(void) dt_builder_join_query(nested, rows, dt_op_change_columns(stage->input));
}

DtBuilder *
dt_probe_begin(DtBuilder *builder, DtStage *stage, List *order, const DtTouched *touched)
{
	DtStage *sorted = dt_sorted_below(stage);
	DtBuilder *nested = dt_builder_nested(builder);

	if (sorted != NULL ? !equal(sorted->order, order) : !has_source_index(stage, order, NULL))
		return NULL;
	if (touched != NULL && builder->query->rtable == NIL)
		(void) dt_builder_add_rows(builder,
								   touched->keys->name,
								   dt_stage_keys_desc(stage),
								   touched->keys->count);
	if (sorted != NULL)
		join_sorted(nested, stage, touched);
	else
		dt_builder_join(nested, stage->input);

	foreach_ptr(DtStageColumn, key, touched != NULL ? stage->keys : NIL)
	{
		Expr *value = dt_builder_expr(nested, key->expr);

		dt_builder_where(nested,
						 bms_is_member(foreach_current_index(key), touched->null_keys) ?
							 dt_expr_is_null(value) :
							 dt_expr_compare(key->clause->eqop,
											 value,
											 touched_value(stage, key->attnum, 1)));
	}
	return nested;
}

/* The planner does not know that IS NULL leaves one value, so such a key must be sorted by. */
void
dt_probe_sort(DtBuilder *nested, DtStage *stage, List *order, const DtTouched *touched)
{
	List *clauses = NIL;
	bool backward = false;

	if (touched != NULL && !bms_is_empty(touched->null_keys) && dt_sorted_below(stage) == NULL &&
		has_source_index(stage, order, &backward))
	{
		for (int i = -1; (i = bms_next_member(touched->null_keys, i)) >= 0;)
		{
			Var *key = castNode(Var, ((DtStageColumn *) list_nth(stage->keys, i))->expr);
			SortGroupClause *clause = dt_expr_default_clause(key->vartype);

			clause->tleSortGroupRef = key->varattno;
			clauses = lappend(clauses, backward ? dt_expr_reverse_clause(clause) : clause);
		}
	}
	nested->query->sortClause = dt_stage_query_order(nested, stage, list_concat(clauses, order));
}
