/*
 * options.c
 *		The options of CREATE and ALTER DYNAMIC TABLE.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "parser/parse_node.h"
#include "parser/scansup.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "base/duration.h"
#include "base/lookalikes.h"
#include "base/statement.h"
#include "catalog/settings.h"
#include "catalog/warehouse.h"
#include "compat.h"
#include "ddl/commands/options.h"
#include "ddl/grammar/parser.h"
#include "policy/bypasses.h"
#include "refresh/clustering.h"
#include "refresh/partitions/inherit.h"
#include "scheduler/cron.h"

typedef enum Option
{
	OPTION_TARGET_LAG,
	OPTION_SCHEDULER,
	OPTION_SCHEDULE,
	OPTION_WAREHOUSE,
	OPTION_INITIALIZATION_WAREHOUSE,
	OPTION_REFRESH_MODE,
	OPTION_INITIALIZE,
	OPTION_DIALECT, /* the command has that already */
	OPTION_CLUSTER_BY,
	OPTION_PARTITION_BY,
	OPTION_MAX_STALENESS,
	OPTION_ON_ERROR,
	OPTION_CATALOG,
	OPTION_BASE_LOCATION,
	OPTION_ICEBERG_VERSION,
	OPTION_COMMENT,
	OPTION_WATERMARK,		/* left to watermark.c */
	OPTION_IMMUTABLE_WHERE, /* these two are left to freeze.c */
	OPTION_BACKFILL_FROM,
	OPTION_IGNORED, /* Snowflake's, and meaningless here */
	NUM_OPTIONS
} Option;

/* Those up to here decide when and where a table is refreshed, which OPERATE may. */
#define LAST_OPERATING_OPTION OPTION_INITIALIZATION_WAREHOUSE

static const struct
{
	const char *name;
	Option option;
} known_options[] = {
	{"target_lag", OPTION_TARGET_LAG},
	{"scheduler", OPTION_SCHEDULER},
	{"schedule", OPTION_SCHEDULE},
	{"warehouse", OPTION_WAREHOUSE},
	{"initialization_warehouse", OPTION_INITIALIZATION_WAREHOUSE},
	{"refresh_mode", OPTION_REFRESH_MODE},
	{"initialize", OPTION_INITIALIZE},
	{"dialect", OPTION_DIALECT},
	{"cluster_by", OPTION_CLUSTER_BY},
	{"partition_by", OPTION_PARTITION_BY},
	{"max_staleness", OPTION_MAX_STALENESS},
	{"on_error", OPTION_ON_ERROR},
	{"catalog", OPTION_CATALOG},
	{"base_location", OPTION_BASE_LOCATION},
	{"iceberg_version", OPTION_ICEBERG_VERSION},
	{"comment", OPTION_COMMENT},
	{"watermark", OPTION_WATERMARK},
	{"immutable_where", OPTION_IMMUTABLE_WHERE},
	{"backfill_from", OPTION_BACKFILL_FROM},
	{"transient", OPTION_IGNORED},
	{"tag", OPTION_IGNORED},
	{"data_retention_time_in_days", OPTION_IGNORED},
	{"max_data_extension_time_in_days", OPTION_IGNORED},
	{"log_level", OPTION_IGNORED},
	{"log_event_level", OPTION_IGNORED},
	{"external_volume", OPTION_IGNORED},
	{"catalog_sync", OPTION_IGNORED},
	{"target_file_size", OPTION_IGNORED},
	{"path_layout", OPTION_IGNORED},
	{"storage_serialization_policy", OPTION_IGNORED},
};

static char *
keyword(const DefElem *option)
{
	return asc_toupper(option->defname, strlen(option->defname));
}

void
dt_options_report_ignored(const DefElem *option)
{
	ereport(NOTICE, errmsg("option %s has no effect in PostgreSQL", keyword(option)));
}

void
dt_options_report_repeated(const DtCommand *command, const DefElem *option)
{
	ereport(ERROR,
			errcode(ERRCODE_SYNTAX_ERROR),
			errmsg("option %s specified more than once", keyword(option)),
			dt_lexer_errposition(command->source, option->location));
}

