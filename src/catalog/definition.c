/*
 * definition.c
 *		What the user declared about a dynamic table.
 *
 * Each argument of the guard trigger is a string "key=value".  Dumps hold them,
 * so their meaning must never change; doc/formats.md lists the keys.  Whoever
 * owns a table can write them by hand, so they are checked like any other input.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "base/duration.h"
#include "base/locking.h"
#include "base/relation.h"
#include "catalog/definition.h"
#include "catalog/definition_past.h"
#include "catalog/triggers.h"
#include "compat.h"

#define FORMAT_VERSION 1
#define SETTING_PREFIX "set."
#define STALENESS_KEY "max_staleness"

#define MIN_LAG INT64CONST(10000)
#define MAX_LAG (100 * DAYS_PER_YEAR * USECS_PER_DAY)

static const char *const mode_names[] = {
	[DT_MODE_AUTO] = "AUTO",
	[DT_MODE_ADAPTIVE] = "ADAPTIVE",
	[DT_MODE_INCREMENTAL] = "INCREMENTAL",
	[DT_MODE_FULL] = "FULL",
};

static const char *const action_names[] = {
	[DT_ON_VIOLATION_WARN] = "WARN",
	[DT_ON_VIOLATION_DROP] = "DROP ROW",
	[DT_ON_VIOLATION_FAIL] = "FAIL",
};

/* The members of DtDefinition that are stored as they are, unless NULL. */
static const struct
{
	const char *key;
	size_t offset;
} strings[] = {
	{"target_lag", offsetof(DtDefinition, target_lag)},
	{"schedule", offsetof(DtDefinition, schedule)},
	{"suspension_reason", offsetof(DtDefinition, suspension_reason)},
	{"warehouse", offsetof(DtDefinition, warehouse)},
	{"initialization_warehouse", offsetof(DtDefinition, initialization_warehouse)},
	{"cluster_by", offsetof(DtDefinition, cluster_by)},
	{"partition_by", offsetof(DtDefinition, partitioning.strategy)},
	{"partition_column", offsetof(DtDefinition, partitioning.column)},
	{"partition_size", offsetof(DtDefinition, partitioning.size)},
	{STALENESS_KEY, offsetof(DtDefinition, max_staleness)},
	{"catalog", offsetof(DtDefinition, catalog)},
	{"base_location", offsetof(DtDefinition, base_location)},
	{"watermark", offsetof(DtDefinition, watermark)},
	{"immutable_where", offsetof(DtDefinition, frozen.text)},
	{"immutable_sql", offsetof(DtDefinition, frozen.sql)},
	{"text", offsetof(DtDefinition, text)},
	{"query", offsetof(DtDefinition, query)},
	{"column_types", offsetof(DtDefinition, column_types)},
};

static const Trigger *
cached_guard(Relation rel)
{
	TriggerDesc *triggers = rel->trigdesc;

	if (triggers == NULL || !triggers->trig_truncate_before_statement)
		return NULL;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgtype == (TRIGGER_TYPE_BEFORE | DT_GUARD_EVENTS) &&
			dt_trigger_is(trigger->tgfoid, DT_GUARD))
			return trigger;
	}
	return NULL;
}

bool
dt_definition_exists(Relation rel)
{
	return cached_guard(rel) != NULL;
}

const char *
dt_definition_max_staleness(Relation rel)
{
	const Trigger *guard = cached_guard(rel);
	const char *prefix = STALENESS_KEY "=";

	for (int i = 0; guard != NULL && i < guard->tgnargs; i++)
	{
		if (strncmp(guard->tgargs[i], prefix, strlen(prefix)) == 0)
			return guard->tgargs[i] + strlen(prefix);
	}
	return NULL;
}

static bool
read_integer(const char *text, int64 min, int64 max, int64 *result)
{
	char *end;

	errno = 0;
	*result = strtoi64(text, &end, 10);
	return errno == 0 && end != text && *end == '\0' && *result >= min && *result <= max;
}

static bool
read_time(const char *text, TimestampTz *time)
{
	return read_integer(text, MIN_TIMESTAMP, END_TIMESTAMP - 1, time);
}

static bool
read_typed_column(DtDefinition *definition, const char *value)
{
	int64 position;

	if (!read_integer(value, 1, MaxHeapAttributeNumber, &position))
		return false;
	definition->typed_columns = lappend_int(definition->typed_columns, (int) position);
	return true;
}

