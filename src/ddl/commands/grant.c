/*
 * grant.c
 *		GRANT and REVOKE on dynamic tables and streams.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "base/statement.h"
#include "catalog/privileges.h"
#include "catalog/state.h"
#include "catalog/streams.h"
#include "compat.h"
#include "ddl/commands/commands.h"
#include "stream/definition.h"

static List *
add_schema(List *relids, const char *schema, List *candidates)
{
	Oid namespace = LookupExplicitNamespace(schema, false);

	foreach_oid(relid, candidates)
	{
		if (get_rel_namespace(relid) == namespace)
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

/* Sorted, so that two statements lock them in one order. */
static List *
named_relations(const DtCommand *command)
{
	bool is_stream = command->object == DT_OBJECT_STREAM;
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, command->names)
	{
		Oid relid = RangeVarGetRelid((RangeVar *) lfirst(cell), NoLock, false);

		if (is_stream)
			dt_stream_check(relid);
		else
			dt_definition_check(relid);
		relids = lappend_oid(relids, relid);
	}
	foreach(cell, command->schemas)
		relids = add_schema(relids,
							strVal(lfirst(cell)),
							is_stream ? dt_streams_all_relations() : dt_state_all_tables());
	list_sort(relids, list_oid_cmp);
	list_deduplicate_oid(relids);
	return relids;
}

static List *
named_roles(const GrantStmt *stmt)
{
	List *roles = NIL;

	foreach_ptr(RoleSpec, role, stmt->grantees)
		roles = lappend_oid(roles,
							role->roletype == ROLESPEC_PUBLIC ? ACL_ID_PUBLIC :
																get_rolespec_oid(role, false));
	return roles;
}

static void
change_grantees(const DtCommand *command, Oid relid, List *roles)
{
	ListCell *cell;

	/* Check before waiting, and again after. */
	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);
	dt_definition_lock(relid);
	dt_privilege_check(relid, DT_PRIVILEGE_OWNERSHIP);

	foreach(cell, command->privileges)
	{
		List *before = dt_privilege_grantees(relid, lfirst_int(cell));
		List *after = command->grant->is_grant ? list_union_oid(before, roles) :
												 list_difference_oid(before, roles);

		if (!equal(before, after))
			dt_privilege_store(relid, lfirst_int(cell), after);
	}
}

void
dt_run_grant(DtCommand *command)
{
	GrantStmt *stmt = command->grant;
	List *relids = named_relations(command);
	List *roles = named_roles(stmt);

	foreach_oid(relid, relids)
	{
		RangeVar *name;

		if (command->privileges != NIL)
			change_grantees(command, relid, roles);

		/* Otherwise we hold no lock, and it may just have been dropped. */
		name = dt_statement_name(relid);
		if (name->schemaname != NULL && name->relname != NULL)
			stmt->objects = lappend(stmt->objects, name);
	}
	if (stmt->privileges != NIL && stmt->objects != NIL)
		dt_statement_run((Node *) stmt);
}
