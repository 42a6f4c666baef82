/*
 * net_sort.h
 *		Net more changes than fit in memory.  Private to the netter.
 */
#ifndef DT_ROWS_NET_SORT_H
#define DT_ROWS_NET_SORT_H

#include "refresh/rows/netter.h"

typedef struct DtNetSort DtNetSort;

extern DtNetSort *dt_net_sort_create(TupleDesc desc);
extern void dt_net_sort_put(DtNetSort *sort, const DtChange *change, uint64 row_hash);

/* As dt_netter_drain(). */
extern void dt_net_sort_drain(DtNetSort *sort, DtNetFunction receive, void *arg);

#endif
