/*
 * assignment.c
 *		Cut the refresh of a table and its upstream into transactions.
 *
 * Tables that read nothing but scheduled dynamic tables need no snapshot of
 * their own: they can inherit the instant that their inputs share.  They then
 * get a later transaction, and however long that takes, the inputs are free to
 * move on.  Inputs that are fresh already need not be refreshed at all.
 */
#include "postgres.h"

#include "compat.h"
#include "scheduler/assignment.h"
#include "scheduler/timing.h"

/* A task's "transaction" counts back from the target's, which is 1. */
#define NO_TRANSACTION 0

static bool
can_inherit(const DtTask *task)
{
	return task->upstream != NIL && list_length(task->upstream) == list_length(task->node->inputs);
}

/* The inputs of a transaction that are not in it. */
static List *
outside_inputs(List *path, int transaction)
{
	List *inputs = NIL;

	foreach_ptr(DtTask, task, path)
	{
		ListCell *input;

		if (task->transaction != transaction)
			continue;
		foreach(input, task->upstream)
		{
			if (((DtTask *) lfirst(input))->transaction == NO_TRANSACTION)
				inputs = list_append_unique_ptr(inputs, lfirst(input));
		}
	}
	return inputs;
}

/*
 * Puts "wanted" in a transaction, and all that lies between them.  Returns whether
 * that can inherit.
 */
static bool
form_transaction(List *path, List *wanted, int transaction)
{
	bool inherits = true;
	ListCell *cell;

	foreach(cell, wanted)
		((DtTask *) lfirst(cell))->transaction = transaction;
	foreach_ptr(DtTask, task, path)
	{
		ListCell *input;

		foreach(input, task->upstream)
		{
			if (task->transaction == NO_TRANSACTION &&
				((DtTask *) lfirst(input))->transaction == transaction)
				task->transaction = transaction;
		}
		if (task->transaction == transaction && !can_inherit(task))
			inherits = false;
	}

	/* A base table must be read on the very snapshot that all upstream is refreshed on. */
	foreach(cell, path)
	{
		if (!inherits && ((DtTask *) lfirst(cell))->transaction == NO_TRANSACTION)
			((DtTask *) lfirst(cell))->transaction = transaction;
	}
	return inherits;
}

/* Do the inputs share an instant that is recent enough to save the target a refresh of them? */
static bool
are_fresh(List *inputs, const DtTask *target, TimestampTz now)
{
	TimestampTz instant = inputs != NIL ? ((DtTask *) linitial(inputs))->data_timestamp : 0;

	foreach_ptr(DtTask, input, inputs)
	{
		/* Of several, one that is running would part company with the others. */
		if (input->data_timestamp != instant || input->needs_build ||
			(input->assignment != NULL && list_length(inputs) > 1))
			return false;
	}
	return instant > Max(target->data_timestamp, target->demanded_after) && instant <= now &&
		   now - instant <= dt_timing_margin(target) + target->path_cost - target->cost;
}

static Oid
find_requester(List *path, int position)
{
	DtTask *task = list_nth(path, position);
	ListCell *cell;

	for_each_from(cell, path, position + 1)
	{
		DtTask *consumer = lfirst(cell);

		if (list_member_ptr(consumer->upstream, task))
			return consumer->relid;
	}
	return InvalidOid;
}

static void
add_item(DtAssignment *assignment, List *path, int position, int transaction, TimestampTz now)
{
	DtTask *task = list_nth(path, position);

	assignment->items[assignment->nitems++] =
		(DtAssignmentItem){.request = {task->relid,
									   find_requester(path, position),
									   task->node->effective_lag,
									   task->delay},
						   .warehouse = dt_task_warehouse(task),
						   .needs_build = task->needs_build,
						   .is_early_retry = dt_timing_is_backing_off(task, now),
						   .transaction = transaction};
}

/* Consumers must not retry a failing table ahead of its time, or use up its attempts. */
static Oid
find_failing(List *path, TimestampTz now)
{
	foreach_ptr(DtTask, task, path)
	{
		if (task->transaction != NO_TRANSACTION && task != llast(path) &&
			dt_timing_is_backing_off(task, now))
			return task->relid;
	}
	return InvalidOid;
}

DtAssignment *
dt_assignment_plan(DtTask *target, TimestampTz now)
{
	List *path = dt_task_path(target);
	DtAssignment *assignment = palloc0(DT_ASSIGNMENT_SIZE(list_length(path)));
	List *wanted = list_make1(target);
	int ntransactions = 0;
	ListCell *cell;

	foreach(cell, path)
		((DtTask *) lfirst(cell))->transaction = NO_TRANSACTION;
	do
	{
		assignment->inherits = form_transaction(path, wanted, ++ntransactions);
		wanted = outside_inputs(path, ntransactions);
	} while (wanted != NIL && !are_fresh(wanted, target, now));

	assignment->is_awaited = dt_timing_is_awaited(target);
	assignment->held_up_by = dt_timing_may_retry_early(target) ? InvalidOid :
																 find_failing(path, now);
	if (OidIsValid(assignment->held_up_by))
	{
		add_item(assignment, path, list_length(path) - 1, 0, now);
		return assignment;
	}

	for (int transaction = ntransactions; transaction > 0; transaction--)
	{
		foreach_ptr(DtTask, task, path)
		{
			if (task->transaction == transaction)
				add_item(assignment,
						 path,
						 foreach_current_index(task),
						 ntransactions - transaction,
						 now);
		}
	}
	Assert(assignment->items[assignment->nitems - 1].request.relid == target->relid);
	return assignment;
}
