/*
 * names.h
 *		The names of the sources in a definition's text, and their former names.
 *
 * Nothing here takes a lock or stores the definition.  Positions count from 1.
 */
#ifndef DT_BINDING_NAMES_H
#define DT_BINDING_NAMES_H

#include "catalog/definition.h"

/* A RangeVar for each time that the text names a relation, in order. */
extern List *dt_names_sources(const DtDefinition *definition);

/* The OIDs of those that exist. */
extern List *dt_names_relations(const DtDefinition *definition);

/* Those that the source at a position had before, the latest first. */
extern List *dt_names_former(const DtDefinition *definition, int position);

/*
 * Writes another name at a position.  With "remember", the present one becomes a
 * former name.  Without, the source goes back to one of those.
 */
extern void dt_names_change(DtDefinition *definition, int position, const RangeVar *name,
							bool remember);

/* Gives each source that is missing the latest of its former names that a relation has. */
extern void dt_names_recover(DtDefinition *definition);

/* A source that a table is waiting for, none of whose names exists; or NULL. */
extern RangeVar *dt_names_missing(Oid relid);

/* These take qualified names.  The lookup checks no privilege, and may return InvalidOid. */
extern Oid dt_names_lookup(const RangeVar *name);
extern bool dt_names_equal(const RangeVar *a, const RangeVar *b);

/* Replaces the name, qualified or not but without spaces, that starts at "location". */
extern char *dt_names_splice(const char *text, int location, const char *replacement);

/* For list_sort() of raw parse nodes. */
extern int dt_names_compare_locations(const ListCell *a, const ListCell *b);

#endif
