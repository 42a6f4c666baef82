/*
 * seal.c
 *		Keep the extension's own tables out of publications.
 *
 * FOR ALL TABLES takes in every permanent table, and a subscriber would either
 * lack ours or have its own overwritten with another cluster's OIDs.  So a script
 * declares them as tables, and ends by turning them into hidden ones.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "executor/spi.h"
#include "fmgr.h"

#include "base/catalog.h"
#include "base/hidden.h"

/* Those that are dumped must stay tables, and unlogged ones are never published. */
#define TABLES_TO_SEAL                                                                             \
	"SELECT oid FROM pg_class WHERE relnamespace = '" DT_INTERNAL_SCHEMA "'::regnamespace "        \
	"AND relkind = 'r' AND relpersistence = 'p' "                                                  \
	"AND oid NOT IN (SELECT unnest(extconfig) FROM pg_extension) ORDER BY relname"

/* pg_upgrade could not restore constraints on a materialized view.  A key leaves its index. */
#define DROP_KEYS                                                                                  \
	"SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I; %%s', conrelid::regclass, conname, "      \
	"pg_get_indexdef(conindid)) FROM pg_constraint WHERE conrelid = %u AND contype IN ('p', 'u')"
#define DROP_NOT_NULLS                                                                             \
	"SELECT format('ALTER TABLE %%s ALTER %%I DROP NOT NULL', attrelid::regclass, attname) "       \
	"FROM pg_attribute WHERE attrelid = %u AND attnum > 0 AND attnotnull"

/* The first column of each row, as text. */
static List *
execute(const char *sql)
{
	int result = SPI_execute(sql, false, 0);
	List *values = NIL;

	if (result < 0)
		elog(ERROR, "SPI_execute failed: %s", SPI_result_code_string(result));
	for (uint64 i = 0; result == SPI_OK_SELECT && i < SPI_processed; i++)
		values = lappend(values, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
	return values;
}

static void
execute_results_of(const char *query)
{
	List *statements = execute(query);
	ListCell *cell;

	foreach(cell, statements)
		(void) execute(lfirst(cell));
}

PG_FUNCTION_INFO_V1(dt_sql_seal_catalogs);

Datum
dt_sql_seal_catalogs(PG_FUNCTION_ARGS)
{
	List *tables;
	ListCell *cell;

	if (!creating_extension)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("function \"%s\" can only be called by an extension script",
					   "seal_catalogs"));

	SPI_connect();
	tables = execute(TABLES_TO_SEAL);
	foreach(cell, tables)
	{
		Oid relid = atooid(lfirst(cell));

		execute_results_of(psprintf(DROP_KEYS, relid));
		execute_results_of(psprintf(DROP_NOT_NULLS, relid));
		dt_hidden_convert(relid);
	}
	SPI_finish();
	PG_RETURN_VOID();
}
