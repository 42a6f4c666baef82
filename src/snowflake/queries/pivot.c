/*
 * pivot.c
 *		Translate PIVOT and UNPIVOT.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "parser/scansup.h"

#include "compat.h"
#include "snowflake/queries/scope.h"
#include "snowflake/syntax/names.h"
#include "snowflake/values/sql.h"

/* The columns that an expression does not read. */
static List *
without_columns_of(SfScope *scope, List *columns, SfExpr *expr)
{
	CHECK_FOR_INTERRUPTS();
	if (expr->kind == SF_EXPR_COLUMN)
		return list_delete_ptr(columns,
							   dt_sf_require_column(dt_sf_site(scope, expr),
													dt_sf_scope_columns(scope, expr->qualifier),
													expr->text));
	foreach_ptr(SfExpr, argument, expr->args)
		columns = without_columns_of(scope, columns, argument);
	return columns;
}

/* Without an alias, a column is named by its value, and a string keeps its quotes. */
static char *
pivoted_name(SfFrom *item, SfTarget *target)
{
	const char *suffix = item->value_name != NULL ? psprintf("_%s", item->value_name) : "";
	char *name;

	if (target->alias != NULL)
		name = psprintf("%s%s", target->alias, suffix);
	else if (target->expr->kind == SF_EXPR_STRING)
		name = psprintf("'%s%s'", target->expr->text, dt_sf_capitals(suffix));
	else
		name = psprintf("%s%s", target->typed, suffix);
	truncate_identifier(name, (int) strlen(name), false);
	return name;
}

/* Groups by all other columns, with an aggregate for each value. */
static SfRelation *
pivot(SfScope *scope, SfFrom *item, const char *from)
{
	SfSite site = dt_sf_site(scope, item);
	SfExpr *argument = linitial(item->call->args);
	List *keys = without_columns_of(scope,
									without_columns_of(scope, list_copy(scope->columns), argument),
									item->key);
	List *outputs = list_copy(keys);

	foreach_ptr(SfTarget, target, item->pivoted)
	{
		SfExpr *test = dt_sf_make_call("is not distinct from",
									   list_make2(item->key, target->expr),
									   target->expr->location);
		SfExpr *null = dt_sf_make_expr(SF_EXPR_NULL, NULL, NIL, site.location);
		SfExpr *call = memcpy(palloc(sizeof(SfExpr)), item->call, sizeof(SfExpr));

		call->args = list_make1(
			dt_sf_make_call("case", list_make3(test, argument, null), site.location));
		if (item->if_null != NULL)
			call = dt_sf_make_call("coalesce", list_make2(call, item->if_null), site.location);
		outputs = lappend(outputs,
						  dt_sf_named(dt_sf_expression(&scope->resolver, call),
									  pivoted_name(item, target)));
		if (!(((SfValue *) llast(outputs))->traits & SF_HAS_AGGREGATE))
			ereport(ERROR,
					errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("PIVOT needs an aggregate function"),
					dt_sf_errposition(dt_sf_site(scope, item->call)));
	}
	return dt_sf_relation(psprintf("%s FROM %s GROUP BY (%s)",
								   dt_sf_select_list(outputs, false),
								   from,
								   dt_sf_joined(keys, ", ")),
						  outputs);
}

/* Joins each row to a list of its columns' names and values. */
static SfRelation *
unpivot(SfScope *scope, SfFrom *item, const char *from)
{
	SfSite site = dt_sf_site(scope, item);
	SfQuery query = {SF_QUERY_VALUES, item->location};
	List *outputs = list_copy(scope->columns);
	SfRelation *pairs;

	foreach_ptr(SfTarget, target, item->pivoted)
	{
		SfExpr *column = target->expr;
		char *name = target->alias != NULL ? target->alias : column->text;

		if (column->kind != SF_EXPR_COLUMN)
			ereport(ERROR,
					errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("UNPIVOT takes only columns"),
					dt_sf_errposition(dt_sf_site(scope, column)));
		outputs = without_columns_of(scope, outputs, column);
		if (dt_sf_same_name(name, dt_sf_capitals(name)))
			name = dt_sf_capitals(name);
		query.rows = lappend(query.rows,
							 dt_sf_make_expr(SF_EXPR_ROW,
											 NULL,
											 list_make2(dt_sf_make_expr(SF_EXPR_STRING,
																		name,
																		NIL,
																		column->location),
														column),
											 column->location));
	}
	pairs = dt_sf_query(site.context, scope, &query);
	pairs = dt_sf_enclosed(site, pairs->sql, pairs->columns);
	outputs = lappend(outputs, dt_sf_named(linitial(pairs->columns), item->key->text));
	outputs = lappend(outputs, dt_sf_named(lsecond(pairs->columns), item->value_name));
	return dt_sf_relation(psprintf("%s FROM %s, LATERAL %s%s",
								   dt_sf_select_list(outputs, false),
								   from,
								   pairs->sql,
								   item->keeps_nulls ? "" :
													   psprintf(" WHERE %s IS NOT NULL",
																((SfValue *) llast(outputs))->sql)),
						  outputs);
}

SfRelation *
dt_sf_pivot(SfScope *outer, SfFrom *item)
{
	SfScope *scope = dt_sf_scope(outer->resolver.context, outer->parent);
	char *from = dt_sf_from(scope, item->left);

	return item->kind == SF_FROM_PIVOT ? pivot(scope, item, from) : unpivot(scope, item, from);
}
