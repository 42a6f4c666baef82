/*
 * body.h
 *		The names in a function's body, where that is a string.
 */
#ifndef DT_PASSES_BODY_H
#define DT_PASSES_BODY_H

#include "nodes/pg_list.h"

/* The first three are RangeVars.  A name that turns out to be a variable's finds nothing. */
typedef struct DtBody
{
	List *functions;
	List *relations;
	List *others;	 /* any of which may be a type */
	List *operators; /* Strings */
	List *settings;	 /* as in DtReferences */
	bool names_user;
	bool reads_clock;
	bool builds_queries; /* at run time, so the lists are not complete */
} DtBody;

extern DtBody dt_body_read(const char *text, Oid language);

#endif