/* position.schema.name, quoted as in SQL */
static bool
read_former_name(DtDefinition *definition, char *value)
{
	DtFormerName *former = palloc(sizeof(DtFormerName));
	List *parts;
	int64 position;

	if (!SplitIdentifierString(value, '.', &parts) || list_length(parts) != 3 ||
		!read_integer(linitial(parts), 1, PG_INT32_MAX, &position))
		return false;
	former->position = (int) position;
	former->name = makeRangeVar(lsecond(parts), lthird(parts), -1);
	definition->former_names = lappend(definition->former_names, former);
	return true;
}

/* position.column, quoted as in SQL */
static bool
read_event_time(DtDefinition *definition, char *value)
{
	DtEventTime *time = palloc(sizeof(DtEventTime));
	List *parts;
	int64 position;

	if (!SplitIdentifierString(value, '.', &parts) || list_length(parts) != 2 ||
		!read_integer(linitial(parts), 1, PG_INT32_MAX, &position))
		return false;
	*time = (DtEventTime){(int) position, lsecond(parts)};
	definition->event_times = lappend(definition->event_times, time);
	return true;
}

/* An expectation's arguments follow the one that names it. */
static bool
read_expectation(DtDefinition *definition, const char *key, char *value)
{
	DtExpectation *expectation;

	if (strcmp(key, "expectation") == 0)
		definition->expectations = lappend(definition->expectations,
										   palloc0(sizeof(DtExpectation)));
	if (definition->expectations == NIL)
		return false;
	expectation = llast(definition->expectations);

	for (int i = 0; i < lengthof(action_names); i++)
	{
		if (strcmp(key, "on_violation") == 0 && strcmp(value, action_names[i]) == 0)
		{
			expectation->action = (DtViolationAction) i;
			return true;
		}
	}
	if (strcmp(key, "check_dialect") == 0)
		return dt_dialect_parse(value, &expectation->check.dialect);
	if (strcmp(key, "expectation") == 0 && strlen(value) < NAMEDATALEN)
		expectation->name = value;
	else if (strcmp(key, "check") == 0)
		expectation->check.text = value;
	else if (strcmp(key, "check_sql") == 0)
		expectation->check.sql = value;
	else if (strcmp(key, "check_owner") == 0)
		expectation->check.owners = lappend(expectation->check.owners, makeString(value));
	else
		return false;
	return true;
}

/* Returns false if the key is unknown or the value does not suit it. */
static bool
read_argument(DtDefinition *definition, char *key, char *value)
{
	for (int i = 0; i < lengthof(strings); i++)
	{
		if (strcmp(key, strings[i].key) == 0)
		{
			*(char **) ((char *) definition + strings[i].offset) = value;
			return true;
		}
	}

	if (strcmp(key, "dialect") == 0)
		return dt_dialect_parse(value, &definition->dialect);
	if (strcmp(key, "immutable_dialect") == 0)
		return dt_dialect_parse(value, &definition->frozen.dialect);
	if (strcmp(key, "refresh_mode") == 0)
		return dt_definition_parse_mode(value, &definition->refresh_mode);
	if (strcmp(key, "initialize_on_schedule") == 0)
		return parse_bool(value, &definition->initialize_on_schedule);
	if (strcmp(key, "on_error") == 0)
		return definition->drops_rows = strcmp(value, "DROP_ROW") == 0;
	if (strcmp(key, "suspended") == 0)
		return parse_bool(value, &definition->suspended);
	if (strcmp(key, "created_on") == 0)
		return read_time(value, &definition->created_on);
	if (strcmp(key, "frozen_as_of") == 0)
		return read_time(value, &definition->frozen_as_of);
	if (strcmp(key, "frozen_erased") == 0)
		return parse_bool(value, &definition->frozen_erased);
	if (strcmp(key, "immutable_owner") == 0)
	{
		definition->frozen.owners = lappend(definition->frozen.owners, makeString(value));
		return true;
	}
	if (strcmp(key, "typed_column") == 0)
		return read_typed_column(definition, value);
	if (strcmp(key, "watermark_column") == 0)
		return read_event_time(definition, value);
	if (strcmp(key, "watermark_delay") == 0 && definition->event_times != NIL)
	{
		((DtEventTime *) llast(definition->event_times))->delay = value;
		return true;
	}
	if (strcmp(key, "former_name") == 0)
		return read_former_name(definition, value);
	if (strcmp(key, "source_owner") == 0)
	{
		definition->source_owners = lappend(definition->source_owners, makeString(value));
		return true;
	}
	if (strcmp(key, "vacated_schema") == 0)
	{
		definition->vacated_schemas = lappend(definition->vacated_schemas, makeString(value));
		return true;
	}
	if (strcmp(key, "private_setting") == 0)
	{
		definition->private_settings = lappend(definition->private_settings,
											   makeDefElem(value, NULL, -1));
		return true;
	}
	if (strncmp(key, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0)
	{
		definition->settings =
			lappend(definition->settings,
					makeDefElem(key + strlen(SETTING_PREFIX), (Node *) makeString(value), -1));
		return true;
	}
	return read_expectation(definition, key, value);
}

static void
report_invalid(Oid relid, const char *key)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("invalid definition of dynamic table \"%s\"", get_rel_name(relid)),
			errdetail("Argument \"%s\" of its guard trigger is missing or not valid.", key));
}

