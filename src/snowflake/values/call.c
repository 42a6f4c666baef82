/*
 * call.c
 *		Choose the rule for a call, and apply it.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "compat.h"
#include "snowflake/syntax/names.h"
#include "snowflake/values/parts.h"
#include "snowflake/values/signature.h"

List *
dt_sf_rules(const SfContext *context, const char *name)
{
	List *rules = NIL;

	/* Only a name that was quoted in mixed case has capitals, and that is a user's function. */
	if (strpbrk(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != NULL)
		return NIL;

	/* The bars of concatenation would be taken for separators. */
	if (strcmp(name, "||") == 0)
		name = "concat";
	for (const SfFamily *family = context->families; family->title != NULL; family++)
		for (const SfRule *rule = family->rules; rule->names != NULL; rule++)
			if (dt_sf_is_listed(name, rule->names))
				rules = lappend(rules, unconstify(SfRule *, rule));
	return rules;
}

bool
dt_sf_is_try(const SfCall *call)
{
	return strncmp(call->name, "try", strlen("try")) == 0;
}

static void
report_arguments(const SfCall *call)
{
	StringInfo types = makeStringInfo();
	const char *target = strstr(call->name, "::");

	foreach_ptr(SfValue, value, call->args)
		appendStringInfo(types, "%s%s", types->len > 0 ? ", " : "", dt_sf_type_name(value));
	foreach_ptr(SfValue, value, call->labelled)
		appendStringInfo(types,
						 "%s%s => %s",
						 types->len > 0 ? ", " : "",
						 value->name,
						 dt_sf_type_name(value));
	if (target != NULL && call->args != NIL)
		ereport(ERROR,
				errcode(ERRCODE_CANNOT_COERCE),
				errmsg("cannot convert %s to %s", dt_sf_type_name(dt_sf_arg(call, 1)), target + 2),
				dt_sf_errposition(call->site));
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("Snowflake's %s is not supported for these arguments",
				   dt_sf_capitals(call->name)),
			errdetail("They are (%s).", types->data),
			errhint(
				"Some arguments must be constants, or parts of a date that the function takes."),
			dt_sf_errposition(call->site));
}

static const SfRule *
choose_rule(const SfCall *call)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "signatures", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const SfRule *best = NULL;
	int least = INT_MAX;

	foreach_ptr(SfRule, rule, dt_sf_rules(call->site.context, call->name))
	{
		/* Without parameters it takes any. */
		int cost = rule->parameters != NULL ? dt_sf_signature_cost(rule, call) : INT_MAX - 1;

		if (cost < 0 || cost >= least)
			continue;
		best = rule;
		least = cost;
	}
	if (best == NULL)
		report_arguments(call);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return best;
}

static void
check_clause(const SfCall *call, bool is_left, const char *clause)
{
	if (is_left)
		dt_sf_refuse(call->site, psprintf("%s with %s", dt_sf_capitals(call->name), clause), NULL);
}

SfValue *
dt_sf_apply(SfCall *call)
{
	const SfRule *rule = choose_rule(call);
	const SfClauses *clauses = call->clauses;
	SfValue *value;

	check_stack_depth();
	if (rule->refusal != NULL)
		dt_sf_refuse(call->site,
					 psprintf("%s%s",
							  dt_sf_capitals(call->name),
							  rule->parameters != NULL ? " with these arguments" : ""),
					 rule->refusal[0] != '\0' ? rule->refusal : NULL);

	call->args = dt_sf_signature_arguments(rule, call);
	if (rule->sql != NULL)
		value = dt_sf_template(call->site, rule->sql, call->args, call->clauses);
	else if (rule->same_as != NULL)
		value = dt_sf_same_as(call->site, rule->same_as, call->args);
	else
		value = rule->translate(call);

	check_clause(call, clauses->distinct && !clauses->took_distinct, "DISTINCT");
	check_clause(call, clauses->order != NIL && !clauses->took_order, "WITHIN GROUP");
	check_clause(call, clauses->has_window && !clauses->took_window, "OVER");
	return dt_sf_named(dt_sf_signature_sorts(rule) ? dt_sf_in_usual_order(value) : value, NULL);
}

SfValue *
dt_sf_call(SfSite site, const char *name, List *args)
{
	return dt_sf_apply(&(SfCall){site, name, args, .clauses = &(SfClauses){0}});
}
