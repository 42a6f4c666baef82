/*
 * from.c
 *		Translate a FROM clause.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "snowflake/queries/scope.h"
#include "snowflake/syntax/names.h"
#include "snowflake/values/parts.h"
#include "snowflake/values/sql.h"

static void
report_missing(SfSite site, SfFrom *item)
{
	RangeVar *name = item->table;

	ereport(
		ERROR,
		errcode(ERRCODE_UNDEFINED_TABLE),
		errmsg("relation \"%s%s%s\" does not exist",
			   name->schemaname != NULL ? name->schemaname : "",
			   name->schemaname != NULL ? "." : "",
			   name->relname),
		item->database != NULL ?
			errdetail(
				"\"%s\" is not the current database, so database.schema.table means database_schema.table.",
				item->database) :
			0,
		dt_sf_errposition(site));
}

/* Its columns keep their own names in the SQL, so that they are found again after a swap. */
static char *
add_table(SfScope *scope, SfFrom *item)
{
	SfSite site = dt_sf_site(scope, item);
	Oid relid = RangeVarGetRelid(item->table, AccessShareLock, true);
	char *name = item->alias != NULL ? item->alias : item->name;
	const char *alias = dt_sf_alias(site.context, name);
	Relation rel;
	List *columns;

	if (!OidIsValid(relid) && item->table->schemaname == NULL && strcmp(item->name, "dual") == 0)
		return psprintf("(SELECT) %s", alias);
	if (!OidIsValid(relid))
		report_missing(site, item);
	rel = table_open(relid, NoLock);
	columns = dt_sf_table_columns(RelationGetDescr(rel), alias);
	table_close(rel, NoLock);
	for (int i = 0; i < Min(list_length(item->columns), list_length(columns)); i++)
		((SfValue *) list_nth(columns, i))->name = strVal(list_nth(item->columns, i));
	dt_sf_scope_add(scope, name, columns)->alias = alias;
	return dt_sf_marked(site,
						psprintf("%s %s",
								 quote_qualified_identifier(get_namespace_name(
																get_rel_namespace(relid)),
															get_rel_name(relid)),
								 alias));
}

static char *
add_relation(SfScope *scope, SfFrom *item, SfRelation *relation, List *names)
{
	SfSite site = dt_sf_site(scope, item);
	char *name = item->alias != NULL ? item->alias : item->name;
	const char *alias = dt_sf_alias(site.context, name);

	relation = dt_sf_aliased(site, relation, alias, names);
	dt_sf_scope_add(scope, name, relation->columns)->alias = alias;
	return dt_sf_marked(site, relation->sql);
}

static char *
add_query(SfScope *scope, SfFrom *item, SfRelation *rows, bool lateral)
{
	return add_relation(scope,
						item,
						dt_sf_relation(psprintf("%s(%s)", lateral ? "LATERAL " : "", rows->sql),
									   rows->columns),
						item->columns);
}

static SfScope *
joined_scope(SfScope *left, SfScope *right)
{
	SfScope *scope = dt_sf_scope(left->resolver.context, left->parent);

	scope->ranges = list_concat_copy(left->ranges, right->ranges);
	scope->columns = list_concat_copy(left->columns, right->columns);
	scope->targets = left->targets;
	return scope;
}

static char *
add_function(SfScope *scope, SfScope *before, SfFrom *item)
{
	SfValue *call = dt_sf_table_function(&before->resolver, item->call);

	if (call->fields == NIL)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("function %s does not return a table", dt_sf_capitals(item->call->text)),
				dt_sf_errposition(dt_sf_site(scope, item)));
	return add_relation(scope,
						item,
						dt_sf_relation(psprintf("LATERAL %s", call->sql), call->fields),
						item->columns);
}

static char *add_item(SfScope *scope, SfScope *before, SfFrom *item);

/* The columns of USING and NATURAL come first, and once. */
static SfValue *
join_by_names(SfScope *both, SfScope *left, SfScope *right, SfFrom *join)
{
	SfSite site = dt_sf_site(both, join);
	List *names = join->shared;
	List *merged = NIL;
	List *tests = NIL;

	foreach_ptr(SfValue, column, join->natural ? left->columns : NIL)
		if (dt_sf_find_column(site, right->columns, column->name) != NULL)
			names = lappend(names,
							dt_sf_make_expr(SF_EXPR_COLUMN, column->name, NIL, join->location));
	foreach_ptr(SfExpr, name, names)
	{
		SfValue *a = dt_sf_require_column(dt_sf_site(both, name), left->columns, name->text);
		SfValue *b = dt_sf_require_column(dt_sf_site(both, name), right->columns, name->text);
		SfValue *value = join->join == JOIN_FULL  ? dt_sf_call(site, "coalesce", list_make2(a, b)) :
						 join->join == JOIN_RIGHT ? b :
													a;

		tests = lappend(tests, dt_sf_call(dt_sf_site(both, name), "=", list_make2(a, b)));
		merged = lappend(merged, dt_sf_named(value, a->name));
		both->columns = list_delete_ptr(list_delete_ptr(both->columns, a), b);
	}
	both->columns = list_concat(merged, both->columns);
	return tests != NIL ? dt_sf_call(site, "and", tests) : dt_sf_call(site, "true", NIL);
}

