/*
 * renames.h
 *		Follow the objects of a query to their new names.
 */
#ifndef DT_EVENTS_RENAMES_H
#define DT_EVENTS_RENAMES_H

#include "tcop/deparse_utility.h"

/* After an object of any kind got another name, schema or owner.  Takes definition locks. */
extern void dt_renames_after_command(const CollectedCommand *command);

/*
 * Prints anew the text of each dynamic table that may name the object.  If a source is
 * busy, that is left to the table's next refresh.
 */
extern void dt_renames_follow(Oid catalog, Oid object);

#endif
