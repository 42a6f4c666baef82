/*
 * template.c
 *		Fill in a template, and have PostgreSQL's analyzer tell its type.
 *
 * For that it is filled in a second time, with a parameter in place of each argument.  So no
 * expression is analyzed again for each one that it is a part of.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_expr.h"
#include "parser/parse_param.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "snowflake/values/rule.h"
#include "snowflake/values/sql.h"

typedef struct Filling
{
	SfSite site;
	StringInfoData sql;
	StringInfoData trial; /* with parameters */
	List *parameters;	  /* the values that those stand for */
	List *volatiles;	  /* the arguments of that kind that have been written */
	int traits;
} Filling;

static void
add_text(Filling *filling, const char *text)
{
	appendStringInfoString(&filling->sql, text);
	appendStringInfoString(&filling->trial, text);
}

/* An aggregate with DISTINCT must be seen to sort by its own argument. */
static int
parameter_for(Filling *filling, SfValue *value)
{
	if (filling->parameters == NIL || llast(filling->parameters) != value)
		filling->parameters = lappend(filling->parameters, value);
	return list_length(filling->parameters);
}

static void
add_value(Filling *filling, SfValue *value)
{
	if (list_member_ptr(filling->volatiles, value))
		dt_sf_check_repeatable(filling->site, value);
	if (value->traits & SF_HAS_VOLATILE)
		filling->volatiles = lappend(filling->volatiles, value);
	filling->traits |= value->traits;

	if (value->constant != NULL || value->type == UNKNOWNOID)
	{
		add_text(filling, value->sql);
		return;
	}
	appendStringInfoString(&filling->sql, value->sql);
	appendStringInfo(&filling->trial, "$%d", parameter_for(filling, value));
}

static void
add_values(Filling *filling, List *values, const char *separator)
{
	foreach_ptr(SfValue, value, values)
	{
		add_text(filling, foreach_current_index(value) > 0 ? separator : "");
		add_value(filling, value);
	}
}

static const char *
direction(const SfOrdered *key)
{
	if (key->descending)
		return key->nulls_first ? " DESC" : " DESC NULLS LAST";
	return key->nulls_first ? " NULLS FIRST" : "";
}

char *
dt_sf_order_by(List *order)
{
	StringInfo sql = makeStringInfo();

	foreach_ptr(SfOrdered, key, order)
		appendStringInfo(sql,
						 "%s%s%s",
						 sql->len > 0 ? ", " : " ORDER BY ",
						 dt_sf_comparable(key->value)->sql,
						 direction(key));
	return sql->data;
}

static void
add_order(Filling *filling, List *order)
{
	foreach_ptr(SfOrdered, key, order)
	{
		add_text(filling, foreach_current_index(key) > 0 ? ", " : " ORDER BY ");
		add_value(filling, dt_sf_comparable(key->value));
		add_text(filling, direction(key));
	}
}

/* It does not decide the type, and the analyzer looks into it only with the whole query. */
static void
add_window(Filling *filling, const SfClauses *clauses, const char *default_frame)
{
	appendStringInfo(&filling->sql,
					 " OVER (%s%s%s %s)",
					 clauses->partition != NIL ? "PARTITION BY " : "",
					 dt_sf_joined(clauses->partition, ", "),
					 dt_sf_order_by(clauses->window_order),
					 clauses->frame != NULL ? clauses->frame : default_frame);
	appendStringInfoString(&filling->trial, " OVER ()");
	foreach_ptr(SfOrdered, key, clauses->window_order)
		filling->traits |= key->value->traits & SF_HAS_INNER_WINDOW;
}

static void
add_clause(Filling *filling, char letter, SfClauses *clauses)
{
	Assert(strchr("DOWF", letter) != NULL);
	clauses->took_distinct |= letter == 'D';
	clauses->took_order |= letter == 'O';
	clauses->took_window |= letter == 'W' || letter == 'F';
	if (letter == 'D')
		add_text(filling, clauses->distinct ? "DISTINCT " : "");
	else if (letter == 'O')
		add_order(filling, clauses->order);
	else if (clauses->has_window)
		add_window(filling, clauses, letter == 'F' ? SF_WHOLE_PARTITION : "");
}

