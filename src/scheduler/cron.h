/*
 * cron.h
 *		Keep a pg_cron job for each dynamic table that has a SCHEDULE.
 */
#ifndef DT_SCHEDULER_CRON_H
#define DT_SCHEDULER_CRON_H

/* Raises an error unless the current user may schedule jobs in this database. */
extern void dt_cron_check_available(void);

/*
 * Creates, alters or removes the table's job, to match its definition or the lack of
 * one.  Like the rest, it works in the current transaction, and calls pg_cron as the
 * extension's owner.
 */
extern void dt_cron_sync(Oid relid);

/* For a table from a dump, which brings the job too, though perhaps later. */
extern void dt_cron_adopt(Oid relid);

/* Brings along the jobs of tables whose name or owner has changed. */
extern void dt_cron_follow_tables(void);

/* Before the extension is dropped. */
extern void dt_cron_remove_all(void);

/* Does pg_cron have the table's job? */
extern bool dt_cron_has_job(Oid relid);

#endif
