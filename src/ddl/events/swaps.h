/*
 * swaps.h
 *		Bind by name when a source is swapped.
 */
#ifndef DT_EVENTS_SWAPS_H
#define DT_EVENTS_SWAPS_H

#include "nodes/primnodes.h"

#include "catalog/definition.h"

/* The source at a position in the table's query has just given up a name. */
extern void dt_swaps_note_vacancy(const DtDefinition *definition, int position, Oid source,
								  const RangeVar *name);

/* After any statement: has anything taken a name that was given up in this transaction? */
extern void dt_swaps_fill_vacancies(void);

#endif