/* NULL if the option is being unset. */
static char *
value_of(const DefElem *option)
{
	return option->arg != NULL ? strVal(option->arg) : NULL;
}

/* An option's own location is that of its name, which WITH options qualify. */
static int
value_location(ParseState *pstate, const DefElem *option)
{
	DtStatement rest;
	int equals;

	if (option->location < 0)
		return -1;

	/* What follows may be in either dialect. */
	(void) dt_lexer_try(&rest, pstate->p_sourcetext, option->location, DT_DIALECT_POSTGRESQL, 5);
	equals = dt_lexer_match(&rest, 1, ".") ? 3 : 1;
	return dt_lexer_match(&rest, equals, "=") && equals + 1 < list_length(rest.tokens) ?
			   dt_lexer_token(&rest, equals + 1)->start :
			   option->location;
}

static int
suggest_option(const char *name)
{
	if (strcmp(name, "suspended") == 0)
		return errhint("Use ALTER DYNAMIC TABLE ... SUSPEND or RESUME.");
	if (strcmp(name, "row_timestamp") == 0)
		return errhint(
			"Select now() as a column: under REFRESH_MODE = INCREMENTAL it is computed once for each row.");
	for (int i = 0; i < lengthof(known_options); i++)
	{
		const char *known = known_options[i].name;
		int length = (int) strlen(known);

		if (varstr_levenshtein(name, (int) strlen(name), known, length, 1, 1, 1, true) <=
			length / 4)
			return errhint("Perhaps you meant %s.", asc_toupper(known, length));
	}
	return 0;
}

static Option
identify(const DtCommand *command, const DefElem *option)
{
	for (int i = 0; i < lengthof(known_options); i++)
	{
		if (strcmp(option->defname, known_options[i].name) == 0)
			return known_options[i].option;
	}
	ereport(ERROR,
			errcode(ERRCODE_SYNTAX_ERROR),
			errmsg("unrecognized dynamic table option \"%s\"", option->defname),
			suggest_option(option->defname),
			dt_lexer_errposition(command->source, option->location));
	pg_unreachable();
}

void
dt_options_refuse_flaw(ParseState *pstate, const DefElem *option, const char *flaw)
{
	if (flaw != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option %s: \"%s\"", keyword(option), value_of(option)),
				errdetail_internal("%s", flaw),
				parser_errposition(pstate, value_location(pstate, option)));
}

static void
report_value(ParseState *pstate, const DefElem *option, const char *valid)
{
	dt_options_refuse_flaw(pstate, option, dt_lookalike_explain(value_of(option)));
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option %s: \"%s\"", keyword(option), value_of(option)),
			errhint("Valid values are %s.", valid),
			parser_errposition(pstate, value_location(pstate, option)));
}

/* Does an option with two values have the one that is not its default? */
static bool
is_chosen(ParseState *pstate, const DefElem *option, const char *usual, const char *other)
{
	if (value_of(option) == NULL || pg_strcasecmp(value_of(option), usual) == 0)
		return false;
	if (pg_strcasecmp(value_of(option), other) != 0)
		report_value(pstate, option, psprintf("%s and %s", usual, other));
	return true;
}

static char *
parse_lag(ParseState *pstate, const DefElem *option)
{
	ParseCallbackState position;

	if (pg_strcasecmp(value_of(option), DT_LAG_DOWNSTREAM) == 0)
		return pstrdup(DT_LAG_DOWNSTREAM);

	/* An interval would take a bare number for seconds. */
	if (dt_duration_is_number(value_of(option)))
		report_value(pstate, option, "DOWNSTREAM and intervals with a unit, such as '1 minute'");
	dt_options_refuse_flaw(pstate, option, dt_duration_flaw(value_of(option)));

	setup_parser_errposition_callback(&position, pstate, value_location(pstate, option));
	(void) dt_definition_parse_lag(value_of(option));
	cancel_parser_errposition_callback(&position);
	return value_of(option);
}

