/*
 * visibility.h
 *		Tell whether a role may see something else in a table's rows than it did before.
 */
#ifndef DT_SYNC_VISIBILITY_H
#define DT_SYNC_VISIBILITY_H

/* Both digests are 0 for a role that sees the rows as they are. */
typedef struct DtVisibility
{
	uint64 policies;  /* of the masks and row security, as they apply to the role */
	uint64 inputs;	  /* of the rows in the tables that those read */
	bool is_unstable; /* it can change while both stay the same */
} DtVisibility;

/* For the current user, as of the active snapshot. */
extern DtVisibility dt_visibility_digest(Oid relid);

#endif
