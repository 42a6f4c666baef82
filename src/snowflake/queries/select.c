/*
 * select.c
 *		Translate a SELECT.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/scansup.h"

#include "compat.h"
#include "snowflake/queries/scope.h"
#include "snowflake/syntax/names.h"
#include "snowflake/values/parts.h"
#include "snowflake/values/sql.h"

#define GROUPING_SETS "rollup|cube|grouping sets"
#define OPERATORS "and|or|not|=|<>|<|<=|>|>=|+|-|*|/|%|in|is null|is not null"

/* Without an alias, an expression is named by its text, as in Snowflake. */
static SfValue *
translate_target(SfScope *scope, SfTarget *target)
{
	SfExpr *expr = target->expr;
	SfValue *value = dt_sf_expression(&scope->resolver, expr);

	if (target->alias != NULL)
		return dt_sf_named(value, target->alias);
	if (expr->kind == SF_EXPR_COLUMN)
		return dt_sf_named(value, expr->text);
	return dt_sf_named(value,
					   downcase_truncate_identifier(target->typed,
													(int) strlen(target->typed),
													false));
}

static void
check_count(SfSite site, List *columns)
{
	if (list_length(columns) > MaxTupleAttributeNumber)
		ereport(ERROR,
				errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("target lists can have at most %d entries", MaxTupleAttributeNumber),
				dt_sf_errposition(site));
}

static List *
translate_targets(SfScope *scope, List *targets)
{
	List *outputs = NIL;

	foreach_ptr(SfTarget, target, targets)
	{
		if (target->expr->kind == SF_EXPR_STAR)
			outputs = list_concat(outputs, dt_sf_expand_star(&scope->resolver, target->expr));
		else
			outputs = lappend(outputs, translate_target(scope, target));
		check_count(dt_sf_site(scope, target->expr), outputs);
	}
	return outputs;
}

/* PostgreSQL groups by a constant only by way of its position. */
static char *
group_key(List *outputs, SfValue *value)
{
	bool is_constant = dt_sf_is_invariant(value);

	foreach_ptr(SfValue, output, is_constant ? outputs : NIL)
		if (dt_sf_same_sql(output->sql, value->sql))
			return psprintf("%d", foreach_current_index(output) + 1);
	return is_constant ? psprintf("%s::text", value->sql) : value->sql;
}

static char *
translate_groupings(SfScope *scope, List *elements, List *outputs)
{
	StringInfo sql = makeStringInfo();

	foreach_ptr(SfExpr, element, elements)
	{
		bool is_set = element->kind == SF_EXPR_CALL && element->qualifier == NIL &&
					  dt_sf_is_listed(element->text, GROUPING_SETS);
		int number = element->kind == SF_EXPR_NUMBER ?
						 dt_sf_output_number(dt_sf_site(scope, element), element, outputs) :
						 0;

		appendStringInfoString(sql, foreach_current_index(element) > 0 ? ", " : "");
		if (is_set || element->kind == SF_EXPR_ROW)
			appendStringInfo(sql,
							 "%s (%s)",
							 is_set ? dt_sf_capitals(element->text) : "",
							 translate_groupings(scope, element->args, outputs));
		else
			appendStringInfoString(sql,
								   group_key(outputs,
											 number > 0 ?
												 list_nth(outputs, number - 1) :
												 dt_sf_expression(&scope->resolver, element)));
	}
	return sql->data;
}

/* Constants and the clock split no group, but as the only keys they leave none without rows. */
static char *
group_by_all(List *outputs)
{
	StringInfo sql = makeStringInfo();
	char *otherwise = "()";
	int traits = 0;

	foreach_ptr(SfValue, output, outputs)
		traits |= output->traits;
	foreach_ptr(SfValue, output, outputs)
	{
		if (output->traits & (SF_HAS_AGGREGATE | SF_HAS_WINDOW))
			continue;
		if (output->traits & SF_HAS_COLUMN || !(traits & (SF_HAS_AGGREGATE | SF_HAS_COLUMN)))
			appendStringInfo(sql, "%s%s", sql->len > 0 ? ", " : "", group_key(outputs, output));
		otherwise = "0::int";
	}
	return sql->len > 0 ? sql->data : otherwise;
}

/* Does an output give the column as it is, or a key of GROUP BY name it? */
static bool
may_be_grouped(SfScope *scope, SfQuery *query, List *outputs, SfExpr *name)
{
	foreach_ptr(SfValue, column, scope->columns)
		foreach_ptr(SfValue, output, dt_sf_same_name(column->name, name->text) ? outputs : NIL)
			if (dt_sf_same_sql(output->sql, column->sql))
				return true;
	foreach_ptr(SfExpr, key, query->group)
		if (key->kind == SF_EXPR_ROW ||
			dt_sf_is_listed(key->text != NULL ? key->text : "", GROUPING_SETS) ||
			(key->kind == SF_EXPR_COLUMN && dt_sf_same_name(key->text, name->text)))
			return true;
	return false;
}

/*
 * In "SELECT sum(n) AS n ... HAVING n > 1" the column cannot be meant, since it is not grouped.
 * This looks only through operators, so it never enters an aggregate.
 */
