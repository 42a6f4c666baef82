/*
 * get_ddl.c
 *		The statement that would create a dynamic table as it is.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "base/attempt.h"
#include "base/statement.h"
#include "binding/condition.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "ddl/commands/columns.h"
#include "ddl/commands/same_query.h"
#include "ddl/dispatch.h"

typedef struct Trial
{
	const DtDefinition *definition;
	const DtCondition *condition;
	bool means_the_same;
} Trial;

static void
compare_conditions(void *arg)
{
	Trial *trial = arg;
	DtSavedUser user;

	dt_settings_enter_as_owner(trial->definition->relid, &user);
	trial->means_the_same = dt_condition_reads_as_typed(trial->definition->relid, trial->condition);
	dt_settings_leave(&user);
}

static const char *
condition_text(const DtDefinition *definition, const DtCondition *condition)
{
	Trial trial = {definition, condition};

	(void) dt_attempt_unless_transient(compare_conditions, &trial);
	return trial.means_the_same ? condition->text : condition->sql;
}

static void
append_columns(StringInfo sql, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		DtColumn *column = lfirst(cell);

		appendStringInfo(sql,
						 "%s\n    %s",
						 foreach_current_index(cell) > 0 ? "," : " (",
						 quote_identifier(column->name));
		if (column->type != NULL)
			appendStringInfo(sql,
							 " %s",
							 format_type_with_typemod(column->type->typeOid,
													  column->type->typemod));
		if (column->not_null)
			appendStringInfoString(sql, " NOT NULL");
		if (column->comment != NULL)
			appendStringInfo(sql, " COMMENT %s", quote_literal_cstr(column->comment));
	}
	appendStringInfoString(sql, "\n)");
}

static void
append_option(StringInfo sql, const char *name, const char *value,
			  const char *(*quote)(const char *) )
{
	if (value != NULL)
		appendStringInfo(sql, "\n%s = %s", name, quote != NULL ? quote(value) : value);
}

static const char *
quote_string(const char *value)
{
	return quote_literal_cstr(value);
}

/* A text that was given as the value of an option may end in a comment. */
static char *
parenthesize(const char *text)
{
	return psprintf("(%s%s)", text, strstr(text, "--") != NULL ? "\n" : "");
}

static void
append_conditions(StringInfo sql, const DtDefinition *definition)
{
	ListCell *cell;

	if (definition->frozen.text != NULL)
		appendStringInfo(sql,
						 "\nIMMUTABLE WHERE %s",
						 parenthesize(condition_text(definition, &definition->frozen)));
	foreach(cell, definition->expectations)
	{
		DtExpectation *expectation = lfirst(cell);

		appendStringInfo(sql,
						 "\nEXPECTATION %s CHECK (%s) ON VIOLATION %s",
						 quote_identifier(expectation->name),
						 condition_text(definition, &expectation->check),
						 dt_definition_action_name(expectation->action));
	}
}

static void
append_options(StringInfo sql, const DtDefinition *definition)
{
	const char *lag = definition->target_lag;

	if (lag == NULL)
		append_option(sql, "SCHEDULER", "DISABLE", NULL);
	else
		append_option(sql,
					  "TARGET_LAG",
					  lag,
					  strcmp(lag, DT_LAG_DOWNSTREAM) != 0 ? quote_string : NULL);
	append_option(sql, "SCHEDULE", definition->schedule, quote_string);
	append_option(sql, "REFRESH_MODE", dt_definition_mode_name(definition->refresh_mode), NULL);
	append_option(sql,
				  "INITIALIZE",
				  definition->initialize_on_schedule ? "ON_SCHEDULE" : "ON_CREATE",
				  NULL);
	append_option(sql, "WAREHOUSE", definition->warehouse, quote_identifier);
	append_option(sql,
				  "INITIALIZATION_WAREHOUSE",
				  definition->initialization_warehouse,
				  quote_identifier);
	if (definition->cluster_by != NULL)
		appendStringInfo(sql, "\nCLUSTER BY %s", parenthesize(definition->cluster_by));
	append_conditions(sql, definition);
	append_option(sql,
				  "COMMENT",
				  GetComment(definition->relid, RelationRelationId, 0),
				  quote_string);
}

PG_FUNCTION_INFO_V1(dt_sql_get_ddl);

Datum
dt_sql_get_ddl(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	DtDefinition *definition;
	RangeVar *name;
	StringInfoData sql;

	dt_dispatch_check_installed();
	dt_privilege_check(relid, DT_PRIVILEGE_MONITOR);
	LockRelationOid(relid, AccessShareLock);
	dt_definition_check(relid);
	definition = dt_definition_load(relid);
	name = dt_statement_name(relid);

	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "CREATE OR REPLACE DYNAMIC TABLE %s",
					 quote_qualified_identifier(name->schemaname, name->relname));
	append_columns(&sql, dt_columns_describe(definition));
	append_options(&sql, definition);
	appendStringInfo(&sql,
					 "\nAS %s;",
					 dt_same_query_as_typed(definition) ? definition->text : definition->query);
	PG_RETURN_TEXT_P(cstring_to_text(sql.data));
}
