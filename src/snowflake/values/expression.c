/*
 * expression.c
 *		Translate an expression.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "snowflake/syntax/names.h"
#include "snowflake/syntax/parser.h"
#include "snowflake/values/expression.h"
#include "snowflake/values/over.h"
#include "snowflake/values/parts.h"
#include "snowflake/values/signature.h"

static SfSite
site_of(const SfResolver *resolver, const SfExpr *expr)
{
	return (SfSite){resolver->context,
					resolver->location >= 0 ? resolver->location : expr->location};
}

SfOrdered *
dt_sf_ordered(const SfSortKey *key, SfValue *value)
{
	return dt_sf_sort_key(value, key->descending, key->nulls_first);
}

static List *
translate_order(SfResolver *resolver, List *keys)
{
	List *order = NIL;

	foreach_ptr(SfSortKey, key, keys)
		order = lappend(order, dt_sf_ordered(key, dt_sf_expression(resolver, key->expr)));
	return order;
}

/* In a range of dates, a number counts days. */
static char *
translate_bound(SfResolver *resolver, SfBound bound, bool is_of_dates)
{
	SfValue *offset;

	if (bound.offset == NULL)
		return pstrdup(bound.words);
	offset = dt_sf_expression(resolver, bound.offset);
	return psprintf("%s%s %s",
					offset->sql,
					is_of_dates && dt_sf_class(offset) == SF_NUMBER ? " * interval '1 day'" : "",
					bound.words);
}

static char *
translate_frame(SfResolver *resolver, SfWindow *window, List *order)
{
	bool is_of_dates = strcmp(window->unit, "RANGE") == 0 && order != NIL &&
					   dt_sf_class(((SfOrdered *) linitial(order))->value) == SF_DATE;

	return psprintf("%s BETWEEN %s AND %s",
					window->unit,
					translate_bound(resolver, window->start, is_of_dates),
					translate_bound(resolver, window->end, is_of_dates));
}

static bool
is_sequence(const SfExpr *expr)
{
	return expr->kind == SF_EXPR_CALL && expr->qualifier == NIL &&
		   dt_sf_is_listed(expr->text, "seq1|seq2|seq4|seq8");
}

/* Numbering rows by SEQ4() asks for no order, and that may be a window function itself. */
static bool
is_in_any_order(const SfResolver *resolver, const SfExpr *call)
{
	List *keys = call->window->order;

	return resolver->ordinal == NULL && strcmp(call->text, "row_number") == 0 &&
		   list_length(keys) == 1 && is_sequence(((SfSortKey *) linitial(keys))->expr);
}

static SfClauses
translate_clauses(SfResolver *resolver, SfExpr *call)
{
	SfWindow *window = call->window;
	SfClauses clauses = {call->distinct, translate_order(resolver, call->order), window != NULL};

	if (window == NULL)
		return clauses;
	foreach_ptr(SfExpr, key, window->partition)
		clauses.partition = lappend(clauses.partition, dt_sf_expression(resolver, key));
	if (!is_in_any_order(resolver, call))
		clauses.window_order = translate_order(resolver, window->order);
	if (window->unit != NULL)
		clauses.frame = translate_frame(resolver, window, clauses.window_order);
	return clauses;
}

/* Where a function takes a part, a word such as "day" is that, even if a column has the name. */
static bool
is_bare_part(List *rules, int index, SfExpr *argument)
{
	if (argument->kind != SF_EXPR_COLUMN || argument->qualifier != NIL ||
		dt_sf_part(argument->text) == NULL)
		return false;
	foreach_ptr(SfRule, rule, rules)
		if (dt_sf_signature_takes_part(rule, index))
			return true;
	return false;
}

static void
translate_arguments(SfResolver *resolver, List *arguments, List *rules, SfCall *call)
{
	foreach_ptr(SfExpr, argument, arguments)
	{
		if (argument->kind == SF_EXPR_STAR && resolver->expand != NULL)
		{
			call->args = list_concat(call->args, resolver->expand(resolver, argument));
			call->has_star = true;
		}
		else if (argument->label != NULL)
			call->labelled = lappend(call->labelled,
									 dt_sf_named(dt_sf_expression(resolver, argument),
												 argument->label));
		else if (is_bare_part(rules, foreach_current_index(argument), argument))
			call->args = lappend(call->args, dt_sf_string(argument->text));
		else
			call->args = lappend(call->args, dt_sf_expression(resolver, argument));
	}
}

/* One of PostgreSQL's own that has no rule might give another answer than Snowflake's. */
static void
check_user_function(SfSite site, char *name)
{
	List *names = list_make1(makeString(name));

	for (FuncCandidateList found = FuncnameGetCandidates(names, -1, NIL, false, false, false, true);
		 found != NULL;
		 found = found->next)
		if (get_func_namespace(found->oid) != PG_CATALOG_NAMESPACE)
			return;
	ereport(
		ERROR,
		errcode(ERRCODE_UNDEFINED_FUNCTION),
		errmsg("function %s is not supported in Snowflake's dialect", dt_sf_capitals(name)),
		errhint(
			"Create a function of that name. To call one of PostgreSQL's own, write pg_catalog. before it."),
		dt_sf_errposition(site));
}

