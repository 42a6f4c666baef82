/*
 * warehouses.c
 *		CREATE, ALTER, DROP and GRANT on warehouses.
 *
 * Each becomes the like statement on a foreign server, which checks privileges.
 */
#include "postgres.h"

#include "catalog/pg_foreign_server.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_node.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

#include "base/duration.h"
#include "base/lookalikes.h"
#include "base/statement.h"
#include "catalog/warehouse.h"
#include "compat.h"
#include "ddl/commands/commands.h"
#include "ddl/commands/options.h"

/* Snowflake's options for the machines behind a warehouse. */
static const char *const ignored_options[] = {
	"auto_resume",
	"auto_suspend",
	"enable_query_acceleration",
	"generation",
	"initially_suspended",
	"max_cluster_count",
	"min_cluster_count",
	"query_acceleration_max_scale_factor",
	"resource_constraint",
	"resource_monitor",
	"scaling_policy",
	"size",
	"statement_queued_timeout_in_seconds",
	"tag",
	"wait_for_completion",
	"warehouse_size",
	"warehouse_type",
};

static bool
is_ignored(const DefElem *option)
{
	for (int i = 0; i < lengthof(ignored_options); i++)
	{
		if (strcmp(option->defname, ignored_options[i]) == 0)
			return true;
	}
	return false;
}

/*
 * A timeout is stored in the form of PostgreSQL's setting, which knows fewer units
 * than an interval, and takes a number with a leading zero for octal.
 */
static char *
canonical_timeout(ParseState *pstate, const DefElem *option, bool in_seconds)
{
	char *typed = strVal(option->arg);
	bool is_number = dt_duration_is_number(typed);
	char *timeout = is_number ? psprintf("%s%s", typed, in_seconds ? "s" : "ms") : typed;
	int64 microseconds;

	dt_options_refuse_flaw(pstate, option, dt_duration_flaw(typed));
	if (in_seconds && !is_number)
		dt_options_refuse_flaw(pstate, option, "It must be a number of seconds.");
	if (!dt_duration_parse(timeout, &microseconds) || microseconds / 1000 >= INT_MAX)
		return timeout;

	/* Rounding down could give 0, which is no timeout. */
	return psprintf("%dms", (int) ((microseconds + 999) / 1000));
}

static DefElem *
canonical_option(ParseState *pstate, DefElem *option)
{
	bool in_seconds = strcmp(option->defname, "statement_timeout_in_seconds") == 0;

	if (!in_seconds && strcmp(option->defname, "statement_timeout") != 0)
		return option;
	return makeDefElem("statement_timeout",
					   option->arg ?
						   (Node *) makeString(canonical_timeout(pstate, option, in_seconds)) :
						   NULL,
					   option->location);
}

/* Returns "options" as the command leaves them.  The comment is not among them. */
static List *
merge_options(const DtCommand *command, List *options)
{
	ParseState *pstate = make_parsestate(NULL);
	List *given = NIL;
	ListCell *cell;

	pstate->p_sourcetext = command->source;
	foreach(cell, command->options)
	{
		DefElem *option = canonical_option(pstate, lfirst(cell));
		ParseCallbackState position;

		if (is_ignored(option))
		{
			dt_options_report_ignored(option);
			continue;
		}
		if (dt_statement_option(given, option->defname) != NULL)
			dt_options_report_repeated(command, option);
		given = lappend(given, option);
		if (strcmp(option->defname, "comment") == 0)
			continue;

		if (option->arg != NULL)
			dt_options_refuse_flaw(pstate, option, dt_lookalike_explain(strVal(option->arg)));
		setup_parser_errposition_callback(&position, pstate, option->location);
		dt_warehouse_check_option(option);
		cancel_parser_errposition_callback(&position);
		options = list_delete_ptr(options, dt_statement_option(options, option->defname));
		if (option->arg != NULL)
			options = lappend(options, option);
	}
	return options;
}

/* OR REPLACE and OR ALTER both keep the warehouse, and state all of its options. */
static bool
restates(const DtCommand *command)
{
	return command->or_replace || command->or_alter;
}

static void
store_comment(const DtCommand *command, char *name)
{
	CommentStmt *stmt = makeNode(CommentStmt);

	if (dt_command_option(command, "comment") == NULL && !restates(command))
		return;
	stmt->objtype = OBJECT_FOREIGN_SERVER;
	stmt->object = (Node *) makeString(name);
	stmt->comment = dt_command_value(command, "comment");
	dt_statement_run((Node *) stmt);
}

/* PostgreSQL makes these two checks too, but would speak only of servers and wrappers. */
static void
check_name_is_free(const char *name)
{
	if (OidIsValid(dt_warehouse_server(name)))
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("warehouse \"%s\" already exists", name));
	if (OidIsValid(get_foreign_server_oid(name, true)))
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("server \"%s\" already exists", name),
				errdetail("A warehouse cannot have the name of a foreign server."));
}

