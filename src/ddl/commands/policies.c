/*
 * policies.c
 *		Keep the row security policies of a dynamic table while its columns are replaced.
 *
 * Unlike an index, one that no longer fits is never dropped: that could show rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_policy.h"
#include "lib/stringinfo.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/statement.h"
#include "catalog/settings.h"
#include "ddl/commands/policies.h"

typedef struct Policy
{
	Oid relid;
	char *name;
	StringInfoData statement; /* the ALTER POLICY that gives it its expressions */
} Policy;

static List *
policies_on_columns(Oid relid)
{
	List *dependencies = dt_catalog_dependencies_on(RelationRelationId, relid);
	List *policies = NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->classid == PolicyRelationId && dependency->refobjsubid > 0)
			policies = list_append_unique_oid(policies, dependency->objid);
	}
	return policies;
}

static void
append_clause(Policy *policy, const char *clause, Relation catalog, HeapTuple tuple, int attnum)
{
	bool isnull;
	Datum tree = heap_getattr(tuple, attnum, RelationGetDescr(catalog), &isnull);

	if (!isnull)
		appendStringInfo(&policy->statement,
						 " %s (%s)",
						 clause,
						 TextDatumGetCString(DirectFunctionCall2(pg_get_expr,
																 tree,
																 ObjectIdGetDatum(policy->relid))));
}

static Policy *
remember_policy(Relation catalog, HeapTuple tuple)
{
	Form_pg_policy form = (Form_pg_policy) GETSTRUCT(tuple);
	RangeVar *table = dt_statement_name(form->polrelid);
	Policy *policy = palloc(sizeof(Policy));

	policy->relid = form->polrelid;
	policy->name = pstrdup(NameStr(form->polname));
	initStringInfo(&policy->statement);
	appendStringInfo(&policy->statement,
					 "ALTER POLICY %s ON %s",
					 quote_identifier(policy->name),
					 quote_qualified_identifier(table->schemaname, table->relname));
	append_clause(policy, "USING", catalog, tuple, Anum_pg_policy_polqual);
	append_clause(policy, "WITH CHECK", catalog, tuple, Anum_pg_policy_polwithcheck);
	return policy;
}

List *
dt_policies_release(Oid relid)
{
	List *oids = policies_on_columns(relid);
	Relation catalog = table_open(PolicyRelationId, AccessShareLock);
	List *policies = NIL;
	DtSavedUser saved;
	ListCell *cell;

	dt_settings_enter_canonical(&saved);
	foreach(cell, oids)
	{
		HeapTuple tuple = get_catalog_object_by_oid(catalog, Anum_pg_policy_oid, lfirst_oid(cell));

		if (!HeapTupleIsValid(tuple) || ((Form_pg_policy) GETSTRUCT(tuple))->polrelid != relid)
			continue;
		policies = lappend(policies, remember_policy(catalog, tuple));
		deleteDependencyRecordsForSpecific(PolicyRelationId,
										   lfirst_oid(cell),
										   DEPENDENCY_NORMAL,
										   RelationRelationId,
										   relid);
	}
	dt_settings_leave(&saved);
	table_close(catalog, AccessShareLock);
	CommandCounterIncrement();
	return policies;
}

static void
bind_policy(void *arg)
{
	Policy *policy = arg;
	DtSavedUser user;
	DtSavedUser settings;

	dt_settings_enter_as_owner(policy->relid, &user);
	dt_settings_enter_canonical(&settings);
	dt_statement_run_subcommand(
		linitial_node(RawStmt, raw_parser(policy->statement.data, RAW_PARSE_DEFAULT))->stmt);
	dt_settings_leave(&settings);
	dt_settings_leave(&user);
}

void
dt_policies_restore(Oid relid, List *policies)
{
	ListCell *cell;

	foreach(cell, policies)
	{
		Policy *policy = lfirst(cell);
		ErrorData *error = dt_attempt_unless_transient(bind_policy, policy);

		if (error != NULL)
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("policy \"%s\" does not fit the new columns of dynamic table \"%s\"",
						   policy->name,
						   get_rel_name(relid)),
					errdetail("Binding it again failed: %s.", error->message),
					errhint("Change or drop the policy first."));
	}
}