static void
apply_schedule(ParseState *pstate, DefElem *lag, DefElem *scheduler, DtDefinition *definition)
{
	bool sets_lag = lag != NULL && value_of(lag) != NULL;
	bool disabled = definition->target_lag == NULL && !sets_lag;

	if (scheduler != NULL)
		disabled = is_chosen(pstate, scheduler, "ENABLE", "DISABLE");
	if (disabled && sets_lag)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("cannot set a target lag together with SCHEDULER = DISABLE"),
				parser_errposition(pstate, lag->location));

	if (disabled)
		definition->target_lag = NULL;
	else if (sets_lag)
		definition->target_lag = parse_lag(pstate, lag);
	else if (lag != NULL || definition->target_lag == NULL)
		definition->target_lag = pstrdup(DT_DEFAULT_LAG);
}

static char *
parse_warehouse(const DefElem *option)
{
	char *name = value_of(option);
	DtWarehouse warehouse;

	if (name == NULL)
		return NULL;
	name = downcase_truncate_identifier(name, strlen(name), true);
	warehouse = dt_warehouse_find(name);
	dt_warehouse_check_usage(&warehouse, GetUserId());
	if (strcmp(name, NameStr(warehouse.name)) != 0)
		ereport(NOTICE,
				errmsg("warehouse \"%s\" does not exist, using the default pool of workers", name));
	return name;
}

static char *
parse_staleness(ParseState *pstate, const DefElem *option)
{
	char *value = value_of(option);
	int64 microseconds;

	if (value == NULL || pg_strcasecmp(value, "off") == 0)
		return NULL;
	dt_options_refuse_flaw(pstate, option, dt_duration_flaw(value));
	if (!dt_duration_parse(value, &microseconds) ||
		(microseconds != 0 && dt_duration_is_number(value)))
		report_value(pstate,
					 option,
					 "OFF, 0 and positive intervals with a unit, such as '5 seconds'");
	return value;
}

static char *
parse_name(ParseState *pstate, const DefElem *option)
{
	if (value_of(option) != NULL && value_of(option)[0] == '\0')
		dt_options_refuse_flaw(pstate, option, "It must not be empty.");
	return value_of(option);
}

/* UNSET CATALOG takes the location along. */
static void
check_export(ParseState *pstate, const DtCommand *command, DefElem *location,
			 DtDefinition *definition)
{
	bool sets_location = location != NULL && value_of(location) != NULL;

	if (definition->catalog != NULL)
		return;
	if (sets_location || (command->kind == DT_COMMAND_CREATE && command->is_iceberg))
		ereport(
			ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("a dynamic Iceberg table needs the option CATALOG"),
			errhint(
				"Name one of the catalogs in PyIceberg's configuration, as in CATALOG = 'lake'."),
			sets_location ? parser_errposition(pstate, location->location) : 0);
	definition->base_location = NULL;
}

static void
apply_option(ParseState *pstate, Option kind, DefElem *option, DtDefinition *definition)
{
	switch (kind)
	{
		case OPTION_SCHEDULE:
			definition->schedule = value_of(option);
			if (definition->schedule == NULL)
				break;
			dt_options_refuse_flaw(pstate, option, dt_lookalike_explain(definition->schedule));
			dt_cron_check_available();
			break;
		case OPTION_WAREHOUSE:
			definition->warehouse = parse_warehouse(option);
			break;
		case OPTION_INITIALIZATION_WAREHOUSE:
			definition->initialization_warehouse = parse_warehouse(option);
			break;
		case OPTION_REFRESH_MODE:
			if (value_of(option) != NULL &&
				!dt_definition_parse_mode(value_of(option), &definition->refresh_mode))
				report_value(pstate, option, "AUTO, ADAPTIVE, INCREMENTAL and FULL");
			break;
		case OPTION_INITIALIZE:
			definition->initialize_on_schedule =
				is_chosen(pstate, option, "ON_CREATE", "ON_SCHEDULE");
			break;
		case OPTION_CLUSTER_BY:
			definition->cluster_by = value_of(option);
			break;
		case OPTION_MAX_STALENESS:
			definition->max_staleness = parse_staleness(pstate, option);
			break;
		case OPTION_ON_ERROR:
			definition->drops_rows = is_chosen(pstate, option, "FAIL", "DROP_ROW");
			break;
		case OPTION_CATALOG:
			definition->catalog = parse_name(pstate, option);
			break;
		case OPTION_BASE_LOCATION:
			definition->base_location = parse_name(pstate, option);
			break;
		case OPTION_ICEBERG_VERSION:
			if (value_of(option) != NULL && strcmp(value_of(option), "2") != 0)
				dt_options_refuse_flaw(pstate, option, "Tables are exported in version 2.");
			break;
		case OPTION_IGNORED:
			dt_options_report_ignored(option);
			break;
		default:
			break;
	}
}