static void
check_format(Oid relid, List *arguments)
{
	const char *first = arguments != NIL ? strVal(linitial(arguments)) : "";
	const char *prefix = "format=";

	if (strncmp(first, prefix, strlen(prefix)) != 0)
		report_invalid(relid, "format");
	else if (strcmp(first + strlen(prefix), CppAsString2(FORMAT_VERSION)) != 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("definition of dynamic table \"%s\" has unsupported format %s",
					   get_rel_name(relid),
					   first + strlen(prefix)),
				errdetail("This version of the extension reads format %d.", FORMAT_VERSION),
				errhint("Install a newer version of extension \"dynamic_table\"."));
}

DtDefinition *
dt_definition_load(Oid relid)
{
	HeapTuple guard = dt_trigger_find(relid, DT_GUARD);
	DtDefinition *definition;
	List *arguments;
	ListCell *cell;

	if (guard == NULL)
		return NULL;
	arguments = dt_trigger_arguments(guard);
	check_format(relid, arguments);

	definition = palloc0(sizeof(DtDefinition));
	definition->relid = relid;
	for_each_from(cell, arguments, 1)
	{
		char *key = strVal(lfirst(cell));
		char *separator = strchr(key, '=');

		if (separator != NULL)
			*separator = '\0';
		if (separator == NULL || !read_argument(definition, key, separator + 1))
			report_invalid(relid, key);
	}
	if (definition->query == NULL)
		report_invalid(relid, "query");
	if (definition->max_staleness != NULL &&
		!dt_duration_parse(definition->max_staleness, &(int64){0}))
		report_invalid(relid, STALENESS_KEY);
	if ((definition->frozen.text == NULL) != (definition->frozen.sql == NULL))
		report_invalid(relid, "immutable_sql");
	if (definition->partitioning.strategy != NULL &&
		dt_partitioning_strategy(&definition->partitioning) == 0)
		report_invalid(relid, "partition_by");
	foreach_ptr(DtExpectation, expectation, definition->expectations)
	{
		DtCondition *check = &expectation->check;

		if (check->text == NULL || check->sql == NULL)
			report_invalid(relid, "check");
	}
	if (definition->text == NULL)
		definition->text = definition->query;
	dt_past_load(definition);
	return definition;
}

void
dt_definition_lock(Oid relid)
{
	dt_locking_acquire(DT_LOCK_DEFINITION, list_make1_oid(relid), NIL);
}

static List *
add_argument(List *arguments, const char *key, const char *value)
{
	return value != NULL ? lappend(arguments, makeString(psprintf("%s=%s", key, value))) :
						   arguments;
}

static List *
add_arguments(List *arguments, const char *key, List *values)
{
	ListCell *cell;

	foreach(cell, values)
		arguments = add_argument(arguments, key, strVal(lfirst(cell)));
	return arguments;
}

static List *
add_dialect(List *arguments, const char *key, DtDialect dialect)
{
	return add_argument(arguments,
						key,
						dialect != DT_DIALECT_POSTGRESQL ? dt_dialect_name(dialect) : NULL);
}

static List *
write_conditions(List *arguments, const DtDefinition *definition)
{
	arguments = add_dialect(arguments, "immutable_dialect", definition->frozen.dialect);
	arguments = add_arguments(arguments, "immutable_owner", definition->frozen.owners);
	foreach_ptr(DtExpectation, expectation, definition->expectations)
	{
		arguments = add_argument(arguments, "expectation", expectation->name);
		arguments = add_argument(arguments, "on_violation", action_names[expectation->action]);
		arguments = add_argument(arguments, "check", expectation->check.text);
		arguments = add_dialect(arguments, "check_dialect", expectation->check.dialect);
		arguments = add_argument(arguments, "check_sql", expectation->check.sql);
		arguments = add_arguments(arguments, "check_owner", expectation->check.owners);
	}
	return arguments;
}

