/*
 * relay.c
 *		Carry a command's answer through an engine that returns one value for each connection.
 *
 * Citus gives the message of an error without its code, and holds an answer whole in memory.  So
 * on the shard, dynamic_table.relay() runs the command and returns its first page or its error.
 * Further pages wait in temporary files, which only that user can ask for, and only by a random
 * name.  Each goes when it is read, or if the command fails, or else after an hour or at a restart.
 *
 * An answer is LAST and a page; or MORE, the next page's name, a space and a page; or FAILED, an
 * SQLSTATE and a message.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "catalog/pg_tablespace.h"
#include "common/file_utils.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "base/attempt.h"
#include "compat.h"
#include "engine/relay.h"

#define LAST 'L'
#define MORE 'M'
#define FAILED 'F'

#define SQLSTATE_LENGTH 5
#define PAGE_BYTES (1024 * 1024)
#define FILE_PREFIX PG_TEMP_FILE_PREFIX "_dynamic_table_relay."
#define ABANDONED_SECONDS 3600

typedef struct Relay
{
	const char *argument;
	MemoryContext context;
	text *answer;
	List *paths; /* of the pages written so far */
	int64 size;	 /* of those */
} Relay;

/* The coordinator's side */

static char *
command(const char *function, const char *argument)
{
	return psprintf("SELECT dynamic_table.%s(%s)", function, quote_literal_cstr(argument));
}

char *
dt_relay_first_command(const char *sql)
{
	return command("relay", sql);
}

DtRelayAnswer
dt_relay_parse(char *answer)
{
	char *rest = answer + 1;
	char *space;

	if (answer[0] == LAST)
		return (DtRelayAnswer){.text = rest};
	if (answer[0] == FAILED && strlen(rest) >= SQLSTATE_LENGTH)
		return (DtRelayAnswer){MAKE_SQLSTATE(rest[0], rest[1], rest[2], rest[3], rest[4]),
							   rest + SQLSTATE_LENGTH};
	if (answer[0] != MORE || (space = strchr(rest, ' ')) == NULL)
		return (DtRelayAnswer){ERRCODE_PROTOCOL_VIOLATION, "its answer is malformed"};
	return (DtRelayAnswer){0, space + 1, command("relay_page", pnstrdup(rest, space - rest))};
}

/* The shard's side */

static char *
folder(void)
{
	char *path = palloc(MAXPGPATH);

	TempTablespacePath(path, DEFAULTTABLESPACE_OID);
	return path;
}

static char *
page_path(const char *name)
{
	return psprintf("%s/" FILE_PREFIX "%u.%s", folder(), GetUserId(), name);
}

