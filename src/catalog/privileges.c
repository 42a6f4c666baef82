/*
 * privileges.c
 *		Who may monitor and operate a dynamic table.
 *
 * An extension cannot add bits to a table's ACL, so the grantees of a privilege
 * are the roles of a policy on the table.  PostgreSQL then follows renamed roles,
 * serves DROP ROLE and DROP OWNED, dumps the list, and lets only the owner change
 * it.  The policy is restrictive, for INSERT and without a condition, so it has
 * no effect.  Its row is written directly, as CREATE POLICY locks out readers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/relation.h"
#include "catalog/definition.h"
#include "catalog/privileges.h"
#include "catalog/triggers.h"
#include "compat.h"

static const struct
{
	const char *name;
	const char *policy;
} privileges[] = {
	[DT_PRIVILEGE_MONITOR] = {"MONITOR", "dynamic_table_monitor"},
	[DT_PRIVILEGE_OPERATE] = {"OPERATE", "dynamic_table_operate"},
	[DT_PRIVILEGE_OWNERSHIP] = {"OWNERSHIP", NULL},
};

/* A policy for PUBLIC cannot name other roles, so that grant has a policy of its own. */
static char *
policy_name(DtPrivilege privilege, bool public)
{
	return psprintf("%s%s", privileges[privilege].policy, public ? "_public" : "");
}

static SysScanDesc
scan_policy(Relation catalog, Oid relid, const char *name)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0],
				Anum_pg_policy_polrelid,
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1],
				Anum_pg_policy_polname,
				BTEqualStrategyNumber,
				F_NAMEEQ,
				CStringGetDatum(name));
	return systable_beginscan(catalog, PolicyPolrelidPolnameIndexId, true, NULL, 2, keys);
}

static List *
policy_roles(Oid relid, const char *name)
{
	Relation catalog = table_open(PolicyRelationId, AccessShareLock);
	SysScanDesc scan = scan_policy(catalog, relid, name);
	HeapTuple tuple = systable_getnext(scan);
	List *roles = NIL;

	if (HeapTupleIsValid(tuple))
	{
		bool isnull;
		ArrayType *array = DatumGetArrayTypeP(
			heap_getattr(tuple, Anum_pg_policy_polroles, RelationGetDescr(catalog), &isnull));

		for (int i = 0; i < ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)); i++)
			roles = list_append_unique_oid(roles, ((Oid *) ARR_DATA_PTR(array))[i]);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return roles;
}

List *
dt_privilege_grantees(Oid relid, DtPrivilege privilege)
{
	return list_concat_unique_oid(policy_roles(relid, policy_name(privilege, false)),
								  policy_roles(relid, policy_name(privilege, true)));
}

static void
delete_policy(Relation catalog, Oid relid, const char *name)
{
	SysScanDesc scan = scan_policy(catalog, relid, name);
	HeapTuple tuple = systable_getnext(scan);

	if (HeapTupleIsValid(tuple))
	{
		Oid policy = ((Form_pg_policy) GETSTRUCT(tuple))->oid;

		CatalogTupleDelete(catalog, &tuple->t_self);
		deleteDependencyRecordsFor(PolicyRelationId, policy, false);
		deleteSharedDependencyRecordsFor(PolicyRelationId, policy, 0);
		DeleteComments(policy, PolicyRelationId, 0);
		CacheInvalidateRelcacheByRelid(relid);
	}
	systable_endscan(scan);
}

