/*
 * entry.c
 *		What the history says of one refresh.
 */
#include "postgres.h"

#include "history/entry.h"

static const char *const state_names[] = {
	[DT_STATE_EXECUTING] = "EXECUTING",
	[DT_STATE_SUCCEEDED] = "SUCCEEDED",
	[DT_STATE_FAILED] = "FAILED",
	[DT_STATE_CANCELLED] = "CANCELLED",
	[DT_STATE_SKIPPED] = "SKIPPED",
	[DT_STATE_UPSTREAM_FAILED] = "UPSTREAM_FAILED",
	[DT_STATE_SCHEDULED] = "SCHEDULED",
};

static const char *const action_names[] = {
	[DT_ACTION_NONE] = NULL,
	[DT_ACTION_NO_DATA] = "NO_DATA",
	[DT_ACTION_INCREMENTAL] = "INCREMENTAL",
	[DT_ACTION_FULL] = "FULL",
	[DT_ACTION_REINITIALIZE] = "REINITIALIZE",
};

static const char *const trigger_names[] = {
	[DT_TRIGGER_CREATION] = "CREATION",
	[DT_TRIGGER_SCHEDULED] = "SCHEDULED",
	[DT_TRIGGER_MANUAL] = "MANUAL",
};

const char *
dt_history_state_name(DtRefreshState state)
{
	return state_names[state];
}

const char *
dt_history_action_name(DtRefreshAction action)
{
	return action_names[action];
}

const char *
dt_history_trigger_name(DtRefreshTrigger trigger)
{
	return trigger_names[trigger];
}

DtHistoryEntry
dt_history_without_texts(const DtHistoryEntry *entry)
{
	DtHistoryEntry copy = *entry;

	copy.message = NULL;
	copy.action_reason = NULL;
	return copy;
}
