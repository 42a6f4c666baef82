/*
 * populated.h
 *		Keep a table that was never filled from reading as empty, whatever library is loaded.
 */
#ifndef DT_CATALOG_POPULATED_H
#define DT_CATALOG_POPULATED_H

extern void dt_populated_init(void);

/*
 * Sets pg_class.relispopulated of a plain table, or the marker of a partitioned one.  Only
 * a change takes a lock, which keeps out neither readers nor writers.
 */
extern void dt_populated_set(Oid relid, bool populated);

/* Is a partitioned table marked as unfilled? */
extern bool dt_populated_has_marker(Oid relid);

/* False if the table's state says that it is not initialized.  Works with any version's catalog. */
extern bool dt_populated_by_state(Oid relid);

#endif
