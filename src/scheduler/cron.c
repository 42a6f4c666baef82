/*
 * cron.c
 *		Keep a pg_cron job for each dynamic table that has a SCHEDULE.
 *
 * The job calls dynamic_table.refresh() as the table's owner.  We know it by its
 * command and user, which unlike its id or the table's survive a restore.  pg_cron
 * is reached through SQL alone, so it need not be there.
 *
 * A table can pass to a role that cannot log in.  Its job passes to that role too, since
 * any other would lend the table its privileges, and runs again once the role can.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/relation.h"
#include "catalog/definition.h"
#include "catalog/settings.h"
#include "compat.h"
#include "scheduler/cron.h"

/* Leaves room for the rest within the 63 bytes of a job's name. */
#define MAX_TABLE_NAME 28

#define OUR_JOB                                                                                    \
	"FROM cron.job WHERE starts_with(jobname::text, 'dynamic_table ') AND username = $2 AND command = $3"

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

/* Whoever holds up the change of a job must not hold up DDL on another table. */
#define LOCK_TIMEOUT "50ms"

/* pg_cron's log has no index on the job, so only its end is searched. */
#define LAST_RUN                                                                                       \
	"SELECT return_message FROM (SELECT * FROM cron.job_run_details ORDER BY runid DESC LIMIT 500) r " \
	"WHERE r.jobid = job.jobid AND status IN ('succeeded', 'failed') ORDER BY runid DESC LIMIT 1"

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

/*
 * As a superuser, since the job may be another role's.  Returns the number of rows.  $1 to $3
 * are the job's name, user and command, and $4 to $6 the other arguments.
 */
static uint64
run(const char *sql, const Job *job, const char *fourth, const char *fifth, const char *sixth)
{
	const char *arguments[] = {job->name, job->user, job->command, fourth, fifth, sixth};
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
	if (result != SPI_OK_SELECT && result != SPI_OK_UPDATE)
		elog(ERROR, "SPI_execute_with_args failed: %s", SPI_result_code_string(result));
	rows = SPI_processed;
	SPI_finish();
	dt_settings_leave(&saved);
	return rows;
}

/* Does pg_cron have the job, and does that meet the condition? */
static bool
job_exists(const Job *job, const char *condition)
{
	return is_installed() &&
		   run(psprintf("SELECT " OUR_JOB " AND %s", condition), job, "", "", "") > 0;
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
unschedule(void *job)
{
	if (is_installed())
		(void) run("SELECT cron.unschedule(jobid) " OUR_JOB, job, "", "", "");
}

/*
 * For a change to a job that the statement did not ask for.  Its failure is reported at
 * "elevel", and is not the statement's.
 */
static void
try_to_change(void (*change)(void *arg), void *arg, const Job *job, int elevel)
{
	ErrorData *error = dt_attempt(change, arg);

	if (error == NULL)
		return;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	ereport(elevel,
			errcode(error->sqlerrcode),
			errmsg("could not change pg_cron job \"%s\"", job->name),
			errdetail_internal("%s", error->message));
}

/* pg_cron may be broken, and the table must still be able to go. */
static void
remove_job(Oid relid, Job *job)
{
	try_to_change(unschedule, job, job, WARNING);
	dt_catalog_delete_all("cron_jobs", relid);
	CommandCounterIncrement();
}

/* Why pg_cron cannot run a job as the table's owner, or NULL. */
static const char *
owner_obstacle(Oid relid)
{
	Oid owner = dt_relation_owner(relid);
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(owner));
	FormData_pg_authid role;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	role = *(Form_pg_authid) GETSTRUCT(tuple);
	ReleaseSysCache(tuple);

	if (!role.rolcanlogin)
		return psprintf("its owner \"%s\" cannot log in", NameStr(role.rolname));
	if (!DatumGetBool(DirectFunctionCall3(has_database_privilege_id_id,
										  ObjectIdGetDatum(owner),
										  ObjectIdGetDatum(MyDatabaseId),
										  CStringGetTextDatum("CONNECT"))))
		return psprintf("its owner \"%s\" may not connect to the database", NameStr(role.rolname));
	return NULL;
}

static void
warn_if_unable(Oid relid)
{
	const char *obstacle = owner_obstacle(relid);

	if (obstacle != NULL)
		ereport(WARNING,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("pg_cron cannot refresh dynamic table \"%s\", because %s",
					   get_rel_name(relid),
					   obstacle),
				errhint("Give it an owner that can log in, or use TARGET_LAG, which needs none."));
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
	job->user = GetUserNameFromId(dt_relation_owner(definition->relid), false);
	job->command = psprintf("SELECT dynamic_table.refresh(%s)",
							quote_literal_cstr(quote_qualified_identifier(schema, name)));
	job->name = psprintf("dynamic_table %.*s %llx",
						 pg_mbcliplen(name, (int) strlen(name), MAX_TABLE_NAME),
						 name,
						 (unsigned long long) hash_bytes_extended((unsigned char *) job->command,
																  (int) strlen(job->command),
																  0));
	return job;
}