static char *
random_name(void)
{
	char bytes[16];
	char *name = palloc0(2 * sizeof(bytes) + 1);

	if (!pg_strong_random(bytes, sizeof(bytes)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate random values"));
	hex_encode(bytes, sizeof(bytes), name);
	return name;
}

static void
remove_abandoned_pages(void)
{
	char *path = folder();
	DIR *directory = AllocateDir(path);
	struct dirent *entry;

	if (directory == NULL)
		return;
	while ((entry = ReadDirExtended(directory, path, LOG)) != NULL)
	{
		char *file = psprintf("%s/%s", path, entry->d_name);
		struct stat status;

		if (strncmp(entry->d_name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0 &&
			stat(file, &status) == 0 && status.st_mtime < time(NULL) - ABANDONED_SECONDS)
			(void) unlink(file);
		pfree(file);
	}
	FreeDir(directory);
}

static void
write_page(Relay *relay, const char *name, text *answer)
{
	char *path = page_path(name);
	int length = (int) VARSIZE(answer);
	File file;

	/* PostgreSQL would apply the limit to each page by itself. */
	relay->size += length;
	if (temp_file_limit >= 0 && relay->size > temp_file_limit * INT64CONST(1024))
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("temporary file size exceeds temp_file_limit (%dkB)", temp_file_limit));
	relay->paths = lappend(relay->paths, path);
	(void) MakePGDirectory(folder());
	file = PathNameCreateTemporaryFile(path, true);
	if (FileWrite(file, (char *) answer, length, 0, WAIT_EVENT_BUFFILE_WRITE) != length)
		ereport(ERROR,
				errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", path));
	FileClose(file);
}

/* The first page has no name, and is the function's result.  Returns the next one's name. */
static char *
finish_page(Relay *relay, const char *name, StringInfo page, bool is_last)
{
	char *next = is_last ? NULL : random_name();
	char *whole = is_last ? psprintf("%c%s", LAST, page->data) :
							psprintf("%c%s %s", MORE, next, page->data);
	MemoryContext caller = MemoryContextSwitchTo(relay->context);
	text *answer = cstring_to_text(whole);

	pfree(whole);
	resetStringInfo(page);
	if (name == NULL)
		relay->answer = answer;
	else
	{
		write_page(relay, name, answer);
		pfree(answer);
	}
	MemoryContextSwitchTo(caller);
	return next;
}

static void
run_command(void *arg)
{
	Relay *relay = arg;
	char *name = NULL;
	StringInfo page;
	Portal portal;

	remove_abandoned_pages();
	SPI_connect();
	page = makeStringInfo();
	portal = SPI_cursor_open_with_args(NULL,
									   relay->argument,
									   0,
									   NULL,
									   NULL,
									   NULL,
									   false,
									   CURSOR_OPT_NO_SCROLL);
	for (SPI_cursor_fetch(portal, true, 1); SPI_processed > 0; SPI_cursor_fetch(portal, true, 1))
	{
		char *value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);

		SPI_freetuptable(SPI_tuptable);
		if (value == NULL)
			continue;
		if (page->len >= PAGE_BYTES)
			name = finish_page(relay, name, page, false);
		appendStringInfoString(page, value);
		pfree(value);
	}
	SPI_cursor_close(portal);
	(void) finish_page(relay, name, page, true);
	SPI_finish();
}

static void
read_page(void *arg)
{
	Relay *relay = arg;
	const char *name = relay->argument;
	char *path = page_path(name);
	File file = strspn(name, "0123456789abcdef") == strlen(name) && strlen(name) < NAMEDATALEN ?
					PathNameOpenTemporaryFile(path, O_RDONLY) :
					-1;
	int length;

	/* The coordinator's next refresh starts again. */
	if (file < 0)
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the rest of the answer is no longer available"));
	length = (int) FileSize(file);
	relay->answer = palloc(Max(length, VARHDRSZ));
	if (length < VARHDRSZ ||
		FileRead(file, (char *) relay->answer, length, 0, WAIT_EVENT_BUFFILE_READ) != length ||
		VARSIZE(relay->answer) != length)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path));
	FileClose(file);
	(void) PathNameDeleteTemporaryFile(path, true);
}

static Datum
answer_with(void (*function)(void *relay), FunctionCallInfo fcinfo)
{
	Relay relay = {text_to_cstring(PG_GETARG_TEXT_PP(0)), CurrentMemoryContext};
	ErrorData *error = dt_attempt(function, &relay);

	if (error == NULL)
		PG_RETURN_TEXT_P(relay.answer);
	foreach_ptr(char, path, relay.paths)
		(void) unlink(path);

	/* A cancel is meant for the whole statement, which could call us again and again. */
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return CStringGetTextDatum(
		psprintf("%c%s%s", FAILED, unpack_sql_state(error->sqlerrcode), error->message));
}

PG_FUNCTION_INFO_V1(dt_sql_relay);

Datum
dt_sql_relay(PG_FUNCTION_ARGS)
{
	return answer_with(run_command, fcinfo);
}

PG_FUNCTION_INFO_V1(dt_sql_relay_page);

Datum
dt_sql_relay_page(PG_FUNCTION_ARGS)
{
	return answer_with(read_page, fcinfo);
}
