/*
 * hidden_reads.c
 *		Keep change logs, stages and error messages from pg_read_all_data.
 *
 * That role may read any relation without a grant, but is subject to row
 * security, which the copies of rows in our own schema are not.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "compat.h"
#include "planner/planner.h"

static ExecutorCheckPerms_hook_type next_check_permissions;

/* The queries of a refresh ask for no privilege. */
static bool
check_permissions(DT_CHECK_PERMISSIONS_PARAMETERS)
{
	ListCell *cell;

	foreach(cell, permissions)
	{
		DtPermission *permission = lfirst(cell);
		Oid role = OidIsValid(permission->checkAsUser) ? permission->checkAsUser : GetUserId();

		if (permission->requiredPerms == 0 || superuser_arg(role) ||
			!has_privs_of_role(role, ROLE_PG_READ_ALL_DATA) ||
			!dt_hidden_exists(permission->relid) || has_privs_of_role(role, dt_catalog_owner()))
			continue;
		if (raise)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(permission->relid));
		return false;
	}
	return next_check_permissions == NULL || next_check_permissions(DT_CHECK_PERMISSIONS_ARGUMENTS);
}

void
dt_hidden_reads_init(void)
{
	next_check_permissions = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = check_permissions;
}
