/*
 * manual.h
 *		The tables that a refresh in a user's session reaches, and their locks.
 */
#ifndef DT_REFRESH_MANUAL_H
#define DT_REFRESH_MANUAL_H

#include "nodes/pg_list.h"

/* Locks the tables, those upstream of them, and all that they are known to read. */
extern void dt_manual_lock(List *targets);

/* Is an upstream table refreshed for the current user, and not read as it stands? */
extern bool dt_manual_reaches(Oid relid);

#endif
