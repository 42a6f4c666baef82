/*
 * violations.h
 *		How many rows violate each expectation.  To change that, hold the refresh lock.
 */
#ifndef DT_HISTORY_VIOLATIONS_H
#define DT_HISTORY_VIOLATIONS_H

#include "datatype/timestamp.h"

typedef struct DtViolations
{
	uint64 digest; /* of the predicate that they were counted by */
	int64 stored;  /* the violating rows that are in the table; -1 if that is not known */
	int64 dropped; /* those that are kept out, by this expectation or another */
	int64 total;   /* all that were ever found */
	TimestampTz last_found;
} DtViolations;

/* Returns false, and zeros, if none were counted yet. */
extern bool dt_violations_load(Oid relid, const char *expectation, DtViolations *violations);

/* This and the next increment the command counter. */
extern void dt_violations_store(Oid relid, const char *expectation, const DtViolations *violations);

/* Those of all the table's expectations if "expectation" is NULL. */
extern void dt_violations_forget(Oid relid, const char *expectation);

#endif
