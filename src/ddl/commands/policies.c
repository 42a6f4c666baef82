/*
 * policies.c
 *		The statements on masking policies and row access policies.
 *
 * Each becomes PostgreSQL's statement on the policy's function.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/depend.h"
#include "base/statement.h"
#include "compat.h"
#include "ddl/commands/commands.h"
#include "ddl/commands/options.h"
#include "ddl/grammar/policy.h"

#define kind_of(policy) dt_policy_kind_name((policy)->kind)

static List *
function_name(const DtPolicy *policy)
{
	return list_make2(makeString(get_namespace_name(policy->namespace)), makeString(policy->name));
}

static Node *
function_of(const DtPolicy *policy)
{
	ObjectWithArgs *function = makeNode(ObjectWithArgs);
	List *types = lappend_oid(list_copy(policy->parameter_types), dt_policy_marker(policy->kind));

	function->objname = function_name(policy);
	foreach_oid(type, types)
		function->objargs = lappend(function->objargs, makeTypeNameFromOid(type, -1));
	return (Node *) function;
}

static DtPolicy *
find_in_schema(Oid namespace, char *name, DtPolicyKind kind)
{
	return dt_policy_find(makeRangeVar(get_namespace_name(namespace), name, -1),
						  kind,
						  NoLock,
						  true);
}

static void
refuse_duplicate(const DtPolicy *policy)
{
	ereport(ERROR,
			errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("%s \"%s\" already exists", kind_of(policy), policy->name));
}

/* A stranger must not get the lock.  NULL if the policy is missing and may be. */
static DtPolicy *
lock_own_policy(const RangeVar *name, DtPolicyKind kind, bool missing_ok)
{
	DtPolicy *policy = dt_policy_find(name, kind, NoLock, missing_ok);

	if (policy != NULL && has_privs_of_role(GetUserId(), policy->owner))
		policy = dt_policy_find(name, kind, AccessExclusiveLock, missing_ok);
	if (policy != NULL && !has_privs_of_role(GetUserId(), policy->owner))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of %s %s", kind_of(policy), policy->name));
	return policy;
}

static void
drop_policy(const DtPolicy *policy, const char *action)
{
	List *dependencies = dt_depend_rows_on(ProcedureRelationId, policy->oid);
	DropStmt *stmt = makeNode(DropStmt);

	foreach_ptr(FormData_pg_depend, dependency, dependencies)
		if (dependency->classid == PolicyRelationId)
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot %s %s \"%s\", which a table has",
						   action,
						   kind_of(policy),
						   policy->name),
					errhint("Take it off the tables that dynamic_table.policy_references lists."));
	stmt->removeType = OBJECT_FUNCTION;
	stmt->objects = list_make1(function_of(policy));
	stmt->behavior = DROP_RESTRICT;
	dt_statement_run((Node *) stmt);
}

/* The function */

typedef struct Body
{
	const DtPolicy *policy;
	DtDialect dialect;
} Body;

/* A position would be in a text that the user has not seen. */
static void
describe_body(void *arg)
{
	Body *body = arg;

	errposition(0);
	errcontext("body of %s \"%s\"", kind_of(body->policy), body->policy->name);
	if (body->dialect == DT_DIALECT_POSTGRESQL &&
		(geterrcode() == ERRCODE_UNDEFINED_FUNCTION || geterrcode() == ERRCODE_SYNTAX_ERROR))
		errhint("If it is in Snowflake's SQL, first run SET dynamic_table.dialect = snowflake.");
}

static Node *
parse_body(const DtCommand *command, const DtPolicy *policy)
{
	char *body = command->policy->body;
	TypeCast *cast = makeNode(TypeCast);
	ReturnStmt *stmt = makeNode(ReturnStmt);
	RawStmt *raw;

	if (command->dialect == DT_DIALECT_SNOWFLAKE)
		body = dt_snowflake_function_body(body,
										  policy->parameter_names,
										  policy->parameter_types,
										  policy->result_type);

	/* Its own parentheses are balanced, so within these it can be only an expression. */
	raw = linitial(raw_parser(psprintf("(%s)", body), RAW_PARSE_PLPGSQL_EXPR));
	cast->arg = linitial_node(ResTarget, castNode(SelectStmt, raw->stmt)->targetList)->val;
	cast->typeName = makeTypeNameFromOid(policy->result_type, -1);
	cast->location = -1;
	stmt->returnval = (Node *) cast;
	return (Node *) stmt;
}

