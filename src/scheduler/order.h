/*
 * order.h
 *		What a scheduler asks of a worker, and what it hears back.
 *
 * Both travel through shared memory, so they hold no pointers.
 */
#ifndef DT_SCHEDULER_ORDER_H
#define DT_SCHEDULER_ORDER_H

#include "refresh/refresh.h"
#include "scheduler/task.h"

typedef struct DtOrderItem
{
	DtRequest request;
	Oid warehouse;
	bool needs_build;
	int leg; /* from 0; each is a transaction */
} DtOrderItem;

/* A table that is due, which comes last, and those upstream that must be refreshed for it. */
typedef struct DtOrder
{
	bool inherits;	/* the first leg does, as all later ones */
	Oid held_up_by; /* a failing table upstream: only record that */
	int nitems;
	DtOrderItem items[FLEXIBLE_ARRAY_MEMBER];
} DtOrder;

#define DT_ORDER_SIZE(nitems) (offsetof(DtOrder, items) + (nitems) * sizeof(DtOrderItem))

/* How one table fared.  A DtWatch follows, if there is one. */
typedef struct DtReport
{
	DtHistoryEntry entry; /* without its texts */
	int64 cost;			  /* in microseconds, with its share of the transaction's overhead */
	bool has_watch;
} DtReport;

#define DT_REPORT_WATCH(report) ((DtWatch *) ((char *) (report) + MAXALIGN(sizeof(DtReport))))

typedef void (*DtReportFunction)(const DtReport *report, Size size, void *arg);

/* Reads no catalog. */
extern DtOrder *dt_order_plan(DtTask *target, TimestampTz now);

#endif
