/*
 * registry.h
 *		The fragments that this database keeps for coordinators.
 *
 * A fragment is a consumer of change logs, with a DtState and stages, but no definition and no
 * stored result.  Its relation is an empty hidden table, which gives it an OID and a refresh lock.
 * So it is in no dump and no publication, and no DDL on its sources fails because of it.
 */
#ifndef DT_FRAGMENT_REGISTRY_H
#define DT_FRAGMENT_REGISTRY_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct DtKeptFragment
{
	Oid relid;
	Oid owner;
	char *name; /* chosen by the coordinator; each role has names of its own */
	char *query;
	char *time_zone;	   /* NULL if its rows depend on none */
	int64 acknowledged;	   /* the number of the last position that a caller said it had committed */
	TimestampTz last_used; /* to the hour */
} DtKeptFragment;

/* One of the current user's, with its refresh lock; or NULL. */
extern DtKeptFragment *dt_fragments_lock(const char *name);

/* Likewise for a new one, whose query the caller must set and store. */
extern DtKeptFragment *dt_fragments_create(const char *name);
extern void dt_fragments_store(const DtKeptFragment *fragment);

/* Keeps it from expiring.  After an upgrade, that has it rebuilt. */
extern void dt_fragments_note_use(DtKeptFragment *fragment);

/* Drops locked fragments.  This keeps writers out of their sources, so commit soon. */
extern void dt_fragments_drop(List *fragments);

/* Locks those of any role that are long unused or from before an upgrade, and returns them. */
extern List *dt_fragments_lock_expired(void);

/* Drops those.  For a worker, outside a transaction. */
extern void dt_fragments_sweep(void);

#endif