static FunctionParameter *
make_parameter(char *name, Oid type)
{
	FunctionParameter *parameter = makeNode(FunctionParameter);

	parameter->name = name;
	parameter->argType = makeTypeNameFromOid(type, -1);
	parameter->mode = FUNC_PARAM_DEFAULT;
	return parameter;
}

/* Creates or replaces the function, and returns the policy as it is then. */
static DtPolicy *
define_function(const DtCommand *command, DtPolicy *policy, bool replace)
{
	Body body = {policy, command->dialect};
	ErrorContextCallback context = {error_context_stack, describe_body, &body};
	CreateFunctionStmt *stmt = makeNode(CreateFunctionStmt);

	stmt->replace = replace;
	stmt->funcname = function_name(policy);
	foreach_oid(type, policy->parameter_types)
		stmt->parameters = lappend(stmt->parameters,
								   make_parameter(strVal(list_nth(policy->parameter_names,
																  foreach_current_index(type))),
												  type));
	stmt->parameters = lappend(stmt->parameters,
							   make_parameter(NULL, dt_policy_marker(policy->kind)));
	stmt->returnType = makeTypeNameFromOid(policy->result_type, -1);
	stmt->options = list_make1(makeDefElem("volatility", (Node *) makeString("stable"), -1));

	error_context_stack = &context;
	stmt->sql_body = parse_body(command, policy);
	dt_statement_run((Node *) stmt);
	error_context_stack = context.previous;

	policy = find_in_schema(policy->namespace, policy->name, policy->kind);
	if (isQueryUsingTempRelation(dt_policy_body(policy)))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s \"%s\" cannot read a temporary table", kind_of(policy), policy->name));
	return policy;
}

/* CREATE OR REPLACE FUNCTION would refuse other names, which no table's call of it uses. */
static void
forget_parameter_names(Oid function)
{
	Relation catalog = table_open(ProcedureRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	int column = Anum_pg_proc_proargnames;
	Datum value = 0;
	bool isnull = true;

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for function %u", function);
	tuple =
		heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &value, &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

static void
apply_options(const DtCommand *command, const DtPolicy *policy)
{
	CommentStmt *stmt = makeNode(CommentStmt);

	foreach_node(DefElem, option, command->options)
	{
		if (dt_command_option(command, option->defname) != option)
			dt_options_report_repeated(command, option);
		if (strcmp(option->defname, "exempt_other_policies") == 0)
			dt_options_report_ignored(option);
		else if (strcmp(option->defname, "comment") != 0)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unrecognized option \"%s\" for a policy", option->defname),
					dt_lexer_errposition(command->source, option->location));
	}
	if (command->kind != DT_COMMAND_CREATE && dt_command_option(command, "comment") == NULL)
		return;
	stmt->objtype = OBJECT_FUNCTION;
	stmt->object = function_of(policy);
	stmt->comment = dt_command_value(command, "comment");
	dt_statement_run((Node *) stmt);
}

/* CREATE */

static Oid
creation_namespace(const RangeVar *name)
{
	Oid namespace = RangeVarGetCreationNamespace(name);

	if (isAnyTempNamespace(namespace))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot create policy \"%s\" in a temporary schema", name->relname));
	return namespace;
}

static DtPolicy *
describe_policy(const DtCommand *command)
{
	RangeVar *name = linitial(command->names);
	DtPolicy *policy = palloc0(sizeof(DtPolicy));
	Oid expected;

	policy->kind = dt_command_policy_kind(command);
	policy->name = name->relname;
	policy->namespace = creation_namespace(name);
	policy->result_type = typenameTypeId(NULL, command->policy->result_type);
	foreach_ptr(DtColumn, parameter, command->columns)
	{
		policy->parameter_names = lappend(policy->parameter_names, makeString(parameter->name));
		policy->parameter_types = lappend_oid(policy->parameter_types,
											  typenameTypeId(NULL, parameter->type));
	}

	/* To Snowflake's users, STRING and VARCHAR are one type. */
	expected = policy->kind == DT_POLICY_MASKING ? linitial_oid(policy->parameter_types) : BOOLOID;
	if (policy->result_type != expected &&
		!(TypeCategory(expected) == TYPCATEGORY_STRING &&
		  TypeCategory(policy->result_type) == TYPCATEGORY_STRING))
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("%s \"%s\" must return type %s",
					   kind_of(policy),
					   policy->name,
					   format_type_be(expected)),
				policy->kind == DT_POLICY_MASKING ?
					errdetail("That is the type of its first parameter.") :
					0);
	return policy;
}

