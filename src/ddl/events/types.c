/*
 * types.c
 *		Make way for DDL on a type that dynamic tables hold.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/depend.h"
#include "base/hidden.h"
#include "base/locking.h"
#include "base/statement.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "binding/dependents.h"
#include "catalog/definition.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "ddl/commands/rebind.h"
#include "ddl/events/events.h"
#include "refresh/refresh.h"
#include "refresh/stages/once_saved.h"

/* A stranger's statement is about to fail, and must not get any lock.  False for InvalidOid. */
static bool
owns_type(Oid type)
{
	return OidIsValid(type) && has_privs_of_role(GetUserId(),
												 GetSysCacheOid1(TYPEOID,
																 Anum_pg_type_typowner,
																 ObjectIdGetDatum(type)));
}

/*
 * A new constraint on a domain
 *
 * A migration cleans up the sources and adds the constraint in one go.  PostgreSQL
 * checks every column of the domain, also those of tables that have yet to catch up,
 * so we refresh the ones that would fail.
 */

static bool
may_refresh(Oid relid)
{
	return dt_events_is_dynamic(relid) && !dt_definition_load(relid)->suspended &&
		   dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OPERATE);
}

/* The domain, if the statement checks stored values and the user may run it; or InvalidOid. */
static Oid
find_domain(const AlterDomainStmt *stmt)
{
	Oid domain;

	if (stmt->subtype != 'C' && stmt->subtype != 'O' && stmt->subtype != 'V')
		return InvalidOid;
	domain = LookupTypeNameOid(NULL, makeTypeNameFromNameList(stmt->typeName), true);
	return owns_type(domain) ? domain : InvalidOid;
}

/*
 * PostgreSQL may refuse the statement while a trigger depends on a row or an array
 * that contains the domain.  Until it is done, anchors hold the domain itself.
 */
static void
release_containers(Oid domain, List *types)
{
	List *relids = NIL;
	ListCell *cell;

	for_each_from(cell, types, 1)
		relids = list_concat_unique_oid(relids,
										dt_dependents_find(DT_DEPENDS_DIRECTLY,
														   TypeRelationId,
														   lfirst_oid(cell),
														   0));
	dt_locking_acquire(DT_LOCK_DEFINITION, relids, NIL);
	foreach_oid(relid, relids)
		dt_anchor_hold_only_type(relid, domain);
}

/* Those with such a row type that the user could refresh by hand. */
static List *
find_tables(List *types)
{
	List *relids = NIL;

	foreach_oid(type, types)
	{
		if (may_refresh(get_typ_typrelid(type)))
			relids = lappend_oid(relids, get_typ_typrelid(type));
	}
	return relids;
}

static void
run_statement(void *stmt)
{
	dt_statement_run_subcommand(copyObject((Node *) stmt));
}

/* The table that would make the statement fail, or InvalidOid. */
static Oid
find_violator(AlterDomainStmt *stmt)
{
	ErrorData *error;

	/* Event triggers must not be told of a command that was undone. */
	EventTriggerInhibitCommandCollection();
	error = dt_attempt_without_effect(run_statement, stmt);
	EventTriggerUndoInhibitCommandCollection();
	if (error == NULL)
		return InvalidOid;
	if (error->table_name == NULL || error->schema_name == NULL)
		ReThrowError(error);
	return get_relname_relid(error->table_name, get_namespace_oid(error->schema_name, true));
}

/* A trial finds them, so that no table is refreshed unasked unless the statement would fail. */
void
dt_events_before_alter_domain(AlterDomainStmt *stmt)
{
	Oid domain = find_domain(stmt);
	List *types = OidIsValid(domain) ? dt_depend_containing_types(domain) : NIL;
	List *relids = find_tables(types);

	release_containers(domain, types);
	while (relids != NIL)
	{
		Oid relid = find_violator(stmt);

		if (!list_member_oid(relids, relid))
			return;
		ereport(NOTICE,
				errmsg("refreshing dynamic table \"%s\", whose rows violate the new constraint",
					   get_rel_name(relid)));
		(void) dt_refresh_run(list_make1_oid(relid), DT_TRIGGER_MANUAL, false);
		relids = list_delete_oid(relids, relid);
	}
}

void
dt_events_after_alter_domain(const AlterDomainStmt *stmt)
{
	Oid domain = find_domain(stmt);
	List *relids = OidIsValid(domain) ?
					   dt_dependents_find(DT_DEPENDS_DIRECTLY, TypeRelationId, domain, 0) :
					   NIL;

	dt_locking_acquire(DT_LOCK_DEFINITION, relids, NIL);
	foreach_oid(relid, relids)
		dt_binding_store_conditions(relid);
}

/* Dropping a type */

/* A column takes its query's new type at the next refresh, which a migration does not wait for. */
static void
retype_columns_of(Oid type)
{
	List *types = owns_type(type) ? dt_depend_containing_types(type) : NIL;
	ListCell *cell;

	foreach(cell, types)
	{
		Oid relid = get_typ_typrelid(lfirst_oid(cell));

		if (dt_events_is_dynamic(relid))
			dt_rebind_table(relid);
	}
}

void
dt_events_before_drop_type(const DropStmt *stmt)
{
	ListCell *cell;

	foreach(cell, stmt->objects)
		retype_columns_of(LookupTypeNameOid(NULL, lfirst(cell), true));
}

/*
 * Saving values computed once before a dropped type takes their stage along
 *
 * The event trigger comes when the type is gone, and the stage can no longer be
 * read.  But the stage's rule depends on the type, and so is dropped before it.
 */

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
dt_events_init(void)
{
	next_object_access = object_access_hook;
	object_access_hook = object_access;
}
