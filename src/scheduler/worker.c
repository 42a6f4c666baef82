/*
 * worker.c
 *		A process that carries out a scheduler's orders, until that lets it go.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/memutils.h"

#include "base/background.h"
#include "scheduler/pool.h"
#include "scheduler/runner.h"

/* The server never trims its caches, so a worker that has seen many tables makes way. */
#define MAX_CACHE_BYTES ((Size) 64 * 1024 * 1024)

PGDLLEXPORT void dt_worker_main(Datum dbid);

/* NULL once the scheduler has detached. */
static DtOrder *
await_order(shm_mq_handle *orders)
{
	for (long timeout = DT_STATISTICS_INTERVAL_MS;; timeout = -1)
	{
		Size size;
		void *order;
		shm_mq_result result;

		dt_background_wait(0);
		result = shm_mq_receive(orders, &size, &order, true);
		if (result != SHM_MQ_WOULD_BLOCK)
			return result == SHM_MQ_SUCCESS ? order : NULL;
		pgstat_report_stat(timeout < 0);
		dt_background_wait(timeout);
	}
}

static void
send_report(const DtReport *report, Size size, void *reports)
{
	(void) shm_mq_send(reports, size, report, false, true);
}

void
dt_worker_main(Datum dbid)
{
	char status = DT_WORKER_READY;
	dsm_handle name;
	dsm_segment *segment;
	shm_mq *queue;
	shm_mq_handle *orders;
	shm_mq_handle *reports;
	MemoryContext cycle;
	DtOrder *order;

	memcpy(&name, MyBgworkerEntry->bgw_extra, sizeof(name));
	segment = dsm_attach(name);
	if (segment == NULL)
		return;
	dt_background_connect(DatumGetObjectId(dbid));

	MemoryContextSwitchTo(TopMemoryContext);
	queue = dsm_segment_address(segment);
	shm_mq_set_receiver(queue, MyProc);
	orders = shm_mq_attach(queue, segment, NULL);
	queue = (shm_mq *) ((char *) queue + DT_QUEUE_SIZE);
	shm_mq_set_sender(queue, MyProc);
	reports = shm_mq_attach(queue, segment, NULL);

	cycle = AllocSetContextCreate(TopMemoryContext, "dynamic table order", ALLOCSET_DEFAULT_SIZES);
	while (status == DT_WORKER_READY && (order = await_order(orders)) != NULL)
	{
		MemoryContextSwitchTo(cycle);
		dt_runner_run(order, send_report, reports);
		MemoryContextReset(cycle);

		if (MemoryContextMemAllocated(CacheMemoryContext, false) > MAX_CACHE_BYTES)
			status = DT_WORKER_LEAVING;
		(void) shm_mq_send(reports, 1, &status, false, true);
	}
}