static void
check_may_create(const DtCommand *command, const char *name)
{
	if (!DatumGetBool(DirectFunctionCall2(has_foreign_data_wrapper_privilege_name,
										  CStringGetTextDatum(DT_WAREHOUSE_WRAPPER),
										  CStringGetTextDatum("USAGE"))))
		ereport(
			ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			command->kind == DT_COMMAND_CREATE ?
				errmsg("permission denied to create warehouse \"%s\"", name) :
				errmsg("permission denied to alter warehouse \"%s\"", name),
			errdetail(
				"Only the database's owner and roles with USAGE on foreign-data wrapper %s may do this.",
				DT_WAREHOUSE_WRAPPER));
}

static void
create_server(const DtCommand *command, char *name)
{
	CreateForeignServerStmt *stmt = makeNode(CreateForeignServerStmt);

	check_name_is_free(name);
	check_may_create(command, name);
	stmt->servername = name;
	stmt->fdwname = DT_WAREHOUSE_WRAPPER;
	stmt->options = merge_options(command, NIL);
	dt_statement_run((Node *) stmt);
	store_comment(command, name);
}

/* The lock keeps two statements from merging their options into the same old ones. */
static void
lock_as_owner(Oid server, const char *name)
{
	if (!dt_owns_server(server, GetUserId()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of warehouse %s", name));
	LockDatabaseObject(ForeignServerRelationId, server, 0, ShareUpdateExclusiveLock);
	if (dt_warehouse_server(name) != server)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("warehouse \"%s\" does not exist", name));
}

static void
alter_server(const DtCommand *command, Oid server, char *name)
{
	AlterForeignServerStmt *stmt = makeNode(AlterForeignServerStmt);
	List *present;

	lock_as_owner(server, name);
	present = GetForeignServer(server)->options;
	stmt->servername = name;
	foreach_node(DefElem, option, present)
		stmt->options = lappend(stmt->options,
								makeDefElemExtended(NULL, option->defname, NULL, DEFELEM_DROP, -1));
	stmt->options = list_concat(stmt->options,
								merge_options(command, restates(command) ? NIL : present));
	dt_statement_run((Node *) stmt);
	store_comment(command, name);
}

static void
create_warehouse(const DtCommand *command, char *name)
{
	Oid server = dt_warehouse_server(name);

	if (OidIsValid(server) && restates(command))
		alter_server(command, server, name);
	else if (OidIsValid(server) && command->if_not_exists)
		ereport(NOTICE,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("warehouse \"%s\" already exists, skipping", name));
	else
		create_server(command, name);
}

static void
rename_server(const DtCommand *command, Oid server, char *name)
{
	RenameStmt *stmt = makeNode(RenameStmt);

	lock_as_owner(server, name);
	check_name_is_free(strVal(lsecond(command->names)));
	stmt->renameType = OBJECT_FOREIGN_SERVER;
	stmt->object = (Node *) makeString(name);
	stmt->newname = strVal(lsecond(command->names));
	dt_statement_run((Node *) stmt);
}

static void
drop_server(Oid server, char *name)
{
	DropStmt *stmt = makeNode(DropStmt);

	lock_as_owner(server, name);
	stmt->removeType = OBJECT_FOREIGN_SERVER;
	stmt->objects = list_make1(makeString(name));
	dt_statement_run((Node *) stmt);
}

/* InvalidOid if it is missing and may be. */
static Oid
look_up(const DtCommand *command, const char *name)
{
	Oid server = dt_warehouse_server(name);

	if (!OidIsValid(server) && command->missing_ok)
		ereport(NOTICE, errmsg("warehouse \"%s\" does not exist, skipping", name));
	else if (!OidIsValid(server))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("warehouse \"%s\" does not exist", name),
				strcmp(name, DT_DEFAULT_WAREHOUSE) == 0 ?
					errdetail("The default warehouse is built in, and everyone may use it.") :
					0);
	return server;
}

void
dt_run_warehouse(DtCommand *command)
{
	char *name = strVal(linitial(command->names));
	Oid server;
	ListCell *cell;

	if (command->grant != NULL)
	{
		foreach(cell, command->names)
			(void) look_up(command, strVal(lfirst(cell)));
		command->grant->objects = command->names;
		dt_statement_run((Node *) command->grant);
	}
	else if (command->kind == DT_COMMAND_CREATE)
		create_warehouse(command, name);
	else if (command->kind == DT_COMMAND_SET && strcmp(name, DT_DEFAULT_WAREHOUSE) == 0 &&
			 !OidIsValid(dt_warehouse_server(name)))
		create_server(command, name);
	else if (!OidIsValid(server = look_up(command, name)))
		return;
	else if (command->kind == DT_COMMAND_SET)
		alter_server(command, server, name);
	else if (command->kind == DT_COMMAND_RENAME)
		rename_server(command, server, name);
	else
		drop_server(server, name);
}