static List *
write_arguments(const DtDefinition *definition)
{
	List *arguments = add_argument(NIL, "format", CppAsString2(FORMAT_VERSION));
	ListCell *cell;

	arguments = add_argument(arguments, "refresh_mode", mode_names[definition->refresh_mode]);
	arguments = add_dialect(arguments, "dialect", definition->dialect);
	if (definition->initialize_on_schedule)
		arguments = add_argument(arguments, "initialize_on_schedule", "true");
	if (definition->drops_rows)
		arguments = add_argument(arguments, "on_error", "DROP_ROW");
	if (definition->suspended)
		arguments = add_argument(arguments, "suspended", "true");
	for (int i = 0; i < lengthof(strings); i++)
		arguments = add_argument(arguments,
								 strings[i].key,
								 *(char *const *) ((const char *) definition + strings[i].offset));
	foreach(cell, definition->typed_columns)
		arguments = add_argument(arguments, "typed_column", psprintf("%d", lfirst_int(cell)));
	foreach_ptr(DtFormerName, former, definition->former_names)
	{
		char *name = quote_qualified_identifier(former->name->schemaname, former->name->relname);

		arguments =
			add_argument(arguments, "former_name", psprintf("%d.%s", former->position, name));
	}
	foreach_ptr(DtEventTime, time, definition->event_times)
	{
		arguments = add_argument(arguments,
								 "watermark_column",
								 psprintf("%d.%s", time->source, quote_identifier(time->column)));
		arguments = add_argument(arguments, "watermark_delay", time->delay);
	}
	arguments = add_arguments(arguments, "source_owner", definition->source_owners);
	arguments = add_arguments(arguments, "vacated_schema", definition->vacated_schemas);
	foreach_node(DefElem, private_setting, definition->private_settings)
		arguments = add_argument(arguments, "private_setting", private_setting->defname);
	arguments = write_conditions(arguments, definition);
	foreach_ptr(DefElem, setting, definition->settings)
		arguments = add_argument(arguments,
								 psprintf(SETTING_PREFIX "%s", setting->defname),
								 strVal(setting->arg));
	return arguments;
}

bool
dt_definition_store(const DtDefinition *definition)
{
	DtDefinition declared = *definition;
	List *arguments;
	HeapTuple guard;
	bool changed;

	if (dt_past_has_suspension(definition))
	{
		declared.suspended = false;
		declared.suspension_reason = NULL;
	}
	arguments = write_arguments(&declared);

	dt_definition_lock(definition->relid);
	changed = dt_past_store(definition);
	guard = dt_trigger_find(definition->relid, DT_GUARD);
	if (guard == NULL)
		dt_trigger_create(definition->relid, DT_GUARD, arguments);
	else if (!equal(arguments, dt_trigger_arguments(guard)))
		dt_trigger_set_arguments(guard, arguments);
	else
		return changed;
	return true;
}

int64
dt_definition_parse_lag(const char *lag)
{
	Interval *interval = DatumGetIntervalP(DirectFunctionCall3(interval_in,
															   CStringGetDatum(lag),
															   ObjectIdGetDatum(InvalidOid),
															   Int32GetDatum(-1)));
	double days = (double) interval->month * DAYS_PER_MONTH + interval->day;
	double microseconds = days * USECS_PER_DAY + (double) interval->time;

	/* The upper limit lets deadlines be computed without checks for overflow. */
	if (microseconds < MIN_LAG || microseconds > MAX_LAG)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("target lag \"%s\" is out of range", lag),
				errdetail("It must be between 10 milliseconds and 100 years."));
	return (int64) microseconds;
}

int64
dt_definition_lag(const DtDefinition *definition)
{
	if (definition->target_lag == NULL || strcmp(definition->target_lag, DT_LAG_DOWNSTREAM) == 0)
		return 0;
	return dt_definition_parse_lag(definition->target_lag);
}

bool
dt_definition_parse_mode(const char *name, DtRefreshMode *mode)
{
	for (int i = 0; i < lengthof(mode_names); i++)
	{
		if (pg_strcasecmp(name, mode_names[i]) == 0)
		{
			*mode = (DtRefreshMode) i;
			return true;
		}
	}
	return false;
}

const char *
dt_definition_mode_name(DtRefreshMode mode)
{
	return mode_names[mode];
}

const char *
dt_definition_action_name(DtViolationAction action)
{
	return action_names[action];
}

void
dt_definition_check(Oid relid)
{
	char *name = dt_relation_check_exists(relid);

	if (dt_trigger_find(relid, DT_GUARD) == NULL)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a dynamic table", name),
				dt_relkind_is_table(get_rel_relkind(relid)) ?
					errdetail("It is an ordinary table.") :
					errdetail_relkind_not_supported(get_rel_relkind(relid)));
}
