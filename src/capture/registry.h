/*
 * registry.h
 *		Which logs exist, and who reads them.
 *
 * Reads see the latest rows; writes are visible at once.
 */
#ifndef DT_CAPTURE_REGISTRY_H
#define DT_CAPTURE_REGISTRY_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

typedef struct DtLog
{
	Oid source;
	bool inherit;
	Oid relid;
	Bitmapset *columns;
	TransactionId stored_by; /* who last changed its columns or pruned it */
} DtLog;

typedef struct DtSubscription
{
	Oid consumer;
	Oid log;
	Oid source;
	bool inherit;
	Bitmapset *columns;
} DtSubscription;

/* NULL if there is none. */
extern DtLog *dt_registry_find_log(Oid source, bool inherit);

extern List *dt_registry_logs(void);

/*
 * Stores the log, which sets "stored_by".  Hold its retention lock: exclusively,
 * or shared together with its setup lock.
 */
extern void dt_registry_store_log(const DtLog *log);
extern void dt_registry_delete_log(const DtLog *log);

extern List *dt_registry_subscriptions(Oid consumer);
extern List *dt_registry_subscribers(Oid log);

/*
 * The first consumer of a log that passes a test, or InvalidOid.  Goes by OID from "start", and
 * then from the least.
 */
typedef bool (*DtConsumerTest)(Oid consumer, void *arg);
extern Oid dt_registry_find_subscriber(Oid log, Oid start, DtConsumerTest test, void *arg);

extern Bitmapset *dt_registry_columns_in_use(const DtLog *log);
extern void dt_registry_store_subscription(const DtSubscription *subscription);
extern void dt_registry_delete_subscription(const DtSubscription *subscription);

#endif