void
dt_options_apply(const DtCommand *command, DtDefinition *definition)
{
	ParseState *pstate = make_parsestate(NULL);
	DefElem *given[NUM_OPTIONS] = {0};

	pstate->p_sourcetext = command->source;
	foreach_ptr(DefElem, option, command->options)
	{
		Option kind = identify(command, option);

		if (given[kind] != NULL && kind != OPTION_IGNORED)
			dt_options_report_repeated(command, option);
		if (command->kind != DT_COMMAND_CREATE &&
			(kind == OPTION_REFRESH_MODE || kind == OPTION_INITIALIZE ||
			 kind == OPTION_BACKFILL_FROM || kind == OPTION_PARTITION_BY))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot alter option %s of a dynamic table", keyword(option)),
					errhint("Use CREATE OR ALTER DYNAMIC TABLE."),
					parser_errposition(pstate, option->location));
		given[kind] = option;
		apply_option(pstate, kind, option, definition);
	}

	if (given[OPTION_PARTITION_BY] != NULL)
		definition->partitioning = dt_parser_partitioning(value_of(given[OPTION_PARTITION_BY]),
														  command->dialect);

	/* A table that is created with a schedule has no target lag unless it asks for one. */
	if (command->kind == DT_COMMAND_CREATE && command->original == NULL &&
		definition->schedule != NULL)
		definition->target_lag = NULL;
	apply_schedule(pstate, given[OPTION_TARGET_LAG], given[OPTION_SCHEDULER], definition);
	check_export(pstate, command, given[OPTION_BASE_LOCATION], definition);
	free_parsestate(pstate);
}

DtPrivilege
dt_options_privilege(const DtCommand *command)
{
	ListCell *cell;

	if (command->expectations != NIL || command->dropped_expectation != NULL ||
		command->policy_changes != NIL)
		return DT_PRIVILEGE_OWNERSHIP;
	foreach(cell, command->options)
	{
		if (identify(command, lfirst(cell)) > LAST_OPERATING_OPTION)
			return DT_PRIVILEGE_OWNERSHIP;
	}
	return DT_PRIVILEGE_OPERATE;
}

void
dt_options_recluster(const DtDefinition *definition)
{
	DtSavedUser saved;

	dt_clustering_drop(definition->relid);
	dt_settings_enter(definition, &saved);
	dt_clustering_provide(definition);
	dt_settings_leave(&saved);
	dt_bypasses_hide_statistics(definition->relid);
	dt_inherit_protection(definition->relid);
}

/* Comments, which are PostgreSQL's own, not part of the definition */

/* "column" is NULL for the table's own.  Clients that show comments reload at the statement. */
static void
store_comment(Oid relid, char *column, const char *comment)
{
	char *present =
		GetComment(relid, RelationRelationId, column != NULL ? get_attnum(relid, column) : 0);
	RangeVar *table = dt_statement_name(relid);
	List *name = list_make2(makeString(table->schemaname), makeString(table->relname));
	CommentStmt *stmt = makeNode(CommentStmt);

	if (strcmp(present != NULL ? present : "", comment != NULL ? comment : "") == 0)
		return;
	stmt->objtype = column != NULL ? OBJECT_COLUMN : OBJECT_TABLE;
	stmt->object = (Node *) (column != NULL ? lappend(name, makeString(column)) : name);
	stmt->comment = unconstify(char *, comment);
	dt_statement_run((Node *) stmt);
}

void
dt_options_store_comments(const DtCommand *command, Oid relid)
{
	/* OR ALTER states all that there is to say about the table. */
	if (dt_command_option(command, "comment") != NULL || command->or_alter)
		store_comment(relid, NULL, dt_command_value(command, "comment"));
	foreach_ptr(DtColumn, column, command->columns)
	{
		if (column->comment != NULL)
			store_comment(relid, column->name, column->comment);
	}
}