static void
resolve_aggregate_aliases(SfScope *scope, SfQuery *query, List *outputs, SfExpr *expr)
{
	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (expr->kind == SF_EXPR_CALL && dt_sf_is_listed(expr->text, OPERATORS))
		foreach_ptr(SfExpr, operand, expr->args)
			resolve_aggregate_aliases(scope, query, outputs, operand);
	else if (expr->kind == SF_EXPR_COLUMN && expr->qualifier == NIL)
	{
		int number = dt_sf_output_number(dt_sf_site(scope, expr), expr, outputs);
		SfValue *output = number > 0 ? list_nth(outputs, number - 1) : NULL;

		if (output != NULL && output->traits & SF_HAS_AGGREGATE &&
			!may_be_grouped(scope, query, outputs, expr))
			expr->value = output;
	}
}

/* From FROM through HAVING. */
static char *
translate_clauses(SfScope *scope, SfQuery *query, const char *from, List *outputs)
{
	StringInfo sql = makeStringInfo();

	if (from != NULL)
		appendStringInfo(sql, " FROM %s", from);
	if (query->where != NULL)
		appendStringInfo(sql, " WHERE %s", dt_sf_condition(&scope->resolver, query->where)->sql);
	if (query->group != NIL || query->group_by_all)
		appendStringInfo(sql,
						 " GROUP BY %s",
						 query->group_by_all ? group_by_all(outputs) :
											   translate_groupings(scope, query->group, outputs));
	if (query->having != NULL)
	{
		resolve_aggregate_aliases(scope, query, outputs, query->having);
		appendStringInfo(sql, " HAVING %s", dt_sf_condition(&scope->resolver, query->having)->sql);
	}
	return sql->data;
}

/* Where the value is among the columns, from 0.  Adds it if it is not. */
static int
provide_column(List **columns, SfValue *value, const char *name)
{
	foreach_ptr(SfValue, column, *columns)
		if (dt_sf_same_sql(column->sql, value->sql))
			return foreach_current_index(column);
	*columns = lappend(*columns, dt_sf_named(value, name));
	return list_length(*columns) - 1;
}

/* The first values, under the names of the outputs. */
static List *
renamed_as(List *values, List *outputs)
{
	List *renamed = NIL;

	foreach_ptr(SfValue, output, outputs)
		renamed = lappend(renamed,
						  dt_sf_named(list_nth(values, foreach_current_index(output)),
									  output->name));
	return renamed;
}

/*
 * QUALIFY comes after the windows, and DISTINCT after that, so each needs a query around the one
 * before.  The sort keys pass through as columns, and a collation for them stays out of DISTINCT.
 */
SfRelation *
dt_sf_select(SfScope *scope, SfQuery *query)
{
	SfSite site = dt_sf_site(scope, query);
	List *outputs;
	List *columns;
	List *places = NIL;
	List *order = NIL;
	char *from;
	char *rest;
	bool distinct = query->distinct;

	scope->targets = query->targets;
	from = query->from != NULL ? dt_sf_from(scope, query->from) : NULL;
	outputs = translate_targets(scope, query->targets);
	rest = translate_clauses(scope, query, from, outputs);

	columns = list_copy(outputs);
	foreach_ptr(SfSortKey, key, query->order)
	{
		places = lappend_int(places,
							 provide_column(&columns,
											dt_sf_sort_value(scope, key, outputs),
											"sort_key"));
		check_count(dt_sf_site(scope, key->expr), columns);
		if (distinct && llast_int(places) >= list_length(outputs))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					errmsg("for SELECT DISTINCT, ORDER BY expressions must appear in select list"),
					dt_sf_errposition(dt_sf_site(scope, key->expr)));
	}
	if (query->qualify != NULL)
		columns = lappend(columns,
						  dt_sf_named(dt_sf_expression(&scope->resolver, query->qualify),
									  "qualifies"));
	rest = dt_sf_nest_windows(scope, query, columns, rest);
	if (query->qualify != NULL)
	{
		SfRelation *item = dt_sf_enclosed(site,
										  psprintf("%s%s", dt_sf_select_list(columns, false), rest),
										  columns);
		SfValue *test =
			dt_sf_convert(dt_sf_site(scope, query->qualify), llast(item->columns), SF_BOOLEAN);

		columns = item->columns;
		rest = psprintf(" FROM %s WHERE %s", item->sql, test->sql);
	}
	if (distinct && query->order != NIL)
	{
		List *kept = renamed_as(columns, outputs);
		SfRelation *item =
			dt_sf_enclosed(site, psprintf("%s%s", dt_sf_select_list(kept, true), rest), kept);

		columns = item->columns;
		rest = psprintf(" FROM %s", item->sql);
		distinct = false;
	}

	foreach_ptr(SfSortKey, key, query->order)
		order = lappend(order,
						dt_sf_ordered(key,
									  list_nth(columns,
											   list_nth_int(places, foreach_current_index(key)))));
	return dt_sf_relation(psprintf("%s%s%s",
								   dt_sf_select_list(renamed_as(columns, outputs), distinct),
								   rest,
								   dt_sf_order_and_limit(scope, query, order)),
						  outputs);
}
