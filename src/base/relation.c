/*
 * relation.c
 *		Ask about relations that need not be locked, and hear of changes to them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/relation.h"

static DtRelationCallback listeners[8];
static int nlisteners;

char *
dt_relation_check_exists(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	return name;
}

Oid
dt_relation_owner(Oid relid)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

char *
dt_relation_qualified_name(Oid relid)
{
	char *schema = get_namespace_name(get_rel_namespace(relid));
	char *name = get_rel_name(relid);

	return schema != NULL && name != NULL ? quote_qualified_identifier(schema, name) : NULL;
}

static void
tell_listeners(Datum unused, Oid relid)
{
	for (int i = 0; i < nlisteners; i++)
		listeners[i](relid);
}

void
dt_relation_listen(DtRelationCallback callback)
{
	if (nlisteners == lengthof(listeners))
		elog(ERROR, "too many callbacks for invalidations");
	if (nlisteners == 0)
		CacheRegisterRelcacheCallback(tell_listeners, 0);
	listeners[nlisteners++] = callback;
}
