/*
 * syncs.h
 *		The tables that dynamic-table-iceberg copies from Iceberg or to it, and how far it has come.
 *
 * A mirror has an entry from when it is registered.  An export is declared in its table's
 * definition, and gets an entry when it is first synced.  To change one, hold the sync lock.
 */
#ifndef DT_CATALOG_SYNCS_H
#define DT_CATALOG_SYNCS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "catalog/private.h"

/* What dumps hold of an entry has keys that begin so. */
#define DT_MIRROR_KEYS "mirror."
#define DT_EXPORT_KEYS "export."

typedef struct DtSync
{
	Oid relid;
	char *catalog; /* these two name a mirror's source, and are NULL for an export */
	char *identifier;
	char *position; /* means something only to the program; may be NULL */

	/* The rest is not dumped. */
	Oid stream;				  /* of an export, or InvalidOid */
	TimestampTz synced_as_of; /* when the copy was last known to equal its source, or 0 */
	char *error;			  /* of the last attempt, or NULL */
} DtSync;

#define dt_syncs_is_mirror(sync) ((sync)->identifier != NULL)

/* Until the transaction ends.  It keeps out no reader, writer or refresh. */
extern void dt_syncs_lock(Oid relid);
extern void dt_syncs_unlock(Oid relid);
extern bool dt_syncs_is_locked(Oid relid);

/* NULL if the table has no entry. */
extern DtSync *dt_syncs_load(Oid relid);
extern List *dt_syncs_load_all(void);
extern void dt_syncs_store(const DtSync *sync);
extern void dt_syncs_forget(Oid relid);

/* Gives the durable part of each entry as pairs, and takes one of those back. */
extern void dt_syncs_dump(DtPrivateFunction receive, void *arg);
extern void dt_syncs_restore(Oid relid, const char *key, char *value);

#endif