static void
insert_policy(Relation catalog, Oid relid, const char *name, List *roles)
{
	Oid oid = GetNewOidWithIndex(catalog, PolicyOidIndexId, Anum_pg_policy_oid);
	ObjectAddress policy = {PolicyRelationId, oid, 0};
	ObjectAddress table = {RelationRelationId, relid, 0};
	Datum *members = palloc(list_length(roles) * sizeof(Datum));
	Datum values[Natts_pg_policy] = {0};
	bool nulls[Natts_pg_policy] = {0};
	NameData stored_name;

	foreach_oid(role, roles)
	{
		members[foreach_current_index(role)] = ObjectIdGetDatum(role);
		if (role != ACL_ID_PUBLIC)
			recordSharedDependencyOn(&policy,
									 &(ObjectAddress){AuthIdRelationId, role, 0},
									 SHARED_DEPENDENCY_POLICY);
	}
	namestrcpy(&stored_name, name);
	values[Anum_pg_policy_oid - 1] = ObjectIdGetDatum(oid);
	values[Anum_pg_policy_polname - 1] = NameGetDatum(&stored_name);
	values[Anum_pg_policy_polrelid - 1] = ObjectIdGetDatum(relid);
	values[Anum_pg_policy_polcmd - 1] = CharGetDatum(ACL_INSERT_CHR);
	values[Anum_pg_policy_polpermissive - 1] = BoolGetDatum(false);
	values[Anum_pg_policy_polroles - 1] = PointerGetDatum(
		construct_array(members, list_length(roles), OIDOID, sizeof(Oid), true, TYPALIGN_INT));
	nulls[Anum_pg_policy_polqual - 1] = nulls[Anum_pg_policy_polwithcheck - 1] = true;
	CatalogTupleInsert(catalog, heap_form_tuple(RelationGetDescr(catalog), values, nulls));

	recordDependencyOn(&policy, &table, DEPENDENCY_AUTO);
	dt_trigger_tie_to_guard(relid, PolicyRelationId, oid);
	CacheInvalidateRelcacheByRelid(relid);
}

void
dt_privilege_store(Oid relid, DtPrivilege privilege, List *roles)
{
	Relation catalog = table_open(PolicyRelationId, RowExclusiveLock);
	List *public = list_make1_oid(ACL_ID_PUBLIC);
	List *named = list_difference_oid(roles, public);

	delete_policy(catalog, relid, policy_name(privilege, false));
	delete_policy(catalog, relid, policy_name(privilege, true));
	if (named != NIL)
		insert_policy(catalog, relid, policy_name(privilege, false), named);
	if (list_member_oid(roles, ACL_ID_PUBLIC))
		insert_policy(catalog, relid, policy_name(privilege, true), public);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

void
dt_privilege_forget(Oid relid)
{
	dt_privilege_store(relid, DT_PRIVILEGE_MONITOR, NIL);
	dt_privilege_store(relid, DT_PRIVILEGE_OPERATE, NIL);
}

bool
dt_privilege_held(Oid relid, Oid role, DtPrivilege privilege)
{
	Oid owner = dt_relation_owner(relid);

	if (!OidIsValid(owner))
		return false;
	if (has_privs_of_role(role, owner) ||
		(privilege == DT_PRIVILEGE_MONITOR && has_privs_of_role(role, ROLE_PG_MONITOR)))
		return true;
	for (; privilege < DT_PRIVILEGE_OWNERSHIP; privilege++)
	{
		List *grantees = dt_privilege_grantees(relid, privilege);

		foreach_oid(grantee, grantees)
		{
			if (grantee == ACL_ID_PUBLIC || has_privs_of_role(role, grantee))
				return true;
		}
	}
	return false;
}

void
dt_privilege_check(Oid relid, DtPrivilege privilege)
{
	dt_definition_check(relid);
	if (dt_privilege_held(relid, GetUserId(), privilege))
		return;
	if (privilege == DT_PRIVILEGE_OWNERSHIP)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of dynamic table %s", get_rel_name(relid)));
	ereport(ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for dynamic table %s", get_rel_name(relid)),
			errdetail("Only its owner and roles with the %s privilege may do this.",
					  privileges[privilege].name));
}

void
dt_privilege_check_select(Oid relid, Oid role)
{
	bool is_missing = false;

	if (pg_class_aclcheck_ext(relid, role, ACL_SELECT, &is_missing) != ACLCHECK_OK && !is_missing &&
		pg_attribute_aclcheck_all(relid, role, ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV,
					   get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

static DtPrivilege
parse_privilege(const char *name)
{
	for (int i = 0; i < lengthof(privileges); i++)
	{
		if (pg_strcasecmp(name, privileges[i].name) == 0)
			return (DtPrivilege) i;
	}
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized privilege type: \"%s\"", name),
			errhint("Valid types are MONITOR, OPERATE and OWNERSHIP."));
	pg_unreachable();
}

PG_FUNCTION_INFO_V1(dt_sql_has_privilege);

Datum
dt_sql_has_privilege(PG_FUNCTION_ARGS)
{
	DtPrivilege privilege = parse_privilege(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	Oid role = get_role_oid_or_public(NameStr(*PG_GETARG_NAME(2)));

	PG_RETURN_BOOL(dt_privilege_held(PG_GETARG_OID(0), role, privilege));
}
