/*
 * private.c
 *		Durable facts about a dynamic table that its definition, being public, must not hold.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/catalog.h"
#include "catalog/private.h"

enum
{
	PRIVATE_RELID,
	PRIVATE_KEY,
	PRIVATE_VALUE,
	PRIVATE_NCOLUMNS
};

static DtCatalogScan *
begin_scan(Oid relid)
{
	return dt_catalog_scan_index("private", "private_by_table", relid);
}

/* The next key with the prefix, or NULL. */
static char *
next_key(DtCatalogScan *scan, const char *prefix)
{
	while (dt_catalog_next(scan))
	{
		char *key = TextDatumGetCString(scan->values[PRIVATE_KEY]);

		CHECK_FOR_INTERRUPTS();
		if (strncmp(key, prefix, strlen(prefix)) == 0)
			return key;
		pfree(key);
	}
	return NULL;
}

void
dt_private_scan(Oid relid, const char *prefix, DtPrivateFunction receive, void *arg)
{
	DtCatalogScan *scan = begin_scan(relid);
	char *key;

	while ((key = next_key(scan, prefix)) != NULL)
	{
		char *value = TextDatumGetCString(scan->values[PRIVATE_VALUE]);

		receive(DatumGetObjectId(scan->values[PRIVATE_RELID]), key, value, arg);
		pfree(key);
		pfree(value);
	}
	dt_catalog_end(scan);
}

void
dt_private_add(Oid relid, const char *key, const char *value)
{
	Datum values[PRIVATE_NCOLUMNS] = {ObjectIdGetDatum(relid),
									  CStringGetTextDatum(key),
									  CStringGetTextDatum(value)};
	bool nulls[PRIVATE_NCOLUMNS] = {0};

	dt_catalog_insert("private", values, nulls);
	pfree(DatumGetPointer(values[PRIVATE_KEY]));
	pfree(DatumGetPointer(values[PRIVATE_VALUE]));
}

void
dt_private_remove(Oid relid, const char *prefix)
{
	DtCatalogScan *scan;
	char *key;

	Assert(OidIsValid(relid));
	scan = begin_scan(relid);
	while ((key = next_key(scan, prefix)) != NULL)
	{
		dt_catalog_delete(scan);
		pfree(key);
	}
	dt_catalog_end(scan);
}
