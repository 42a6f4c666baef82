/*
 * permissions.c
 *		Refuse reads that would get around the privileges and row security of a table.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "catalog/partitions.h"
#include "compat.h"
#include "planner/permissions.h"

static ExecutorCheckPerms_hook_type next_check_permissions;

/* A grant on all tables of a schema reaches a partition, and a REVOKE on its table does not. */
static bool
may_read_as_partition(Oid relid, Oid role)
{
	Relation rel = RelationIdGetRelation(relid);
	Oid table = RelationIsValid(rel) ? dt_partitions_guarded_parent(rel) : InvalidOid;

	if (RelationIsValid(rel))
		RelationClose(rel);
	return !OidIsValid(table) || pg_class_aclcheck(table, role, ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(table, role, ACL_SELECT, ACLMASK_ALL) == ACLCHECK_OK;
}

/* pg_read_all_data needs no grant, but is subject to row security, which logs and stages lack. */
static bool
may_read_hidden(Oid relid, Oid role)
{
	return !has_privs_of_role(role, ROLE_PG_READ_ALL_DATA) || !dt_hidden_exists(relid) ||
		   has_privs_of_role(role, dt_catalog_owner());
}

/* The queries of a refresh ask for no privilege. */
static bool
check_permissions(DT_CHECK_PERMISSIONS_PARAMETERS)
{
	foreach_ptr(DtPermission, permission, permissions)
	{
		Oid role = OidIsValid(permission->checkAsUser) ? permission->checkAsUser : GetUserId();

		if (permission->requiredPerms == 0 || superuser_arg(role) ||
			(may_read_hidden(permission->relid, role) &&
			 ((permission->requiredPerms & ACL_SELECT) == 0 ||
			  may_read_as_partition(permission->relid, role))))
			continue;
		if (raise)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(permission->relid));
		return false;
	}
	return next_check_permissions == NULL || next_check_permissions(DT_CHECK_PERMISSIONS_ARGUMENTS);
}

void
dt_permissions_init(void)
{
	next_check_permissions = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = check_permissions;
}
