/*
 * renames.h
 *		Bind by name when a column, function, type or the like is swapped.
 */
#ifndef DT_EVENTS_RENAMES_H
#define DT_EVENTS_RENAMES_H

#include "catalog/definition.h"
#include "catalog/objectaddress.h"

/*
 * A rename of "object" has just been followed in a table's text, which was as in
 * "before".  "part" is the former name of a column or an enum label, or NULL.
 */
extern void dt_renames_note(const DtDefinition *before, const ObjectAddress *object,
							const char *part);

/*
 * After any statement: writes each name that has been taken again back into the
 * texts that had it, and unbinds those tables.  Returns them.
 */
extern List *dt_renames_take_back(void);

#endif
