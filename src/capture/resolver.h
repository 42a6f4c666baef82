/*
 * resolver.h
 *		Find the large values that a log only refers to.
 */
#ifndef DT_CAPTURE_RESOLVER_H
#define DT_CAPTURE_RESOLVER_H

#include "capture/batch.h"
#include "capture/log.h"
#include "capture/turnover.h"

/* For the changes that one refresh reads from one log. */
typedef struct DtResolver DtResolver;

/* The turnover must have been planned.  It lasts as long as the current memory context. */
extern DtResolver *dt_resolver_create(Oid log, DtTurnover *turnover, const DtLayout *layout);

/*
 * First add every entry.  Then, if values are wanted, offer every entry.
 * Then finish, which returns why the changes cannot be read, or NULL.  The active snapshot must
 * be the one that saw the entries.
 */
extern void dt_resolver_add(const DtLogEntry *entry, void *arg);
extern bool dt_resolver_wants_values(const DtResolver *resolver);
extern void dt_resolver_offer(const DtLogEntry *entry, void *arg);
extern const char *dt_resolver_finish(DtResolver *resolver, Oid source);

/* Given the resolver as "arg", returns the value that a reference stands for. */
extern Datum dt_resolver_fetch(const DtLargeValue *reference, void *arg);

#endif