/* Its names are arguments of the template, where a dollar sign in them means nothing. */
static SfValue *
verbatim(const char *sql)
{
	SfValue *value = dt_sf_null();

	value->sql = pstrdup(sql);
	return value;
}

static SfValue *
call_user_function(SfCall *call, SfExpr *expr)
{
	char *database;
	char *schema = dt_sf_schema_name(expr->qualifier, &database);
	List *args = list_make1(verbatim(quote_qualified_identifier(schema, expr->text)));
	StringInfo sql = makeStringInfo();

	if (schema == NULL)
		check_user_function(call->site, expr->text);
	foreach_ptr(SfValue, value, list_concat_copy(call->args, call->labelled))
	{
		bool is_labelled = foreach_current_index(value) >= list_length(call->args);

		args = lappend(args,
					   verbatim(is_labelled ? psprintf("%s =>", quote_identifier(value->name)) :
											  ""));
		args = lappend(args, dt_sf_untyped(value));
		appendStringInfo(sql,
						 "%s$%d $%d",
						 sql->len > 0 ? ", " : "",
						 list_length(args) - 1,
						 list_length(args));
	}
	return dt_sf_with_scale(dt_sf_template(call->site,
										   psprintf("$1($D %s $O) $W", sql->data),
										   args,
										   call->clauses),
							SF_UNKNOWN_SCALE);
}

static SfValue *
translate_call(SfResolver *resolver, SfExpr *expr, const char *name)
{
	List *rules = expr->qualifier == NIL ? dt_sf_rules(resolver->context, name) : NIL;
	SfCall call = {site_of(resolver, expr), name};
	SfClauses clauses;

	translate_arguments(resolver, expr->args, rules, &call);
	if (resolver->ordinal != NULL && is_sequence(expr))
		call.labelled = lappend(call.labelled, resolver->ordinal);
	clauses = translate_clauses(resolver, expr);
	call.clauses = &clauses;
	return rules != NIL ? dt_sf_apply(&call) : call_user_function(&call, expr);
}

SfValue *
dt_sf_table_function(SfResolver *resolver, SfExpr *call)
{
	char *name = psprintf("table %s", call->text);

	if (call->qualifier != NIL && dt_sf_rules(resolver->context, name) != NIL &&
		strcmp(strVal(llast(call->qualifier)), "information_schema") == 0)
		call->qualifier = NIL;
	return translate_call(resolver, call, name);
}

static SfValue *
translate_node(SfResolver *resolver, SfExpr *expr)
{
	switch (expr->kind)
	{
		case SF_EXPR_NULL:
			return dt_sf_null();
		case SF_EXPR_STRING:
			return dt_sf_string(expr->text);
		case SF_EXPR_NUMBER:
			return dt_sf_number(expr->text);
		case SF_EXPR_CALL:
			return translate_call(resolver, expr, expr->text);
		case SF_EXPR_COLUMN:
		case SF_EXPR_POSITION:
		case SF_EXPR_SUBQUERY:
			return resolver->resolve(resolver, expr);
		default:
			ereport(ERROR,
					errcode(ERRCODE_SYNTAX_ERROR),
					expr->kind == SF_EXPR_STAR ? errmsg("a star cannot stand here") :
												 errmsg("a list in parentheses cannot stand here"),
					dt_sf_errposition(site_of(resolver, expr)));
	}
	pg_unreachable();
}

SfValue *
dt_sf_expression(SfResolver *resolver, SfExpr *expr)
{
	check_stack_depth();
	if (expr->value != NULL)
	{
		dt_sf_check_repeatable(site_of(resolver, expr), expr->value);
		return expr->value;
	}
	expr->is_being_translated = true;
	expr->value = translate_node(resolver, expr);
	expr->is_being_translated = false;
	return expr->value;
}

SfValue *
dt_sf_condition(SfResolver *resolver, SfExpr *expr)
{
	return dt_sf_convert(site_of(resolver, expr), dt_sf_expression(resolver, expr), SF_BOOLEAN);
}

/* A rule that is written in Snowflake's SQL. */
typedef struct Macro
{
	SfResolver resolver;
	List *args;
	Bitmapset *used;
} Macro;

static SfValue *
resolve_argument(SfResolver *resolver, SfExpr *position)
{
	Macro *macro = (Macro *) resolver;
	int index = pg_strtoint32(position->text) - 1;

	Assert(position->kind == SF_EXPR_POSITION);
	if (bms_is_member(index, macro->used))
		dt_sf_check_repeatable(site_of(resolver, position), list_nth(macro->args, index));
	macro->used = bms_add_member(macro->used, index);
	return list_nth(macro->args, index);
}

SfValue *
dt_sf_same_as(SfSite site, const char *snowflake, List *args)
{
	Macro macro = {{site.context, resolve_argument, NULL, site.location}, args};
	SfParser *parser = dt_sf_parser(snowflake, 0, (int) strlen(snowflake));
	SfExpr *expr = dt_sf_parse_expr(parser);

	dt_sf_parser_finish(parser);
	return dt_sf_expression(&macro.resolver, expr);
}
