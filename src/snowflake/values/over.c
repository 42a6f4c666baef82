/*
 * over.c
 *		Calls over another window than they were given, and windows within windows.
 */
#include "postgres.h"

#include "compat.h"
#include "snowflake/syntax/names.h"
#include "snowflake/values/over.h"

SfValue *
dt_sf_with_clauses(SfCall *call, const char *sql)
{
	return dt_sf_template(call->site, sql, call->args, call->clauses);
}

static SfValue *
over(SfCall *call, const char *sql, List *args, SfClauses window)
{
	if (!call->clauses->has_window)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("window function %s requires an OVER clause", dt_sf_capitals(call->name)),
				dt_sf_errposition(call->site));
	call->clauses->took_window = window.has_window = true;
	window.partition = list_concat_copy(call->clauses->partition, window.partition);
	return dt_sf_template(call->site, sql, args, &window);
}

SfValue *
dt_sf_over(SfCall *call, const char *sql, List *args, List *order, const char *frame)
{
	return over(call, sql, args, (SfClauses){.window_order = order, .frame = frame});
}

SfValue *
dt_sf_over_equals(SfCall *call, const char *sql, List *values, List *order)
{
	return over(call, sql, values, (SfClauses){.partition = values, .window_order = order});
}

SfValue *
dt_sf_inner_window(SfSite site, SfValue *value)
{
	SfInnerWindows *inner = site.context->inner_windows;

	if (value->traits & SF_HAS_INNER_WINDOW)
		dt_sf_refuse(site,
					 "nesting of these window functions",
					 "Compute the inner one in a subquery.");
	if (inner != NULL)
	{
		const char *name = psprintf("window_%d", list_length(inner->values) + 1);

		inner->values = lappend(inner->values, dt_sf_named(value, name));
		return dt_sf_column_for(value, inner->alias, name);
	}
	value = dt_sf_copy(value);
	value->traits |= SF_HAS_INNER_WINDOW;
	return value;
}

SfOrdered *
dt_sf_sort_key(SfValue *value, bool descending, bool nulls_first)
{
	SfOrdered *key = palloc(sizeof(SfOrdered));

	*key = (SfOrdered){dt_sf_in_sort_order(value), descending, nulls_first};
	return key;
}

void
dt_sf_check_whole_partition(const SfCall *call)
{
	const SfClauses *clauses = call->clauses;

	if (clauses->frame != NULL ? strstr(clauses->frame, SF_UNBOUNDED) == NULL :
								 clauses->window_order != NIL)
		dt_sf_refuse(call->site,
					 psprintf("%s in this form over a part of a partition",
							  dt_sf_capitals(call->name)),
					 "Leave ORDER BY and the frame out of the window.");
}

void
dt_sf_skip_repeats(SfCall *call)
{
	SfClauses *clauses = call->clauses;
	SfValue *number;
	SfValue *first;

	if (!clauses->distinct || !clauses->has_window)
		return;

	/* A value's first row must be in each frame that has any of its rows. */
	if (clauses->frame != NULL && strstr(clauses->frame, SF_FROM_START) == NULL)
		dt_sf_refuse(call->site,
					 psprintf("%s with DISTINCT over a sliding frame", dt_sf_capitals(call->name)),
					 NULL);
	number = dt_sf_over_equals(call, "row_number() $W", call->args, clauses->window_order);
	number = dt_sf_inner_window(call->site, number);
	if (clauses->frame != NULL && strncmp(clauses->frame, "ROWS", 4) == 0)
		clauses->window_order = lappend(clauses->window_order,
										dt_sf_sort_key(number, false, false));

	first = dt_sf_template(call->site,
						   "CASE WHEN $2 = 1 THEN $1 END",
						   list_make2(dt_sf_arg(call, 1), number),
						   NULL);
	call->args = lcons(first, list_copy_tail(call->args, 1));
	clauses->distinct = false;
}
