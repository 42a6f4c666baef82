/*
 * manual.h
 *		What a refresh must heed when it runs in a user's session.
 */
#ifndef DT_REFRESH_MANUAL_H
#define DT_REFRESH_MANUAL_H

#include "nodes/pg_list.h"

/* Locks the tables, those upstream of them, and all that they are known to read. */
extern void dt_manual_lock(List *targets);

/* Is an upstream table refreshed for the current user, and not read as it stands? */
extern bool dt_manual_reaches(Oid relid);

/* Must the current user not see the messages of this table's refresh? */
extern bool dt_manual_is_discreet(Oid relid);

/* In a PG_CATCH block: logs the error, and raises one that has only its SQLSTATE. */
extern void dt_manual_conceal_error(const char *table);

#endif
