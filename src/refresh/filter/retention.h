/*
 * retention.h
 *		Let a partition leave a dynamic table if all its rows are frozen.
 */
#ifndef DT_FILTER_RETENTION_H
#define DT_FILTER_RETENTION_H

/*
 * Raises an error unless the partition may be detached or dropped, and notes that its rows were
 * erased.  The caller has a lock on the table that keeps writers out.
 */
extern void dt_retention_release(Oid relid, Oid partition);

#endif
