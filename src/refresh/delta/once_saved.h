/*
 * once_saved.h
 *		Tie values computed once to their inputs while there is no stage to do so.
 */
#ifndef DT_DELTA_ONCE_SAVED_H
#define DT_DELTA_ONCE_SAVED_H

#include "catalog/private.h"
#include "refresh/delta/once_record.h"

/* The private keys of this module begin so.  Only dt_once_saved_dump() may give them out. */
#define DT_ONCE_KEYS "once."

/* What is saved of a table besides its records. */
typedef struct DtOnceSaved
{
	bool discarded; /* no earlier value may be kept, wherever it is found */
	char *digest;	/* as in a layout, or NULL */
	bool has_records;
} DtOnceSaved;

extern DtOnceSaved dt_once_saved_load(Oid relid);
extern void dt_once_saved_read(Oid relid, DtOnceRecordFunction receive, void *arg);

/* Call it when a stage has taken over, or the rows have been computed without one. */
extern void dt_once_saved_forget(Oid relid);

/* Has the next refresh compute all values again. */
extern void dt_once_saved_discard(Oid relid);

/* Saves the values in any hidden table that has some, which is about to be dropped. */
extern void dt_once_saved_rescue(Oid storage);

/* These two go with the rows that the active snapshot sees in "relid". */

/* Saves for a new clone what it needs to keep the values in those rows. */
extern void dt_once_saved_clone(Oid relid, Oid clone);

/* Gives the private pairs that a restore needs, unless the user may not see all inputs. */
extern void dt_once_saved_dump(Oid relid, DtPrivateFunction receive, void *arg);

#endif
