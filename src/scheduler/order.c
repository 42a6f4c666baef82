/*
 * order.c
 *		Cut the refresh of a table and its upstream into transactions.
 *
 * Tables that read nothing but scheduled dynamic tables need no snapshot of
 * their own: they can inherit the instant that their inputs share.  They then
 * form a later "leg", and however long that takes, the inputs are free to move
 * on.  Inputs that are fresh already need not be refreshed at all.
 */
#include "postgres.h"

#include "scheduler/order.h"
#include "scheduler/timing.h"

/* A task's "leg" counts back from the target's, which is 1. */
#define NO_LEG 0

static bool
can_inherit(const DtTask *task)
{
	return task->upstream != NIL && list_length(task->upstream) == list_length(task->node->inputs);
}

/* The inputs of a leg that are not in it. */
static List *
inputs_of_leg(List *path, int leg)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, path)
	{
		DtTask *task = lfirst(cell);
		ListCell *input;

		if (task->leg != leg)
			continue;
		foreach(input, task->upstream)
		{
			if (((DtTask *) lfirst(input))->leg == NO_LEG)
				inputs = list_append_unique_ptr(inputs, lfirst(input));
		}
	}
	return inputs;
}

/* Puts "wanted" in a leg, and all that lies between them.  Returns whether that can inherit. */
static bool
form_leg(List *path, List *wanted, int leg)
{
	bool inherits = true;
	ListCell *cell;

	foreach(cell, wanted)
		((DtTask *) lfirst(cell))->leg = leg;
	foreach(cell, path)
	{
		DtTask *task = lfirst(cell);
		ListCell *input;

		foreach(input, task->upstream)
		{
			if (task->leg == NO_LEG && ((DtTask *) lfirst(input))->leg == leg)
				task->leg = leg;
		}
		if (task->leg == leg && !can_inherit(task))
			inherits = false;
	}

	/* A base table must be read on the very snapshot that all upstream is refreshed on. */
	foreach(cell, path)
	{
		if (!inherits && ((DtTask *) lfirst(cell))->leg == NO_LEG)
			((DtTask *) lfirst(cell))->leg = leg;
	}
	return inherits;
}

/* Do the inputs share an instant that is recent enough to save the target a refresh of them? */
static bool
are_fresh(List *inputs, const DtTask *target, TimestampTz now)
{
	TimestampTz instant = inputs != NIL ? ((DtTask *) linitial(inputs))->data_timestamp : 0;
	ListCell *cell;

	foreach(cell, inputs)
	{
		DtTask *input = lfirst(cell);

		/* Of several, one that is running would part company with the others. */
		if (input->data_timestamp != instant || input->needs_build ||
			(input->job != NULL && list_length(inputs) > 1))
			return false;
	}
	return instant > target->data_timestamp && instant <= now &&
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
add_item(DtOrder *order, List *path, int position, int leg)
{
	DtTask *task = list_nth(path, position);

	order->items[order->nitems++] = (DtOrderItem){.request = {task->relid,
															  find_requester(path, position),
															  task->lag,
															  task->delay},
												  .warehouse = dt_task_warehouse(task),
												  .needs_build = task->needs_build,
												  .leg = leg};
}

/* Consumers must not retry a failing table ahead of its time, or use up its attempts. */
static Oid
find_failing(List *path, TimestampTz now)
{
	ListCell *cell;

	foreach(cell, path)
	{
		DtTask *task = lfirst(cell);

		if (task->leg != NO_LEG && task != llast(path) && dt_timing_is_backing_off(task, now))
			return task->relid;
	}
	return InvalidOid;
}

DtOrder *
dt_order_plan(DtTask *target, TimestampTz now)
{
	List *path = dt_task_path(target);
	DtOrder *order = palloc0(DT_ORDER_SIZE(list_length(path)));
	List *wanted = list_make1(target);
	int nlegs = 0;
	ListCell *cell;

	foreach(cell, path)
		((DtTask *) lfirst(cell))->leg = NO_LEG;
	do
	{
		order->inherits = form_leg(path, wanted, ++nlegs);
		wanted = inputs_of_leg(path, nlegs);
	} while (wanted != NIL && !are_fresh(wanted, target, now));

	order->held_up_by = find_failing(path, now);
	if (OidIsValid(order->held_up_by))
	{
		add_item(order, path, list_length(path) - 1, 0);
		return order;
	}

	for (int leg = nlegs; leg > 0; leg--)
	{
		foreach(cell, path)
		{
			if (((DtTask *) lfirst(cell))->leg == leg)
				add_item(order, path, foreach_current_index(cell), nlegs - leg);
		}
	}
	return order;
}
