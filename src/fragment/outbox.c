/*
 * outbox.c
 *		The changes to a fragment's rows that its coordinator may not have committed yet.
 *
 * Each position has a row without lines, and one more for each chunk of its changes.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/catalog.h"
#include "fragment/outbox.h"

enum
{
	OUTBOX_RELID,
	OUTBOX_NUMBER,
	OUTBOX_TOKEN,
	OUTBOX_LINES,
	OUTBOX_NCOLUMNS
};

DtOutboxPosition
dt_outbox_parse(const char *text)
{
	char *end = NULL;
	int64 number = text != NULL ? strtoi64(text, &end, 10) : 0;

	if (number <= 0 || *end != '/')
		return (DtOutboxPosition){0};
	return (DtOutboxPosition){number, strtou64(end + 1, NULL, 10)};
}

char *
dt_outbox_print(DtOutboxPosition position)
{
	return psprintf(INT64_FORMAT "/" UINT64_FORMAT, position.number, position.token);
}

static DtOutboxPosition
position_of(const DtCatalogScan *scan)
{
	return (DtOutboxPosition){DatumGetInt64(scan->values[OUTBOX_NUMBER]),
							  DatumGetUInt64(scan->values[OUTBOX_TOKEN])};
}

DtOutboxSurvey
dt_outbox_survey(Oid relid, DtOutboxPosition position)
{
	DtCatalogScan *scan = dt_catalog_scan("outboxes", relid);
	DtOutboxSurvey survey = {0};

	while (dt_catalog_next(scan))
	{
		DtOutboxPosition stored = position_of(scan);

		CHECK_FOR_INTERRUPTS();
		if (stored.number > survey.latest.number)
			survey.latest = stored;
		survey.has_position |= stored.number == position.number && stored.token == position.token;
		if (!scan->nulls[OUTBOX_LINES])
			survey.size += (int64) toast_raw_datum_size(scan->values[OUTBOX_LINES]);
	}
	dt_catalog_end(scan);
	return survey;
}

void
dt_outbox_add(Oid relid, DtOutboxPosition position, const char *lines)
{
	text *value = lines != NULL ? cstring_to_text(lines) : NULL;
	Datum values[OUTBOX_NCOLUMNS] = {ObjectIdGetDatum(relid),
									 Int64GetDatum(position.number),
									 UInt64GetDatum(position.token),
									 PointerGetDatum(value)};
	bool nulls[OUTBOX_NCOLUMNS] = {false, false, false, lines == NULL};

	dt_catalog_insert("outboxes", values, nulls);
	if (value != NULL)
		pfree(value);
}

DtOutboxPosition
dt_outbox_advance(Oid relid, DtOutboxPosition latest)
{
	DtOutboxPosition position = {latest.number + 1};

	if (!pg_strong_random(&position.token, sizeof(position.token)))
		elog(ERROR, "could not generate a random number");
	dt_outbox_add(relid, position, NULL);
	return position;
}

void
dt_outbox_read(Oid relid, DtOutboxPosition since, void (*visit)(const char *lines, void *arg),
			   void *arg)
{
	DtCatalogScan *scan;

	CommandCounterIncrement();
	scan = dt_catalog_scan("outboxes", relid);
	while (dt_catalog_next(scan))
	{
		char *lines;

		CHECK_FOR_INTERRUPTS();
		if (scan->nulls[OUTBOX_LINES] || position_of(scan).number <= since.number)
			continue;
		lines = TextDatumGetCString(scan->values[OUTBOX_LINES]);
		visit(lines, arg);
		pfree(lines);
	}
	dt_catalog_end(scan);
}

void
dt_outbox_prune(Oid relid, DtOutboxPosition position)
{
	DtCatalogScan *scan = dt_catalog_scan("outboxes", relid);

	while (dt_catalog_next(scan))
	{
		int64 number = position_of(scan).number;

		CHECK_FOR_INTERRUPTS();
		if (number < position.number || (number == position.number && !scan->nulls[OUTBOX_LINES]))
			dt_catalog_delete(scan);
	}
	dt_catalog_end(scan);
	CommandCounterIncrement();
}

void
dt_outbox_forget(Oid relid)
{
	CommandCounterIncrement();
	dt_outbox_prune(relid, (DtOutboxPosition){PG_INT64_MAX});
}
