/*
 * regexps.c
 *		The functions of regular expressions.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "snowflake/functions/table.h"
#include "snowflake/runtime/patterns.h"

#define PATTERN_NOTE                                                                                                                \
	"As in Snowflake, `*?` is greedy. A count in braces is at most 255. If the parameter i meets a pattern that is not all ASCII, " \
	"`\\w`, `\\b` and the classes have the letters of the database's locale"

/* A mistake in a constant is reported now, rather than by the first refresh that has a row. */
static SfValue *
checked(SfCall *call, int parameters_number, const char *sql)
{
	ErrorContextCallback context = {error_context_stack, dt_sf_point_at_site, &call->site};
	const char *pattern = dt_sf_arg(call, 2)->constant;
	const char *parameters = dt_sf_arg(call, parameters_number)->constant;
	int flags;

	error_context_stack = &context;
	flags = parameters != NULL ? dt_sf_regexp_flags(cstring_to_text(parameters)) : 0;
	if (pattern != NULL)
		(void) dt_sf_regexp_compile(dt_sf_regexp_rewrite(cstring_to_text(pattern), flags));
	error_context_stack = context.previous;
	return dt_sf_template(call->site, sql, call->args, NULL);
}

static SfValue *
translate_like(SfCall *call)
{
	return checked(call, 3, "dynamic_table_snowflake.regexp_like($*)");
}

static SfValue *
translate_count(SfCall *call)
{
	return checked(call, 4, "dynamic_table_snowflake.regexp_count($*)");
}

static SfValue *
translate_replace(SfCall *call)
{
	return checked(call, 6, "dynamic_table_snowflake.regexp_replace($*)");
}

static SfValue *
translate_substr(SfCall *call)
{
	return checked(call, 5, "dynamic_table_snowflake.regexp_substr($*)");
}

static SfValue *
translate_substr_all(SfCall *call)
{
	return checked(call, 5, "dynamic_table_snowflake.regexp_substr_all($*)");
}

static SfValue *
translate_instr(SfCall *call)
{
	return checked(call, 6, "dynamic_table_snowflake.regexp_instr($1, $2, $3, $4, $6, $7, $5)");
}

/* A group of -1 leaves the choice to the parameter e. */
const SfRule dt_sf_regexp_rules[] = {
	{"rlike|regexp_like",
	 "text, text, text default 'c'",
	 .translate = translate_like,
	 .note = PATTERN_NOTE},
	{"regexp_count", "text, text, int default 1, text default 'c'", .translate = translate_count},
	{"regexp_replace",
	 "text, text, text default '', int default 1, int default 0, text default 'c'",
	 .translate = translate_replace},
	{"regexp_substr",
	 "text, text, int default 1, int default 1, text default 'c', int default -1",
	 .translate = translate_substr},
	{"regexp_substr_all|regexp_extract_all",
	 "text, text, int default 1, int default 1, text default 'c', int default -1",
	 .translate = translate_substr_all},
	{"regexp_instr",
	 "text, text, int default 1, int default 1, boolean default false, text default 'c', int default -1",
	 .translate = translate_instr},
	{NULL}};
