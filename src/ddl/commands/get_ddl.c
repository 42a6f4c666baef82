/*
 * get_ddl.c
 *		The statement that would create a dynamic table as it is.
 *
 * The query and the predicates are given as typed while they still mean the same.  What can
 * take their place is in PostgreSQL's SQL, and then the whole statement must be.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/statement.h"
#include "binding/condition.h"
#include "binding/event_time.h"
#include "binding/source_locks.h"
#include "catalog/privileges.h"
#include "catalog/settings.h"
#include "catalog/streams.h"
#include "compat.h"
#include "ddl/commands/columns.h"
#include "ddl/commands/same_query.h"
#include "ddl/grammar/command.h"
#include "policy/attachments.h"
#include "refresh/clustering.h"
#include "stream/definition.h"

typedef struct Output
{
	const DtDefinition *definition;
	DtDialect dialect;
	StringInfo sql;
	bool needs_postgresql; /* something has no spelling in Snowflake's dialect */
} Output;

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
condition_text(Output *output, const DtCondition *condition)
{
	Trial trial = {output->definition, condition};

	if (condition->dialect == output->dialect)
		(void) dt_attempt_unless_transient(compare_conditions, &trial);
	output->needs_postgresql |= !trial.means_the_same;
	return trial.means_the_same ? condition->text : condition->sql;
}

static const char *
query_text(Output *output)
{
	const DtDefinition *definition = output->definition;
	bool as_typed = definition->dialect == output->dialect && dt_same_query_as_typed(definition);

	output->needs_postgresql |= !as_typed;
	return as_typed ? definition->text : definition->query;
}

static const char *
clustering_text(const Output *output)
{
	DtSavedUser user;
	char *text;

	if (output->definition->dialect == output->dialect)
		return output->definition->cluster_by;
	dt_settings_enter_for_builtins(output->definition, &user);
	text = dt_clustering_print(output->definition);
	dt_settings_leave(&user);
	return text;
}

static const char *
quoted_name(Output *output, const char *name)
{
	output->needs_postgresql |= !dt_snowflake_can_name(name);
	return quote_identifier(name);
}

/* With its quotes and backslashes doubled, it ends at the same place by either dialect's rules. */
static const char *
quoted_string(Output *output, const char *value)
{
	const char *literal = quote_literal_cstr(value);

	return output->dialect == DT_DIALECT_SNOWFLAKE ? strchr(literal, '\'') : literal;
}

static const char *
type_text(Output *output, const TypeName *type)
{
	char *name = output->dialect == DT_DIALECT_SNOWFLAKE ?
					 dt_snowflake_type_name(type->typeOid, type->typemod) :
					 NULL;

	output->needs_postgresql |= name == NULL;
	return name != NULL ? name : format_type_with_typemod(type->typeOid, type->typemod);
}

/* The policy of a column, or with NULL of the rows, if there is one. */
static void
append_policy(Output *output, const char *column)
{
	Oid relid = output->definition->relid;
	DtAttachment *attachment = dt_attachments_find(dt_attachments_load(relid), column);

	if (attachment == NULL)
		return;
	dt_attachments_check_present(relid, attachment);
	appendStringInfo(output->sql,
					 column != NULL ? " WITH MASKING POLICY %s.%s" :
									  "\nWITH ROW ACCESS POLICY %s.%s",
					 quoted_name(output, get_namespace_name(attachment->policy->namespace)),
					 quoted_name(output, attachment->policy->name));
	if (column != NULL && list_length(attachment->columns) == 1)
		return;
	appendStringInfoString(output->sql, column != NULL ? " USING (" : " ON (");
	foreach_node(String, name, attachment->columns)
		appendStringInfo(output->sql,
						 "%s%s",
						 foreach_current_index(name) > 0 ? ", " : "",
						 quoted_name(output, strVal(name)));
	appendStringInfoChar(output->sql, ')');
}

static void
append_columns(Output *output)
{
	StringInfo sql = output->sql;

	foreach_ptr(DtColumn, column, dt_columns_describe(output->definition))
	{
		appendStringInfo(sql,
						 "%s\n    %s",
						 foreach_current_index(column) > 0 ? "," : " (",
						 quoted_name(output, column->name));
		if (column->type != NULL)
			appendStringInfo(sql, " %s", type_text(output, column->type));
		if (column->not_null)
			appendStringInfoString(sql, " NOT NULL");
		append_policy(output, column->name);
		if (column->comment != NULL)
			appendStringInfo(sql, " COMMENT %s", quoted_string(output, column->comment));
	}
	appendStringInfoString(sql, "\n)");
}

static void
append_option(Output *output, const char *name, const char *value,
			  const char *(*quote)(Output *, const char *) )
{
	if (value != NULL)
		appendStringInfo(output->sql,
						 "\n%s = %s",
						 name,
						 quote != NULL ? quote(output, value) : value);
}

/* A text that was given as the value of an option may end in a comment. */
static char *
parenthesize(const char *text)
{
	return psprintf("(%s%s)",
					text,
					strstr(text, "--") != NULL || strstr(text, "//") != NULL ? "\n" : "");
}

