/*
 * locator_scan.h
 *		Find rows of a dynamic table by its locator.
 */
#ifndef DT_APPLY_LOCATOR_SCAN_H
#define DT_APPLY_LOCATOR_SCAN_H

#include "refresh/apply/target.h"

typedef struct DtLocator DtLocator;

/* Searches will see the rows that the active snapshot sees now, whatever is written later. */
extern DtLocator *dt_locator_open(DtTarget *target, Oid index);
extern void dt_locator_close(DtLocator *locator);

/* Starts a search for the rows with these output columns, which must last until it ends. */
extern void dt_locator_search(DtLocator *locator, Datum *values, bool *nulls);
extern bool dt_locator_next(DtLocator *locator, ItemPointer tid);

/*
 * Tries only the row after the last that was found, since rows that change together were
 * mostly written together.  Ends any search.
 */
extern bool dt_locator_guess(DtLocator *locator, Datum *values, bool *nulls, ItemPointer tid);

#endif