static bool
same_job(const Job *a, const Job *b)
{
	return a != NULL && b != NULL && strcmp(a->user, b->user) == 0 &&
		   strcmp(a->command, b->command) == 0;
}

/* pg_cron's functions cannot rename a job, and refuse a role that cannot log in. */
static void
move_job(Oid relid, const Job *from, const Job *to)
{
	if (is_installed())
		(void) run("UPDATE cron.job SET jobname = $4, username = $5, command = $6 "
				   "WHERE jobid IN (SELECT jobid " OUR_JOB ")",
				   from,
				   to->name,
				   to->user,
				   to->command);
	store_job(relid, to);
}

void
dt_cron_sync(Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	Job *wanted = wanted_job(definition);
	Job *present = load_job(relid);
	const char *active;

	if (wanted == NULL && present != NULL)
		remove_job(relid, present);
	if (wanted == NULL)
		return;
	if (present != NULL && !same_job(present, wanted))
		move_job(relid, present, wanted);

	/* A new SCHEDULE that could not run gets pg_cron's error. */
	active = definition->suspended ? "false" : "true";
	if (job_exists(wanted, "true"))
		(void) run("SELECT cron.alter_job(jobid, $4, $3, current_database()::text, "
				   "active => $5::boolean) " OUR_JOB,
				   wanted,
				   definition->schedule,
				   active,
				   "");
	else if (is_installed() && (present == NULL || owner_obstacle(relid) == NULL))
		(void) run("SELECT cron.schedule_in_database("
				   "$1, $4, $3, current_database()::text, $2, $5::boolean)",
				   wanted,
				   definition->schedule,
				   active,
				   "");
	if (!definition->suspended)
		warn_if_unable(relid);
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

static bool
has_moved(Oid relid)
{
	Job *wanted = wanted_job(dt_definition_load(relid));
	Job *present = load_job(relid);

	return wanted != NULL && present != NULL && !same_job(present, wanted);
}

static void
follow_table(void *arg)
{
	Oid relid = *(Oid *) arg;

	if (!has_moved(relid))
		return;
	dt_definition_lock(relid);
	if (has_moved(relid))
	{
		move_job(relid, load_job(relid), wanted_job(dt_definition_load(relid)));
		warn_if_unable(relid);
	}

	/* A timeout that fired as a lock was granted must be raised in here. */
	CHECK_FOR_INTERRUPTS();
}

/* A job that stays behind shows in dt_cron_obstacle(), and the next statement tries again. */
void
dt_cron_follow_tables(void)
{
	List *relids = tables_with_jobs();
	int guc_level = NewGUCNestLevel();

	dt_settings_apply("lock_timeout", LOCK_TIMEOUT);
	foreach_oid(relid, relids)
	{
		Job *job = load_job(relid);

		if (job != NULL)
			try_to_change(follow_table, &relid, job, LOG);
	}
	AtEOXact_GUC(false, guc_level);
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

const char *
dt_cron_obstacle(const DtDefinition *definition, bool *is_missing)
{
	Job *job = load_job(definition->relid);
	const char *obstacle = owner_obstacle(definition->relid);

	*is_missing = false;
	if (obstacle != NULL)
		return psprintf("%s, so pg_cron cannot run its job: change the owner, or use TARGET_LAG",
						obstacle);

	*is_missing = true;
	if (job == NULL || !job_exists(job, "true"))
		return "its pg_cron job is missing: set its SCHEDULE again";
	if (!same_job(job, wanted_job(definition)))
		return "its pg_cron job still has its former owner or name: set its SCHEDULE again";
	if (!definition->suspended && job_exists(job, "NOT active"))
		return "its pg_cron job was deactivated: set its SCHEDULE again";

	/* A run that got as far as the refresh is in our own history. */
	*is_missing = false;
	if (job_exists(job,
				   "(" LAST_RUN ") ~ '^(connection failed|job startup timeout|could not start)'"))
		return "pg_cron could not start its job the last time: see cron.job_run_details";
	return NULL;
}

/* pg_cron runs a job in a worker of its own, or connects as a client. */
bool
dt_cron_is_running_job(Oid relid)
{
	const char *program = MyBackendType == B_BG_WORKER ? MyBgworkerEntry->bgw_library_name :
														 application_name;
	Job *job = strcmp(program, "pg_cron") == 0 ? load_job(relid) : NULL;

	return job != NULL && debug_query_string != NULL &&
		   strcmp(debug_query_string, job->command) == 0;
}
