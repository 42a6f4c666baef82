/*
 * catalog.h
 *		Read and write the extension's own tables.
 *
 * They are treated like system catalogs: no privileges are checked, and a scan
 * sees the latest committed rows whatever the transaction's isolation level.
 */
#ifndef DT_BASE_CATALOG_H
#define DT_BASE_CATALOG_H

#include "access/genam.h"
#include "access/htup.h"
#include "utils/relcache.h"

#define DT_SCHEMA "dynamic_table"
#define DT_INTERNAL_SCHEMA "dynamic_table_internal"
#define DT_SNOWFLAKE_SCHEMA "dynamic_table_snowflake"

typedef struct DtCatalogScan
{
	Relation rel;
	SysScanDesc scan;
	bool is_backward;
	HeapTuple tuple; /* the current row */
	Datum *values;	 /* its columns, from 0; valid until the next row */
	bool *nulls;
} DtCatalogScan;

/* Is the extension completely installed in this database, in this library's version? */
extern bool dt_catalog_exists(void);

/* Raises an error if not: a preloaded library also sees databases that lack the extension. */
extern void dt_catalog_check_exists(void);

/* The internal schema and its owner.  These raise an error if there is none. */
extern Oid dt_catalog_namespace(void);
extern Oid dt_catalog_owner(void);

/* Every use of a table begins here, and is refused if the extension has another version. */
extern Oid dt_catalog_relid(const char *table);

/* One of our functions.  No two have the same name, even in different schemas. */
extern Oid dt_catalog_function(const char *schema, const char *name);

/*
 * Scans the rows whose first column is "key", in key order; InvalidOid scans all.
 * The scan is allocated in the current memory context, and holds AccessShareLock until it ends.
 */
extern DtCatalogScan *dt_catalog_scan(const char *table, Oid key);

/*
 * Likewise in reverse, for a row that is updated often.  An old snapshot keeps its dead versions,
 * and those come before it in the index.  So do not read on after the row that is wanted.
 */
extern DtCatalogScan *dt_catalog_scan_backward(const char *table, Oid key);

/* Like dt_catalog_scan(), by the first column of another index. */
extern DtCatalogScan *dt_catalog_scan_index(const char *table, const char *index, Oid key);

/* Runs a function whose scans see the active snapshot instead. */
extern void dt_catalog_read_as_of_snapshot(void (*function)(void *arg), void *arg);

/* Moves to the next row, or returns false.  Copy what must outlast that row. */
extern bool dt_catalog_next(DtCatalogScan *scan);
extern void dt_catalog_end(DtCatalogScan *scan);

/*
 * The writers keep RowExclusiveLock, and leave it to their callers to increment the
 * command counter.  The caller's own lock must keep others from writing the same row.
 */
extern void dt_catalog_insert(const char *table, Datum *values, bool *nulls);
extern void dt_catalog_update(DtCatalogScan *scan, Datum *values, bool *nulls);
extern void dt_catalog_delete(DtCatalogScan *scan);

/* Replaces or inserts the one row whose key is values[0]. */
extern void dt_catalog_upsert(const char *table, Datum *values, bool *nulls);
extern void dt_catalog_delete_all(const char *table, Oid key);

/* Between a string and a column of type text.  NULL stands for NULL. */
extern char *dt_catalog_text(const DtCatalogScan *scan, int column);
extern Datum dt_catalog_text_datum(const char *text, bool *isnull);

/* Between attribute numbers and a value of type smallint[]. */
extern Datum dt_catalog_columns_datum(const Bitmapset *columns);
extern Bitmapset *dt_catalog_columns(Datum value);

/*
 * Makes this transaction's writes visible to the active snapshot, which the caller pushed.
 * One that is read-only keeps the snapshot of its statement.
 */
extern void dt_catalog_advance_command(void);

#endif
