/*
 * shims.h
 *		Differences between releases that concern the scheduler.
 */
#ifndef DT_SCHEDULER_SHIMS_H
#define DT_SCHEDULER_SHIMS_H

/* 16 merged the ownership checks of all kinds of object. */
#if PG_VERSION_NUM >= 160000
#define dt_owns_database(dbid, role) object_ownercheck(DatabaseRelationId, dbid, role)
#else
#define dt_owns_database(dbid, role) pg_database_ownercheck(dbid, role)
#endif

#endif
