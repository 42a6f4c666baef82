/*
 * outcome.h
 *		Say in a history entry why a refresh did not succeed.
 */
#ifndef DT_REFRESH_OUTCOME_H
#define DT_REFRESH_OUTCOME_H

#include "history/history.h"

/* Each of these ends the entry, and none records it. */
extern void dt_refresh_set_outcome(DtHistoryEntry *entry, DtRefreshState state, int sqlerrcode,
								   const char *message);
extern void dt_refresh_describe_error(DtHistoryEntry *entry, const ErrorData *error);

/* Unless the table upstream succeeded, this one must stay as it is. */
extern void dt_refresh_follow_upstream(DtHistoryEntry *entry, DtRefreshState upstream,
									   const char *name);

#endif
