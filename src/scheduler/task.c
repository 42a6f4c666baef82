/*
 * task.c
 *		What a scheduler knows of each dynamic table that it refreshes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "history/activity.h"
#include "scheduler/task.h"

static HTAB *tasks; /* it and all that they point to are in TopMemoryContext */
static uint64 last_visit;

static void
at_exit(int code, Datum arg)
{
	HASH_SEQ_STATUS scan;
	DtTask *task;

	hash_seq_init(&scan, tasks);
	while ((task = hash_seq_search(&scan)) != NULL)
		dt_task_hide_queued(task);
}

void
dt_task_init(void)
{
	HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(DtTask)};

	tasks = hash_create("dynamic table tasks", 16, &options, HASH_ELEM | HASH_BLOBS);
	before_shmem_exit(at_exit, 0);
}

DtTask *
dt_task_find(Oid relid)
{
	return hash_search(tasks, &relid, HASH_FIND, NULL);
}

DtTask *
dt_task_add(Oid relid)
{
	DtTask *task = hash_search(tasks, &relid, HASH_ENTER, NULL);

	*task = (DtTask){.relid = relid, .last_state = DT_STATE_SUCCEEDED};
	return task;
}

void
dt_task_remove(Oid relid)
{
	DtTask *task = dt_task_find(relid);

	if (task == NULL)
		return;
	dt_task_hide_queued(task);
	dt_task_move(task, NULL, 0);
	dt_task_set_watch(task, NULL, 0);
	list_free(task->upstream);
	hash_search(tasks, &relid, HASH_REMOVE, NULL);
}

bool
dt_task_none_left(void)
{
	return hash_get_num_entries(tasks) == 0;
}

void
dt_task_link_upstream(DtTask *task)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	ListCell *cell;

	list_free(task->upstream);
	task->upstream = NIL;
	foreach(cell, task->node->upstream)
	{
		DtGraphNode *input = lfirst(cell);

		/* An edge that closes a cycle is left for the refresh to report. */
		if (input->effective_lag > 0 && input->position < task->node->position)
			task->upstream = lappend(task->upstream, dt_task_find(input->relid));
	}
	MemoryContextSwitchTo(caller);
}

static List *
append_path(List *path, DtTask *task)
{
	ListCell *cell;

	check_stack_depth();
	if (task->visit == last_visit)
		return path;
	task->visit = last_visit;
	foreach(cell, task->upstream)
		path = append_path(path, lfirst(cell));
	return lappend(path, task);
}

List *
dt_task_path(DtTask *task)
{
	last_visit++;
	return append_path(NIL, task);
}

Oid
dt_task_warehouse(const DtTask *task)
{
	return task->needs_build ? task->node->declared.initialization_warehouse :
							   task->node->declared.warehouse;
}

void
dt_task_set_watch(DtTask *task, const DtWatch *watch, uint64 clock)
{
	Size size = watch != NULL ? DT_WATCH_SIZE(watch->nrelids) : 0;

	if (task->watch != NULL)
		pfree(task->watch);
	task->watch = watch != NULL ? memcpy(MemoryContextAlloc(TopMemoryContext, size), watch, size) :
								  NULL;
	task->watch_clock = clock;
}

/* Queues */

static int
compare_keys(const pairingheap_node *left, const pairingheap_node *right, void *arg)
{
	const DtTask *a = pairingheap_const_container(DtTask, link, left);
	const DtTask *b = pairingheap_const_container(DtTask, link, right);

	if (a->key != b->key)
		return a->key < b->key ? 1 : -1;
	return 0;
}

pairingheap *
dt_task_create_queue(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	pairingheap *queue = pairingheap_allocate(compare_keys, NULL);

	MemoryContextSwitchTo(caller);
	return queue;
}

DtTask *
dt_task_first(pairingheap *queue)
{
	if (pairingheap_is_empty(queue))
		return NULL;
	return pairingheap_container(DtTask, link, pairingheap_first(queue));
}

void
dt_task_move(DtTask *task, pairingheap *queue, TimestampTz key)
{
	if (task->heap != NULL)
		pairingheap_remove(task->heap, &task->link);
	task->heap = queue;
	task->key = key;
	if (queue != NULL)
		pairingheap_add(queue, &task->link);
}

void
dt_task_show_queued(DtTask *task)
{
	dt_activity_set_queued(task->relid, task->queued_at, dt_task_warehouse(task));
	task->shown_as_queued = true;
}

void
dt_task_hide_queued(DtTask *task)
{
	if (task->shown_as_queued)
		dt_activity_set_queued(task->relid, 0, InvalidOid);
	task->shown_as_queued = false;
}
