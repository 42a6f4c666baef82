/*
 * warehouse.h
 *		Named limits and settings for refreshes.
 *
 * A warehouse is a foreign server of a wrapper that has no handler.  That gives
 * it an owner, a USAGE privilege, a comment and a place in dumps.
 */
#ifndef DT_CATALOG_WAREHOUSE_H
#define DT_CATALOG_WAREHOUSE_H

#include "nodes/parsenodes.h"

#define DT_WAREHOUSE_WRAPPER "dynamic_table_warehouse"

/* It needs no server until it is given options, and everyone may use it. */
#define DT_DEFAULT_WAREHOUSE "default"

#define DT_WAREHOUSE_UNSET (-1)

typedef struct DtWarehouse
{
	Oid id; /* the server, or InvalidOid for the default warehouse */
	NameData name;
	bool suspended;
	int priority;

	/* These may be DT_WAREHOUSE_UNSET. */
	int max_concurrency;
	int work_mem; /* in kilobytes */
	int parallel_workers;
	int statement_timeout; /* in milliseconds */
} DtWarehouse;

/* InvalidOid if there is no server of that name, or it is not a warehouse. */
extern Oid dt_warehouse_server(const char *name);
extern List *dt_warehouse_servers(void);

/* Both give the default warehouse for one that does not exist, and for NULL. */
extern DtWarehouse dt_warehouse_find(const char *name);
extern DtWarehouse dt_warehouse_get(Oid id);

/* Raises an error unless the warehouse is one that "role" may use. */
extern void dt_warehouse_check_usage(const DtWarehouse *warehouse, Oid role);

/* Raises an error unless the DefElem is an option of warehouses, with a valid value or none. */
extern void dt_warehouse_check_option(const DefElem *option);

#endif
