/*
 * on_drop_type.c
 *		Save values computed once before a dropped type takes their stage along.
 *
 * The event trigger comes when the type is gone, and the stage can no longer be
 * read.  But the stage's rule depends on the type, and so is dropped before it.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_rewrite.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/hidden.h"
#include "ddl/events/on_drop_type.h"
#include "refresh/delta/once_saved.h"

static object_access_hook_type next_object_access;

static void
rescue(void *storage)
{
	dt_once_saved_rescue(*(Oid *) storage);
}

static void
before_drop_rule(Oid rule)
{
	Oid storage = dt_catalog_exists() ? dt_hidden_table_of_rule(rule) : InvalidOid;
	ErrorData *error = OidIsValid(storage) ? dt_attempt(rescue, &storage) : NULL;

	/* If the extension itself is being dropped, any of its catalogs may be missing by now. */
	if (error != NULL && error->sqlerrcode != ERRCODE_INTERNAL_ERROR &&
		dt_attempt_is_transient(error))
		ReThrowError(error);
}

static void
object_access(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, catalog, object, part, arg);

	/* Our own drops are internal. */
	if (access == OAT_DROP && catalog == RewriteRelationId &&
		(((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL) == 0)
		before_drop_rule(object);
}

void
dt_on_drop_type_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = object_access;
}
