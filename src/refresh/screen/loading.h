/*
 * loading.h
 *		Tell whether the history that a dynamic table is to freeze has reached it.
 *
 * These look at the table's sources, also those of the dynamic tables upstream.
 */
#ifndef DT_SCREEN_LOADING_H
#define DT_SCREEN_LOADING_H

#include "catalog/state.h"

typedef enum DtLoading
{
	DT_LOADING_NONE,
	DT_LOADING_ENDED, /* since the table's last refresh */
	DT_LOADING_UNDER_WAY
} DtLoading;

/* The progress of subscriptions' initial copies, as of the active snapshot. */
extern DtLoading dt_loading_progress(const DtState *state);

/* Does the table read tables, and does the active snapshot find all of them empty? */
extern bool dt_loading_is_yet_to_begin(Oid relid);

/* Has the table no row, counting all that are committed and this transaction's own? */
extern bool dt_loading_is_empty(Oid relid);

#endif