static void
fill(Filling *filling, const char *next, List *args, SfClauses *clauses)
{
	int nnumbered = 0;

	for (const char *dollar; (dollar = strchr(next, '$')) != NULL;)
	{
		char *end = unconstify(char *, dollar + 2);

		add_text(filling, pnstrdup(next, dollar - next));
		if (isdigit((unsigned char) dollar[1]))
		{
			int number = (int) strtol(dollar + 1, &end, 10);

			add_value(filling, list_nth(args, number - 1));
			nnumbered = Max(nnumbered, number);
		}
		else if (dollar[1] == '*')
			add_values(filling, list_copy_tail(args, nnumbered), ", ");
		else if (dollar[1] == '{')
		{
			char *separator = pnstrdup(end, strcspn(end, "}"));

			add_values(filling, list_copy_tail(args, nnumbered), separator);
			end += strlen(separator) + 1;
		}
		else
			add_clause(filling, dollar[1], clauses);
		next = end;
	}
	add_text(filling, next);
}

/* Gives the value its type and its own traits, and returns the expression. */
static Node *
analyze(Filling *filling, SfValue *value)
{
	ErrorContextCallback context = {error_context_stack, dt_sf_point_at_site, &filling->site};
	ParseState *pstate = make_parsestate(NULL);
	Oid *types = palloc(list_length(filling->parameters) * sizeof(Oid));
	RawStmt *raw;
	Node *expr;

	foreach_ptr(SfValue, parameter, filling->parameters)
		types[foreach_current_index(parameter)] = parameter->type;
	setup_parse_fixed_parameters(pstate, types, list_length(filling->parameters));

	error_context_stack = &context;
	raw = linitial(raw_parser(filling->trial.data, RAW_PARSE_PLPGSQL_EXPR));
	expr = linitial_node(ResTarget, castNode(SelectStmt, raw->stmt)->targetList)->val;
	expr = transformExpr(pstate, expr, EXPR_KIND_SELECT_TARGET);
	error_context_stack = context.previous;

	value->type = getBaseType(exprType(expr));
	value->traits = filling->traits | (pstate->p_hasAggs ? SF_HAS_AGGREGATE : 0) |
					(pstate->p_hasTargetSRFs ? SF_HAS_COLUMN : 0) |
					(pstate->p_hasWindowFuncs ? SF_HAS_WINDOW : 0) |
					(contain_volatile_functions(expr) ? SF_HAS_VOLATILE : 0);
	return expr;
}

static List *
fields_of(FuncExpr *call)
{
	TupleDesc desc = get_expr_result_tupdesc((Node *) call, true);

	if (desc == NULL)
		return list_make1(
			dt_sf_column("", get_func_name(call->funcid), call->funcresulttype, -1, InvalidOid));
	return dt_sf_table_columns(desc, NULL);
}

SfValue *
dt_sf_template(SfSite site, const char *sql, List *args, SfClauses *clauses)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "template", ALLOCSET_DEFAULT_SIZES);
	SfValue *value = palloc0(sizeof(SfValue));
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Filling filling = {site};
	SfClauses none = {0};
	Node *expr;

	initStringInfo(&filling.sql);
	initStringInfo(&filling.trial);
	fill(&filling, sql, args, clauses != NULL ? clauses : &none);
	expr = analyze(&filling, value);

	/* FROM takes a function only without parentheses. */
	MemoryContextSwitchTo(caller);
	if (IsA(expr, FuncExpr) && ((FuncExpr *) expr)->funcretset)
		value->fields = fields_of((FuncExpr *) expr);
	value->sql = dt_sf_marked(site,
							  psprintf(value->fields != NIL ? "%s" : "(%s)", filling.sql.data));
	value->scale = value->type == NUMERICOID ? dt_sf_greatest_scale(args) : 0;
	value->zone = value->type == TIMESTAMPTZOID ? dt_sf_common_zone(args) : NULL;
	MemoryContextDelete(scratch);
	return value;
}
