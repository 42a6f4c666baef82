/*
 * dump.c
 *		Carry what is private to a dynamic table through a dump.
 *
 * pg_dump must be able to read an extension's configuration table, whoever runs it.
 * So dynamic_table.private_data is open to all, and always empty.  Its dump filter
 * adds the rows that the dumping role may see, and its trigger takes them back.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "base/catalog.h"
#include "catalog/definition_past.h"
#include "catalog/partitions.h"
#include "catalog/private.h"
#include "catalog/state.h"
#include "catalog/syncs.h"
#include "catalog/watermark.h"
#include "compat.h"
#include "refresh/filter/frozen.h"
#include "refresh/stages/once_saved.h"

enum
{
	DUMPED_SCHEMA,
	DUMPED_TABLE,
	DUMPED_KEY,
	DUMPED_VALUE,
	DUMPED_NCOLUMNS
};

static bool
may_dump(Oid relid)
{
	return dt_relkind_is_table(get_rel_relkind(relid)) &&
		   (dt_owns_relation(relid, GetUserId()) ||
			has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA));
}

static void
dump_pair(Oid relid, const char *key, const char *value, void *arg)
{
	ReturnSetInfo *result = arg;
	Datum values[DUMPED_NCOLUMNS];
	bool nulls[DUMPED_NCOLUMNS] = {0};

	values[DUMPED_SCHEMA] = CStringGetTextDatum(get_namespace_name(get_rel_namespace(relid)));
	values[DUMPED_TABLE] = CStringGetTextDatum(get_rel_name(relid));
	values[DUMPED_KEY] = CStringGetTextDatum(key);
	values[DUMPED_VALUE] = CStringGetTextDatum(value);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static bool
has_prefix(const char *key, const char *prefix)
{
	return strncmp(key, prefix, strlen(prefix)) == 0;
}

/* These tell no more than its rows, and belong in any dump that has the table's rows. */
static bool
goes_with_rows(const char *key)
{
	return has_prefix(key, DT_PAST_KEYS) || has_prefix(key, DT_FROZEN_KEYS) ||
		   has_prefix(key, DT_WATERMARK_KEY) || has_prefix(key, DT_MIRROR_KEYS);
}

static bool
may_read_rows(Oid relid, const char *key)
{
	if (!dt_relkind_is_table(get_rel_relkind(relid)))
		return false;
	if (has_prefix(key, DT_WATERMARK_KEY))
		return dt_watermark_is_visible(relid, GetUserId());
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

static void
dump_stored_pair(Oid relid, const char *key, const char *value, void *result)
{
	if (!has_prefix(key, DT_ONCE_KEYS) &&
		(may_dump(relid) || (goes_with_rows(key) && may_read_rows(relid, key))))
		dump_pair(relid, key, value, result);
}

static void
dump_stored_pairs(void *result)
{
	dt_private_scan(InvalidOid, "", dump_stored_pair, result);
	dt_frozen_dump(dump_stored_pair, result);
	dt_watermark_dump(dump_stored_pair, result);
	dt_syncs_dump(dump_stored_pair, result);
}

PG_FUNCTION_INFO_V1(dt_sql_dump_private_data);
Datum
dt_sql_dump_private_data(PG_FUNCTION_ARGS)
{
	List *tables = dt_state_all_tables();

	InitMaterializedSRF(fcinfo, 0);
	dt_catalog_read_as_of_snapshot(dump_stored_pairs, fcinfo->resultinfo);
	foreach_oid(table, tables)
		if (may_dump(table))
			dt_once_saved_dump(table, dump_pair, fcinfo->resultinfo);
	return (Datum) 0;
}

static char *
restored_column(TriggerData *trigger, int column)
{
	char *value =
		SPI_getvalue(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), column + 1);

	return value != NULL ? value : "";
}

PG_FUNCTION_INFO_V1(dt_sql_restore_private_data);
Datum
dt_sql_restore_private_data(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	char *key;
	Oid relid;

	if (!CALLED_AS_TRIGGER(fcinfo) || trigger->tg_trigtuple == NULL)
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" was not called by trigger manager",
					   "restore_private_data"));
	relid = get_relname_relid(restored_column(trigger, DUMPED_TABLE),
							  get_namespace_oid(restored_column(trigger, DUMPED_SCHEMA), true));
	key = restored_column(trigger, DUMPED_KEY);

	/* The dump or the restore may have left the table out, and only its owner can load its rows. */
	if (!OidIsValid(relid) || (goes_with_rows(key) && !dt_owns_relation(relid, GetUserId())))
		return PointerGetDatum(NULL);
	if (!dt_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
	if (has_prefix(key, DT_MIRROR_KEYS) || has_prefix(key, DT_EXPORT_KEYS))
		dt_syncs_restore(relid, key, restored_column(trigger, DUMPED_VALUE));
	else
		dt_private_add(relid, key, restored_column(trigger, DUMPED_VALUE));

	/* The guard may be there already, and the definition cached. */
	if (has_prefix(key, DT_PAST_KEYS))
		CacheInvalidateRelcacheByRelid(relid);
	return PointerGetDatum(NULL);
}
