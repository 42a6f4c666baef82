/*
 * own_index.c
 *		Name, recognize and drop the indexes that we give a dynamic table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_index.h"
#include "commands/defrem.h"
#include "common/string.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/own_index.h"

char *
dt_own_index_name(Oid relid, const char *label)
{
	return ChooseRelationName(get_rel_name(relid), NULL, label, get_rel_namespace(relid), false);
}

/* Ours enforce nothing, and UNIQUE (clustering) gets a name that looks like one of theirs. */
static bool
enforces_nothing(Oid index)
{
	HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
	Form_pg_index form = tuple != NULL ? (Form_pg_index) GETSTRUCT(tuple) : NULL;

	return form != NULL && !form->indisunique && !form->indisexclusion;
}

bool
dt_own_index_is(Oid index, const char *label)
{
	char *name = get_rel_name(index);

	if (name == NULL)
		return false;
	for (size_t end = strlen(name); end > 0 && isdigit((unsigned char) name[end - 1]); end--)
		name[end - 1] = '\0';
	return pg_str_endswith(name, psprintf("_%s", label)) && enforces_nothing(index);
}

void
dt_own_index_drop(Oid index)
{
	LockRelationOid(IndexGetRelation(index, false), AccessExclusiveLock);
	performDeletion(&(ObjectAddress){RelationRelationId, index, 0},
					DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}