static void
create_policy(const DtCommand *command)
{
	DtPolicy *policy = describe_policy(command);
	DtPolicy *former = find_in_schema(policy->namespace, policy->name, policy->kind);

	if (former != NULL && command->if_not_exists)
	{
		ereport(NOTICE,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("%s \"%s\" already exists, skipping", kind_of(policy), policy->name));
		return;
	}
	if (former != NULL && !command->or_replace && !command->or_alter)
		refuse_duplicate(former);
	if (former != NULL)
		former =
			lock_own_policy(makeRangeVar(get_namespace_name(policy->namespace), policy->name, -1),
							policy->kind,
							true);

	if (former != NULL && (former->result_type != policy->result_type ||
						   !equal(former->parameter_types, policy->parameter_types)))
	{
		drop_policy(former, "change the types of");
		former = NULL;
	}
	if (former != NULL && !equal(former->parameter_names, policy->parameter_names))
		forget_parameter_names(former->oid);
	apply_options(command, define_function(command, policy, former != NULL));
}

/* The other statements */

static void
move_policy(DtPolicy *policy, Oid namespace)
{
	AlterObjectSchemaStmt *stmt = makeNode(AlterObjectSchemaStmt);

	if (namespace == policy->namespace)
		return;
	stmt->objectType = OBJECT_FUNCTION;
	stmt->object = function_of(policy);
	stmt->newschema = get_namespace_name(namespace);
	dt_statement_run((Node *) stmt);
	policy->namespace = namespace;
}

static void
rename_policy(DtPolicy *policy, const RangeVar *name)
{
	Oid namespace = name->schemaname != NULL ? creation_namespace(name) : policy->namespace;
	DtPolicy *other = find_in_schema(namespace, name->relname, policy->kind);

	if (other != NULL)
		refuse_duplicate(other);

	/* The name in between the two steps must be free too. */
	if (find_in_schema(namespace, policy->name, policy->kind) == NULL)
		move_policy(policy, namespace);
	if (strcmp(name->relname, policy->name) != 0)
	{
		RenameStmt *stmt = makeNode(RenameStmt);

		stmt->renameType = OBJECT_FUNCTION;
		stmt->object = function_of(policy);
		stmt->newname = policy->name = name->relname;
		dt_statement_run((Node *) stmt);
	}
	move_policy(policy, namespace);
}

static void
alter_policy(const DtCommand *command, DtPolicy *policy)
{
	if (command->policy->body != NULL)
		(void) define_function(command, policy, true);
	if (command->policy->new_owner != NULL)
	{
		AlterOwnerStmt *stmt = makeNode(AlterOwnerStmt);

		stmt->objectType = OBJECT_FUNCTION;
		stmt->object = function_of(policy);
		stmt->newowner = command->policy->new_owner;
		dt_statement_run((Node *) stmt);
	}
	apply_options(command, policy);
}

/* See dt_policy_lookup_role(). */
static void
grant_apply(const DtCommand *command, const DtPolicy *policy)
{
	GrantStmt *stmt = copyObject(command->grant);

	stmt->objects = list_make1(function_of(policy));
	stmt->grant_option = stmt->is_grant;
	dt_statement_run((Node *) stmt);
}

void
dt_run_policy(DtCommand *command)
{
	RangeVar *name = linitial(command->names);
	DtPolicyKind kind = dt_command_policy_kind(command);
	DtPolicy *policy;

	if (command->kind == DT_COMMAND_CREATE)
	{
		create_policy(command);
		return;
	}
	policy = lock_own_policy(name, kind, command->missing_ok);
	if (policy == NULL)
		ereport(NOTICE,
				errmsg("%s \"%s\" does not exist, skipping",
					   dt_policy_kind_name(kind),
					   name->relname));
	else if (command->kind == DT_COMMAND_DROP)
		drop_policy(policy, "drop");
	else if (command->kind == DT_COMMAND_RENAME)
		rename_policy(policy, command->new_name);
	else if (command->kind == DT_COMMAND_SET)
		alter_policy(command, policy);
	else
		grant_apply(command, policy);
}
