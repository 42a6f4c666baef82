/*
 * kept_file.h
 *		Keep the files of a dropped or truncated table until its rows have been read.
 */
#ifndef DT_CAPTURE_KEPT_FILE_H
#define DT_CAPTURE_KEPT_FILE_H

#include "catalog/pg_class.h"
#include "utils/relcache.h"

/* A table's files, as their rows of pg_class have them.  The last two may have no OID. */
typedef struct DtTableFiles
{
	FormData_pg_class heap;
	FormData_pg_class toast;
	FormData_pg_class toast_index;
} DtTableFiles;

/* It is stored as it is, in a log's entry. */
typedef struct DtKeptFile
{
	Oid relid; /* has the table's heap as its own; invalid if that was not kept */
	Oid filenode;
	Oid toast;	  /* likewise for its TOAST table, unless that was empty */
	Oid toast_id; /* the OID that this had */
} DtKeptFile;

extern DtTableFiles dt_kept_file_find(Relation rel);

/* Does the table still have that heap? */
extern bool dt_kept_file_is_current(const DtTableFiles *files);

/* These two are for files that the current subtransaction has scheduled to be removed. */
extern bool dt_kept_file_is_empty(const DtTableFiles *files);

/* Keeps them for these logs, which are locked; unless that would hold too much, or a tablespace. */
extern DtKeptFile dt_kept_file_create(const DtTableFiles *files, List *logs);

/* The OIDs of the relations that are kept for a log. */
extern List *dt_kept_file_list(Oid log);

/* Locks it for reading.  Returns false if it is gone, or was rewritten. */
extern bool dt_kept_file_lock(const DtKeptFile *kept);

/*
 * Says that a log has no more use for one, or for any.  It goes with the last log's use.
 * These wait for nothing, and return false if they must be called again later.
 */
extern bool dt_kept_file_release(Oid log, const DtKeptFile *kept);
extern bool dt_kept_file_release_all(Oid log);

#endif
