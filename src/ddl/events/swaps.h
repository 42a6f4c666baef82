/*
 * swaps.h
 *		Bind by name when an object that a query uses is swapped.
 *
 * What is noted lasts until the end of the transaction.
 */
#ifndef DT_EVENTS_SWAPS_H
#define DT_EVENTS_SWAPS_H

#include "catalog/objectaddress.h"

#include "catalog/definition.h"

/* The source at a position in the table's text has just given up a name. */
extern void dt_swaps_note_source(const DtDefinition *definition, int position, Oid source,
								 const RangeVar *name);

/*
 * A rename of any other object has just been followed in a table's text, which was as
 * in "before".  "part" is the former name of a column or an enum label, or NULL.
 */
extern void dt_swaps_note_object(const DtDefinition *before, const ObjectAddress *object,
								 const char *part);

/*
 * After any statement: writes each name that has been taken again back into the texts
 * that had it, and binds those anew.  Waits for their definition locks, but for no source.
 */
extern void dt_swaps_apply(void);

#endif