static bool
reads_side(SfExpr *expr, SfScope *side)
{
	CHECK_FOR_INTERRUPTS();
	if (expr->kind == SF_EXPR_COLUMN)
		return dt_sf_find_column(dt_sf_site(side, expr),
								 dt_sf_scope_columns(side, expr->qualifier),
								 expr->text) != NULL;
	foreach_ptr(SfExpr, argument, expr->args)
		if (reads_side(argument, side))
			return true;
	return false;
}

/* The nearest row that meets the conditions, or padding: a lateral LIMIT 1. */
static char *
join_nearest(SfScope *both, SfScope *right, SfFrom *join, const char *sql, SfValue *condition)
{
	SfSite site = dt_sf_site(both, join->match);
	SfExpr *match = join->match;
	bool is_comparison = match->kind == SF_EXPR_CALL && list_length(match->args) == 2 &&
						 dt_sf_is_listed(match->text, "<|<=|>|>=");
	bool is_first = is_comparison && reads_side(linitial(match->args), right);
	SfValue *test;
	List *times;
	SfSortKey key;

	if (!is_comparison || is_first == reads_side(lsecond(match->args), right) ||
		list_length(right->ranges) != 1)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("MATCH_CONDITION must compare a value of each side by <, <=, > or >="),
				dt_sf_errposition(site));
	test = dt_sf_condition(&both->resolver, match);
	times = dt_sf_unify(site,
						list_make2(((SfExpr *) linitial(match->args))->value,
								   ((SfExpr *) lsecond(match->args))->value));
	key.descending = key.nulls_first = (match->text[0] == '>') != is_first;

	/* The subquery takes the alias of its table, so the values for its columns stay right. */
	return psprintf("LATERAL (SELECT * FROM %s WHERE %s AND %s%s LIMIT 1) %s ON true",
					sql,
					condition->sql,
					test->sql,
					dt_sf_order_by(list_make1(
						dt_sf_ordered(&key, is_first ? linitial(times) : lsecond(times)))),
					((SfRange *) linitial(right->ranges))->alias);
}

static char *
add_join(SfScope *scope, SfScope *before, SfFrom *join)
{
	static const char *const words[] =
		{[JOIN_INNER] = "", [JOIN_LEFT] = "LEFT", [JOIN_FULL] = "FULL", [JOIN_RIGHT] = "RIGHT"};
	SfScope *right = dt_sf_scope(scope->resolver.context, scope->parent);
	char *left_sql = add_item(scope, before, join->left);
	char *right_sql = add_item(right, joined_scope(before, scope), join->right);
	SfScope *both = joined_scope(scope, right);
	SfValue *condition = join->on != NULL ? dt_sf_condition(&both->resolver, join->on) :
											join_by_names(both, scope, right, join);
	char *sql = join->kind == SF_FROM_ASOF_JOIN ?
					psprintf("(%s LEFT JOIN %s)",
							 left_sql,
							 join_nearest(both, right, join, right_sql, condition)) :
					psprintf("(%s %s JOIN %s ON %s)",
							 left_sql,
							 words[join->join],
							 right_sql,
							 condition->sql);

	scope->ranges = both->ranges;
	scope->columns = both->columns;
	if (join->alias != NULL)
	{
		scope->columns = NIL;
		dt_sf_scope_add(scope, join->alias, both->columns);
	}
	return dt_sf_marked(dt_sf_site(scope, join), sql);
}

/* "scope" has no items yet.  A lateral item can read those of "before". */
static char *
add_item(SfScope *scope, SfScope *before, SfFrom *item)
{
	SfContext *context = scope->resolver.context;

	check_stack_depth();
	switch (item->kind)
	{
		case SF_FROM_TABLE:
			return add_table(scope, item);
		case SF_FROM_CTE:
			/* In "a UNION ALL b UNION c", the first term is the union of a and b. */
			if (item->cte->relation == NULL)
				dt_sf_refuse(dt_sf_site(scope, item),
							 "recursion before the last term of a union",
							 "Put the queries that do not read the CTE first.");
			return add_relation(scope,
								item,
								item->cte->relation,
								item->columns != NIL ? item->columns : item->cte->columns);
		case SF_FROM_SUBQUERY:
			return add_query(scope,
							 item,
							 dt_sf_query(context,
										 item->lateral ? before : scope->parent,
										 item->query),
							 item->lateral);
		case SF_FROM_FUNCTION:
			return add_function(scope, before, item);
		case SF_FROM_PIVOT:
		case SF_FROM_UNPIVOT:
			return add_query(scope, item, dt_sf_pivot(scope, item), false);
		case SF_FROM_JOIN:
		case SF_FROM_ASOF_JOIN:
			return add_join(scope, before, item);
	}
	pg_unreachable();
}

char *
dt_sf_from(SfScope *scope, SfFrom *item)
{
	SfScope *before = dt_sf_scope(scope->resolver.context, scope->parent);
	char *sql;

	/* A lateral item can use the aliases of the select list, unless they might hide a column. */
	before->targets = scope->parent == NULL ? scope->targets : NIL;
	sql = add_item(scope, before, item);
	if (item->kind == SF_FROM_FUNCTION && item->call->qualifier == NIL &&
		strcmp(item->call->text, "generator") == 0)
	{
		scope->resolver.ordinal = dt_sf_named(linitial(scope->columns), "ordinal");
		scope->resolver.ordinal->traits &= ~SF_IS_HIDDEN;
	}
	return sql;
}
