/*
 * identity.h
 *		The key by which a row of a table with a frozen region stays the same row.
 *
 * Call these inside dt_settings_enter().
 */
#ifndef DT_FILTER_IDENTITY_H
#define DT_FILTER_IDENTITY_H

#include "compiler/compile.h"
#include "refresh/apply/target.h"

typedef struct DtIdentity
{
	List *key;		/* Vars for output columns; NIL if the rows have none */
	bool can_cross; /* there is a key, and the predicate reads more than that */
	bool hashed;	/* the locator has the key's hash, which equal keys share */
} DtIdentity;

/* The table's primary key, or else a key that is certain from its query. */
extern DtIdentity dt_identity_find(DtTarget *target, const DtPlan *plan, Expr *predicate);

/* The names of the key's columns, for a user; NULL if there is no key. */
extern char *dt_identity_describe(Oid relid, const DtPlan *plan, Expr *predicate);

/* Leaves out the rows of the builder's query that have the key of a stored, frozen row. */
extern void dt_identity_exclude_frozen(const DtIdentity *identity, DtTarget *target,
									   Expr *predicate, DtBuilder *builder);

#endif
