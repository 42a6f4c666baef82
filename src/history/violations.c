/*
 * violations.c
 *		How many rows violate each expectation.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "history/violations.h"

#define COUNTS "violation_counts"

enum
{
	COUNTS_RELID,
	COUNTS_EXPECTATION,
	COUNTS_DIGEST,
	COUNTS_STORED,
	COUNTS_DROPPED,
	COUNTS_TOTAL,
	COUNTS_LAST_FOUND,
	COUNTS_NCOLUMNS
};

static bool
find_next(DtCatalogScan *scan, const char *expectation)
{
	while (dt_catalog_next(scan))
	{
		if (expectation == NULL ||
			namestrcmp(DatumGetName(scan->values[COUNTS_EXPECTATION]), expectation) == 0)
			return true;
	}
	return false;
}

bool
dt_violations_load(Oid relid, const char *expectation, DtViolations *violations)
{
	DtCatalogScan *scan = dt_catalog_scan(COUNTS, relid);
	bool found = find_next(scan, expectation);

	*violations = (DtViolations){0};
	if (found)
	{
		violations->digest = DatumGetUInt64(scan->values[COUNTS_DIGEST]);
		violations->stored = scan->nulls[COUNTS_STORED] ?
								 -1 :
								 DatumGetInt64(scan->values[COUNTS_STORED]);
		violations->dropped = DatumGetInt64(scan->values[COUNTS_DROPPED]);
		violations->total = DatumGetInt64(scan->values[COUNTS_TOTAL]);
		if (!scan->nulls[COUNTS_LAST_FOUND])
			violations->last_found = DatumGetTimestampTz(scan->values[COUNTS_LAST_FOUND]);
	}
	dt_catalog_end(scan);
	return found;
}

void
dt_violations_store(Oid relid, const char *expectation, const DtViolations *violations)
{
	DtCatalogScan *scan = dt_catalog_scan(COUNTS, relid);
	Datum values[COUNTS_NCOLUMNS];
	bool nulls[COUNTS_NCOLUMNS] = {0};
	NameData name;

	namestrcpy(&name, expectation);
	values[COUNTS_RELID] = ObjectIdGetDatum(relid);
	values[COUNTS_EXPECTATION] = NameGetDatum(&name);
	values[COUNTS_DIGEST] = UInt64GetDatum(violations->digest);
	values[COUNTS_STORED] = Int64GetDatum(violations->stored);
	nulls[COUNTS_STORED] = violations->stored < 0;
	values[COUNTS_DROPPED] = Int64GetDatum(violations->dropped);
	values[COUNTS_TOTAL] = Int64GetDatum(violations->total);
	values[COUNTS_LAST_FOUND] = TimestampTzGetDatum(violations->last_found);
	nulls[COUNTS_LAST_FOUND] = violations->last_found == 0;

	if (find_next(scan, expectation))
		dt_catalog_update(scan, values, nulls);
	else
		dt_catalog_insert(COUNTS, values, nulls);
	dt_catalog_end(scan);
	CommandCounterIncrement();
}

void
dt_violations_forget(Oid relid, const char *expectation)
{
	DtCatalogScan *scan = dt_catalog_scan(COUNTS, relid);

	while (find_next(scan, expectation))
		dt_catalog_delete(scan);
	dt_catalog_end(scan);
	CommandCounterIncrement();
}
