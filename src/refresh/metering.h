/*
 * metering.h
 *		Run a refresh under its warehouse's settings and timeout, and charge it the time.
 */
#ifndef DT_REFRESH_METERING_H
#define DT_REFRESH_METERING_H

#include "catalog/warehouse.h"

extern void dt_metering_run(const DtWarehouse *warehouse, void (*work)(void *arg), void *arg);

#endif
