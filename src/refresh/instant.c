/*
 * instant.c
 *		Choose the snapshot of a refresh, and the data timestamp that stands for it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lwlock.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/shared.h"
#include "catalog/state.h"
#include "compat.h"
#include "history/activity.h"
#include "refresh/instant.h"

typedef struct Clock
{
	LWLock lock;
	TimestampTz last;
} Clock;

static void
initialize_clock(void *contents)
{
	LWLockInitialize(&((Clock *) contents)->lock, dt_shared_tranche());
}

TimestampTz
dt_instant_now(void)
{
	static Clock *shared = NULL;
	TimestampTz now;

	if (shared == NULL)
		shared = dt_shared_struct("dynamic_table clock", sizeof(Clock), initialize_clock);
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	do
		now = GetCurrentTimestamp();
	while (now == shared->last);
	shared->last = now;
	LWLockRelease(&shared->lock);
	return now;
}

/* An input that is refreshed often can move on just as we take the snapshot. */
#define INHERIT_ATTEMPTS 3

TimestampTz
dt_instant_push_new(TimestampTz newest)
{
	static TimestampTz last_in_transaction = 0;
	TimestampTz earliest = newest + 1;
	TimestampTz data_timestamp;

	/*
	 * Taken first, so that all that was committed by then is in the snapshot.  An
	 * old transaction's is at least as new as the last refresh, or capture refuses.
	 */
	if (IsolationUsesXactSnapshot())
	{
		data_timestamp = Max(GetCurrentTransactionStartTimestamp(), last_in_transaction + 1);
		last_in_transaction = Max(data_timestamp, earliest);
	}
	else
		data_timestamp = dt_instant_now();
	PushCopiedSnapshot(GetTransactionSnapshot());
	return Max(data_timestamp, earliest);
}

/* 0 unless they share one. */
static TimestampTz
shared_timestamp(List *inputs)
{
	TimestampTz shared = 0;

	foreach_oid(input, inputs)
	{
		DtState *state = dt_state_load(input);
		TimestampTz data_timestamp;

		if (state == NULL || state->rebuild_reason != NULL)
			return 0;
		data_timestamp = dt_activity_data_timestamp(state);
		if (data_timestamp == 0 || (shared != 0 && data_timestamp != shared))
			return 0;
		shared = data_timestamp;
	}
	return shared;
}

TimestampTz
dt_instant_push_inherited(TimestampTz newest, List *inputs)
{
	for (int i = 0; i < INHERIT_ATTEMPTS; i++)
	{
		TimestampTz inherited = shared_timestamp(inputs);

		if (inherited <= newest)
			break;

		/* The inputs are not locked.  If it is the same before and after, it is the snapshot's. */
		PushCopiedSnapshot(GetTransactionSnapshot());
		if (shared_timestamp(inputs) == inherited)
			return inherited;
		PopActiveSnapshot();
	}
	return 0;
}
