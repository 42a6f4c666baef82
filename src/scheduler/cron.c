/*
 * cron.c
 *		Keep a pg_cron job for each dynamic table that has a SCHEDULE.
 *
 * The job calls dynamic_table.refresh() as the table's owner.  We know it by its
 * name and user, which unlike its id or the table's survive a restore.  pg_cron
 * is reached through SQL alone, so it need not be there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "catalog/definition.h"
#include "catalog/settings.h"
#include "compat.h"
#include "scheduler/cron.h"

/* Leaves room for the rest within the 63 bytes of a job's name. */
#define MAX_TABLE_NAME 28

#define OUR_JOB "FROM cron.job WHERE jobname::text = $1 AND username = $2"

enum
{
	JOB_RELID,
	JOB_NAME,
	JOB_USER,
	JOB_COMMAND,
	JOB_NCOLUMNS
};

typedef struct Job
{
	char *name;
	char *user;
	char *command;
} Job;

static bool
is_installed(void)
{
	return OidIsValid(get_extension_oid("pg_cron", true));
}

void
dt_cron_check_available(void)
{
	if (!is_installed())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("option SCHEDULE needs extension \"pg_cron\" in this database"),
				errhint("Run CREATE EXTENSION pg_cron, or use TARGET_LAG."));

	/* USAGE on its schema is how pg_cron is granted. */
	(void) LookupExplicitNamespace("cron", false);
}

/* As a superuser, since the job may be another role's.  Returns the number of rows. */
static uint64
run(const char *sql, const Job *job, const char *schedule, const char *active)
{
	const char *arguments[] = {job->name, job->user, job->command, schedule, active};
	Oid types[lengthof(arguments)];
	Datum values[lengthof(arguments)];
	DtSavedUser saved;
	uint64 rows;
	int result;

	for (int i = 0; i < lengthof(arguments); i++)
	{
		types[i] = TEXTOID;
		values[i] = CStringGetTextDatum(arguments[i]);
	}
	dt_settings_enter_canonical(&saved);
	SetUserIdAndSecContext(dt_catalog_owner(),
						   saved.security_context | SECURITY_LOCAL_USERID_CHANGE);
	SPI_connect();
	result = SPI_execute_with_args(sql, lengthof(arguments), types, values, NULL, false, 0);
	if (result != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute_with_args failed: %s", SPI_result_code_string(result));
	rows = SPI_processed;
	SPI_finish();
	dt_settings_leave(&saved);
	return rows;
}

static Job *
load_job(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan("cron_jobs", relid);
	Job *job = NULL;

	if (dt_catalog_next(scan))
	{
		job = palloc(sizeof(Job));
		*job = (Job){TextDatumGetCString(scan->values[JOB_NAME]),
					 TextDatumGetCString(scan->values[JOB_USER]),
					 TextDatumGetCString(scan->values[JOB_COMMAND])};
	}
	dt_catalog_end(scan);
	return job;
}

static void
store_job(Oid relid, const Job *job)
{
	Datum values[JOB_NCOLUMNS] = {ObjectIdGetDatum(relid),
								  CStringGetTextDatum(job->name),
								  CStringGetTextDatum(job->user),
								  CStringGetTextDatum(job->command)};
	bool nulls[JOB_NCOLUMNS] = {0};

	dt_catalog_upsert("cron_jobs", values, nulls);
	CommandCounterIncrement();
}

static void
remove_job(Oid relid, const Job *job)
{
	if (is_installed())
		(void) run("SELECT cron.unschedule(jobid) " OUR_JOB, job, "", "");
	dt_catalog_delete_all("cron_jobs", relid);
	CommandCounterIncrement();
}

/* NULL if the table should have none. */
static Job *
wanted_job(const DtDefinition *definition)
{
	char *name;
	char *schema;
	Job *job;

	if (definition == NULL || definition->schedule == NULL)
		return NULL;
	name = get_rel_name(definition->relid);
	schema = get_namespace_name(get_rel_namespace(definition->relid));
	if (name == NULL || schema == NULL)
		return NULL;

	job = palloc(sizeof(Job));
	job->name = psprintf("dynamic_table %.*s " INT64_FORMAT,
						 pg_mbcliplen(name, (int) strlen(name), MAX_TABLE_NAME),
						 name,
						 definition->created_on);
	job->user = GetUserNameFromId(dt_settings_owner(definition->relid), false);
	job->command = psprintf("SELECT dynamic_table.refresh(%s)",
							quote_literal_cstr(quote_qualified_identifier(schema, name)));
	return job;
}

static bool
same_job(const Job *a, const Job *b)
{
	return a != NULL && b != NULL && strcmp(a->name, b->name) == 0 &&
		   strcmp(a->user, b->user) == 0 && strcmp(a->command, b->command) == 0;
}

void
dt_cron_sync(Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	Job *wanted = wanted_job(definition);
	Job *present = load_job(relid);
	const char *active;

	if (present != NULL && !same_job(present, wanted))
		remove_job(relid, present);
	if (wanted == NULL)
		return;

	/* Scheduling a job that exists alters it, but not in every column. */
	active = definition->suspended ? "false" : "true";
	if (is_installed())
		(void) run("SELECT cron.alter_job(cron.schedule_in_database("
				   "$1, $4, $3, current_database()::text, $2, $5::boolean), "
				   "database => current_database()::text, active => $5::boolean)",
				   wanted,
				   definition->schedule,
				   active);
	store_job(relid, wanted);
}

void
dt_cron_adopt(Oid relid)
{
	Job *wanted = wanted_job(dt_definition_load(relid));

	/* Anyone can write a guard trigger, and the job is later made as a superuser. */
	if (wanted != NULL && is_installed())
		dt_cron_check_available();
	if (wanted != NULL && load_job(relid) == NULL)
		store_job(relid, wanted);
}

static List *
tables_with_jobs(void)
{
	DtCatalogScan *scan = dt_catalog_scan("cron_jobs", InvalidOid);
	List *relids = NIL;

	while (dt_catalog_next(scan))
		relids = lappend_oid(relids, DatumGetObjectId(scan->values[JOB_RELID]));
	dt_catalog_end(scan);
	return relids;
}

void
dt_cron_follow_tables(void)
{
	List *relids = tables_with_jobs();

	foreach_oid(relid, relids)
	{
		Job *wanted = wanted_job(dt_definition_load(relid));

		if (wanted == NULL || same_job(load_job(relid), wanted))
			continue;
		dt_definition_lock(relid);
		dt_cron_sync(relid);
	}
}

void
dt_cron_remove_all(void)
{
	List *relids = tables_with_jobs();

	foreach_oid(relid, relids)
	{
		Job *job = load_job(relid);

		if (job != NULL)
			remove_job(relid, job);
	}
}

bool
dt_cron_has_job(Oid relid)
{
	Job *job = load_job(relid);

	return job != NULL && is_installed() && run("SELECT " OUR_JOB, job, "", "") > 0;
}