static void
append_partitioning(Output *output)
{
	const DtPartitioning *partitioning = &output->definition->partitioning;

	if (partitioning->column == NULL)
		return;
	output->needs_postgresql |= !dt_snowflake_can_name(partitioning->column);
	appendStringInfo(output->sql, "\nPARTITION BY %s", dt_partitioning_print(partitioning));
}

/* Not as typed, since the aliases may be those of another text than the one that is given. */
static void
append_watermark(Output *output)
{
	foreach_ptr(DtEventTime, time, output->definition->event_times)
	{
		RangeVar *source = dt_event_time_source(output->definition, time);

		appendStringInfo(output->sql,
						 "\nWATERMARK (%s.%s.%s",
						 quoted_name(output, source->schemaname),
						 quoted_name(output, source->relname),
						 quoted_name(output, time->column));
		if (time->delay != NULL)
			appendStringInfo(output->sql, " - interval %s", quoted_string(output, time->delay));
		appendStringInfoChar(output->sql, ')');
	}
}

static void
append_conditions(Output *output)
{
	const DtDefinition *definition = output->definition;

	if (definition->frozen.text != NULL)
		appendStringInfo(output->sql,
						 "\nIMMUTABLE WHERE %s",
						 parenthesize(condition_text(output, &definition->frozen)));
	foreach_ptr(DtExpectation, expectation, definition->expectations)
		appendStringInfo(output->sql,
						 "\nEXPECTATION %s CHECK (%s) ON VIOLATION %s",
						 quoted_name(output, expectation->name),
						 condition_text(output, &expectation->check),
						 dt_definition_action_name(expectation->action));
}

static void
append_options(Output *output)
{
	const DtDefinition *definition = output->definition;
	const char *lag = definition->target_lag;

	if (definition->dialect != DT_DIALECT_POSTGRESQL ||
		dt_dialect_of_session() != DT_DIALECT_POSTGRESQL)
		append_option(output, "DIALECT", dt_dialect_name(output->dialect), NULL);
	if (lag == NULL)
		append_option(output, "SCHEDULER", "DISABLE", NULL);
	else
		append_option(output,
					  "TARGET_LAG",
					  lag,
					  strcmp(lag, DT_LAG_DOWNSTREAM) != 0 ? quoted_string : NULL);
	append_option(output, "SCHEDULE", definition->schedule, quoted_string);
	append_option(output, "REFRESH_MODE", dt_definition_mode_name(definition->refresh_mode), NULL);
	append_option(output,
				  "INITIALIZE",
				  definition->initialize_on_schedule ? "ON_SCHEDULE" : "ON_CREATE",
				  NULL);
	append_option(output, "ON_ERROR", definition->drops_rows ? "DROP_ROW" : NULL, NULL);
	append_option(output, "MAX_STALENESS", definition->max_staleness, quoted_string);
	append_option(output, "CATALOG", definition->catalog, quoted_string);
	append_option(output, "BASE_LOCATION", definition->base_location, quoted_string);
	append_option(output, "WAREHOUSE", definition->warehouse, quoted_name);
	append_option(output,
				  "INITIALIZATION_WAREHOUSE",
				  definition->initialization_warehouse,
				  quoted_name);
	if (definition->cluster_by != NULL)
		appendStringInfo(output->sql, "\nCLUSTER BY %s", parenthesize(clustering_text(output)));
	append_partitioning(output);
	append_watermark(output);
	append_conditions(output);
	append_policy(output, NULL);
	append_option(output,
				  "COMMENT",
				  GetComment(definition->relid, RelationRelationId, 0),
				  quoted_string);
}

static char *
print_statement(const DtDefinition *definition, DtDialect dialect)
{
	Output output = {definition, dialect, makeStringInfo()};
	RangeVar *name = dt_statement_name(definition->relid);

	appendStringInfo(output.sql,
					 "CREATE OR REPLACE DYNAMIC %sTABLE %s.%s",
					 definition->catalog != NULL ? "ICEBERG " : "",
					 quoted_name(&output, name->schemaname),
					 quoted_name(&output, name->relname));
	append_columns(&output);
	append_options(&output);
	appendStringInfo(output.sql, "\nAS %s;", query_text(&output));
	if (output.needs_postgresql && dialect != DT_DIALECT_POSTGRESQL)
		return print_statement(definition, DT_DIALECT_POSTGRESQL);
	return output.sql->data;
}

PG_FUNCTION_INFO_V1(dt_sql_get_ddl);

Datum
dt_sql_get_ddl(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	DtDefinition *definition;

	dt_catalog_check_exists();
	if (dt_streams_is_stream(relid))
	{
		char *statement;

		LockRelationOid(relid, AccessShareLock);
		dt_stream_check(relid);
		if ((statement = dt_stream_statement(relid)) == NULL)
			PG_RETURN_NULL();
		PG_RETURN_TEXT_P(cstring_to_text(psprintf("%s;", statement)));
	}
	dt_privilege_check(relid, DT_PRIVILEGE_MONITOR);
	dt_source_locks_acquire(relid, NULL);
	dt_definition_check(relid);
	definition = dt_definition_load(relid);
	PG_RETURN_TEXT_P(cstring_to_text(print_statement(definition, definition->dialect)));
}
