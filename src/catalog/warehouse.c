/*
 * warehouse.c
 *		Named limits and settings for refreshes.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "catalog/pg_foreign_data_wrapper.h"
#include "catalog/pg_foreign_server.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/guc.h"

#include "catalog/warehouse.h"
#include "compat.h"

#define MAX_PROCESSES 1024

static const struct
{
	const char *name;
	size_t offset;
	int min;
	int max;
	int unit;
} numbers[] = {
	{"max_concurrency_level", offsetof(DtWarehouse, max_concurrency), 1, MAX_PROCESSES},
	{"priority", offsetof(DtWarehouse, priority), -1000, 1000},
	{"work_mem", offsetof(DtWarehouse, work_mem), 64, MAX_KILOBYTES, GUC_UNIT_KB},
	{"parallel_workers", offsetof(DtWarehouse, parallel_workers), 0, MAX_PROCESSES},
	{"statement_timeout", offsetof(DtWarehouse, statement_timeout), 0, INT_MAX, GUC_UNIT_MS},
};

static void
report_value(const DefElem *option, const char *detail, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option %s: \"%s\"",
				   asc_toupper(option->defname, strlen(option->defname)),
				   strVal(option->arg)),
			errdetail_internal("%s", detail),
			hint != NULL ? errhint("%s", hint) : 0);
}

static void
read_option(DtWarehouse *warehouse, const DefElem *option)
{
	if (strcmp(option->defname, "suspended") == 0)
	{
		if (option->arg != NULL && !parse_bool(strVal(option->arg), &warehouse->suspended))
			report_value(option, "It must be true or false.", NULL);
		return;
	}

	for (int i = 0; i < lengthof(numbers); i++)
	{
		int *number = (int *) ((char *) warehouse + numbers[i].offset);
		const char *hint = NULL;

		if (strcmp(option->defname, numbers[i].name) != 0)
			continue;
		if (option->arg != NULL &&
			(!parse_int(strVal(option->arg), number, numbers[i].unit, &hint) ||
			 *number < numbers[i].min || *number > numbers[i].max))
			report_value(option,
						 psprintf("It must be between %d and %d%s.",
								  numbers[i].min,
								  numbers[i].max,
								  numbers[i].unit == GUC_UNIT_KB ? " kB" :
								  numbers[i].unit == GUC_UNIT_MS ? " ms" :
																   ""),
						 hint);
		return;
	}

	ereport(
		ERROR,
		errcode(ERRCODE_SYNTAX_ERROR),
		errmsg("unrecognized warehouse option \"%s\"", option->defname),
		errhint(
			"The options are MAX_CONCURRENCY_LEVEL, PRIORITY, WORK_MEM, PARALLEL_WORKERS and STATEMENT_TIMEOUT."));
}

void
dt_warehouse_check_option(const DefElem *option)
{
	DtWarehouse scratch;

	read_option(&scratch, option);
}

PG_FUNCTION_INFO_V1(dt_sql_validate_warehouse);

Datum
dt_sql_validate_warehouse(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	ListCell *cell;

	if (PG_GETARG_OID(1) != ForeignServerRelationId &&
		PG_GETARG_OID(1) != ForeignDataWrapperRelationId)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("a warehouse cannot have foreign tables or user mappings"));
	foreach(cell, options)
		dt_warehouse_check_option(lfirst(cell));
	PG_RETURN_VOID();
}

static bool
is_warehouse(const ForeignServer *server)
{
	return server != NULL &&
		   server->fdwid == get_foreign_data_wrapper_oid(DT_WAREHOUSE_WRAPPER, true);
}

static ForeignServer *
find_server(const char *name)
{
	ForeignServer *server = GetForeignServerExtended(get_foreign_server_oid(name, true),
													 FSV_MISSING_OK);

	return is_warehouse(server) ? server : NULL;
}

Oid
dt_warehouse_server(const char *name)
{
	ForeignServer *server = find_server(name);

	return server != NULL ? server->serverid : InvalidOid;
}

List *
dt_warehouse_servers(void)
{
	Oid wrapper = get_foreign_data_wrapper_oid(DT_WAREHOUSE_WRAPPER, true);
	Relation catalog = table_open(ForeignServerRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *servers = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_foreign_server server = (Form_pg_foreign_server) GETSTRUCT(tuple);

		if (server->srvfdw == wrapper)
			servers = lappend_oid(servers, server->oid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return servers;
}

static DtWarehouse
describe(const ForeignServer *server)
{
	DtWarehouse warehouse = {.max_concurrency = DT_WAREHOUSE_UNSET,
							 .work_mem = DT_WAREHOUSE_UNSET,
							 .parallel_workers = DT_WAREHOUSE_UNSET,
							 .statement_timeout = DT_WAREHOUSE_UNSET};
	ListCell *cell;

	namestrcpy(&warehouse.name, DT_DEFAULT_WAREHOUSE);
	if (server == NULL && (server = find_server(DT_DEFAULT_WAREHOUSE)) == NULL)
		return warehouse;

	if (strcmp(server->servername, DT_DEFAULT_WAREHOUSE) != 0)
		warehouse.id = server->serverid;
	namestrcpy(&warehouse.name, server->servername);
	foreach(cell, server->options)
		read_option(&warehouse, lfirst(cell));
	return warehouse;
}

DtWarehouse
dt_warehouse_find(const char *name)
{
	return describe(name != NULL ? find_server(name) : NULL);
}

DtWarehouse
dt_warehouse_get(Oid id)
{
	return describe(GetForeignServerExtended(id, FSV_MISSING_OK));
}

void
dt_warehouse_check_usage(const DtWarehouse *warehouse, Oid role)
{
	if (OidIsValid(warehouse->id) && !dt_may_use_server(warehouse->id, role))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for warehouse %s", NameStr(warehouse->name)),
				errdetail("Role \"%s\" needs the USAGE privilege on it.",
						  GetUserNameFromId(role, false)),
				errhint("Its owner can run GRANT USAGE ON WAREHOUSE %s TO %s.",
						quote_identifier(NameStr(warehouse->name)),
						quote_identifier(GetUserNameFromId(role, false))));
}
