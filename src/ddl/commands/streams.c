/*
 * streams.c
 *		CREATE, ALTER and DROP for streams.
 *
 * Each comes down to a statement on a foreign table; see stream/definition.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "base/locking.h"
#include "base/relation.h"
#include "base/statement.h"
#include "capture/stream_feed.h"
#include "catalog/privileges.h"
#include "compat.h"
#include "compiler/passes/passes.h"
#include "ddl/commands/commands.h"
#include "ddl/commands/creation.h"
#include "ddl/commands/lookup.h"
#include "ddl/commands/options.h"
#include "stream/changes.h"
#include "stream/columns.h"
#include "stream/definition.h"
#include "stream/lifecycle.h"
#include "stream/reader.h"
#include "stream/window.h"

typedef struct Creation
{
	const DtCommand *command;
	DtStreamOptions options;
	Oid source;
	Oid original; /* the stream whose position it takes, or InvalidOid */
	bool has_initial_rows;
} Creation;

/* CREATE */

static bool
boolean_option(const DtCommand *command, const DefElem *option)
{
	bool value;

	if (!parse_bool(strVal(option->arg), &value))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid value for option %s: \"%s\"",
					   asc_toupper(option->defname, strlen(option->defname)),
					   strVal(option->arg)),
				errhint("Valid values are TRUE and FALSE."),
				dt_lexer_errposition(command->source, option->location));
	return value;
}

static void
apply_options(const DtCommand *command, DtStreamOptions *options)
{
	foreach_node(DefElem, option, command->options)
	{
		const char *name = option->defname;

		if (dt_command_option(command, name) != option)
			dt_options_report_repeated(command, option);
		if (strcmp(name, "append_only") == 0)
			options->append_only = boolean_option(command, option);
		else if (strcmp(name, "show_initial_rows") == 0)
			options->show_initial_rows = boolean_option(command, option);
		else if (strcmp(name, "comment") != 0 && strcmp(name, "tag") != 0)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unrecognized option \"%s\" for a stream", name),
					errhint("The options are APPEND_ONLY, SHOW_INITIAL_ROWS and COMMENT."),
					dt_lexer_errposition(command->source, option->location));
	}
}

static Oid
find_source(const DtCommand *command)
{
	Oid relid = RangeVarGetRelid(command->on_table, AccessShareLock, false);
	RangeTblEntry rte = {.relid = relid, .inh = true};
	DtObstacle *obstacle;

	dt_privilege_check_select(relid, GetUserId());
	if (command->on_dynamic_table)
		dt_definition_check(relid);
	if (get_rel_relkind(relid) != RELKIND_RELATION &&
		get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a table", get_rel_name(relid)),
				errdetail("A stream can be created only on a table or a dynamic table."));
	if ((obstacle = dt_sources_uncapturable(&rte)) != NULL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot create a stream on table \"%s\"", get_rel_name(relid)),
				errdetail("It would have to read %s.", obstacle->construct));
	return relid;
}

/* Locks the table, and the original if there is one. */
static Creation
describe_creation(const DtCommand *command)
{
	Creation creation = {command};
	DtStreamState *original = NULL;

	if (command->original != NULL)
	{
		creation.original = RangeVarGetRelid(command->original, AccessShareLock, false);
		dt_stream_check(creation.original);
		dt_privilege_check_select(creation.original, GetUserId());
		dt_reader_check_privilege(creation.original, GetUserId());
		original = dt_changes_lock_table(creation.original);
		dt_window_anticipate(original);
		creation.source = original->source;
	}
	if (command->on_table != NULL)
		creation.source = find_source(command);
	else
		creation.options = dt_stream_options(creation.original);
	apply_options(command, &creation.options);
	creation.options.table = dt_relation_qualified_name(creation.source);
	creation.has_initial_rows = creation.options.show_initial_rows &&
								(original == NULL || command->on_table != NULL ||
								 original->has_initial_rows);
	return creation;
}

/* Capture makes a table's writers pay, as a trigger would. */
static DtSource *
source_to_capture(Oid relid)
{
	DtSource *source = dt_stream_feed_source(dt_stream_make_state(relid));

	if (!dt_capture_is_permitted(source))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", get_rel_name(relid)),
				errdetail("Capturing its changes needs the TRIGGER privilege."));
	return source;
}

DtSource *
dt_stream_command_source(const DtCommand *command)
{
	return source_to_capture(describe_creation(command).source);
}

static Oid
create_foreign_table(const Creation *creation, RangeVar *name)
{
	CreateForeignTableStmt *stmt = makeNode(CreateForeignTableStmt);

	stmt->base.relation = name;
	stmt->base.tableElts = dt_stream_columns(creation->source);
	stmt->servername = DT_STREAM_SERVER;
	stmt->options = dt_stream_list_options(creation->options);
	dt_statement_run((Node *) stmt);
	return RangeVarGetRelid(name, NoLock, false);
}

static void
store_comment(const DtCommand *command, Oid relid)
{
	CreateComments(relid, RelationRelationId, 0, dt_command_value(command, "comment"));
}

/* OR ALTER never loses a change, so it keeps the position and all that gives that its meaning. */
static void
alter_in_place(const Creation *creation, const RangeVar *name)
{
	Oid relid = dt_lookup_stream(name, ShareUpdateExclusiveLock, false);
	DtStreamState *state = dt_streams_load(relid);

	dt_changes_check_state(relid, state);
	if (state->source != creation->source ||
		dt_stream_options(relid).append_only != creation->options.append_only)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change the table or the mode of stream \"%s\"", name->relname),
				errhint("Use CREATE OR REPLACE STREAM."));
	store_comment(creation->command, relid);
}

/* A stream that is replaced keeps its OID, and so its grants and its views. */
static void
define_stream(const Creation *creation, RangeVar *name, bool replaces)
{
	DtStreamState *state = dt_stream_make_state(creation->source);

	if (replaces)
	{
		Oid relid = dt_lookup_stream(name, NoLock, false);

		/* We hold the table, which DDL may be waiting for with the stream in hand. */
		dt_locking_acquire_more(
			dt_locking_add_relations(NIL, list_make1_oid(relid), AccessExclusiveLock));
		state->relid = dt_lookup_stream(name, AccessExclusiveLock, false);
		dt_stream_replace_columns(state->relid, creation->source);
		dt_stream_store_options(state->relid, creation->options);
	}
	else
		state->relid = create_foreign_table(creation, name);
	store_comment(creation->command, state->relid);
	state->has_initial_rows = creation->has_initial_rows;
	dt_stream_start(state, creation->original);
}

static List *
reserve_capture(void *creation)
{
	return dt_capture_reserve(list_make1(source_to_capture(((Creation *) creation)->source)));
}

static List *
list_sources(void *creation)
{
	return list_make1_oid(((Creation *) creation)->source);
}

static void
create_stream(void *arg)
{
	Creation *creation = arg;
	Oid namespace;
	Oid relid;

	if (!dt_creation_find_target(creation->command, &namespace, &relid))
		return;
	if (creation->command->or_alter && OidIsValid(relid))
		alter_in_place(creation, dt_creation_name(creation->command, namespace));
	else
	{
		(void) source_to_capture(creation->source);
		define_stream(creation, dt_creation_name(creation->command, namespace), OidIsValid(relid));
	}
}

void
dt_run_create_stream(DtCommand *command)
{
	Creation creation;
	Oid namespace;
	Oid relid;

	if (!dt_creation_find_target(command, &namespace, &relid))
		return;
	creation = describe_creation(command);
	if ((command->or_alter && OidIsValid(relid)) || command->original != NULL ||
		IsInTransactionBlock(command->top_level))
		create_stream(&creation);
	else
		dt_creation_after_capture(&(DtCreationSteps){reserve_capture, list_sources, create_stream},
								  &creation);
}

/* The other commands */

void
dt_run_alter_stream(DtCommand *command)
{
	bool renames = command->kind == DT_COMMAND_RENAME;
	Oid relid = dt_lookup_stream(linitial(command->names),
								 renames ? AccessExclusiveLock : ShareUpdateExclusiveLock,
								 command->missing_ok);
	RenameStmt *stmt = makeNode(RenameStmt);

	if (!OidIsValid(relid))
		return;
	if (renames)
	{
		stmt->renameType = OBJECT_FOREIGN_TABLE;
		stmt->relation = dt_statement_name(relid);
		stmt->newname = command->new_name->relname;
		dt_statement_run((Node *) stmt);
	}
	else if (dt_command_option(command, "comment") != NULL)
		store_comment(command, relid);
	else
		dt_command_refuse(command,
						  linitial_node(DefElem, command->options)->location,
						  "changing an option other than COMMENT",
						  "Use CREATE OR REPLACE STREAM, with AT (STREAM => ...) to keep the "
						  "position.");
}

void
dt_run_drop_stream(DtCommand *command)
{
	DropStmt *stmt = makeNode(DropStmt);

	foreach_node(RangeVar, name, command->names)
	{
		Oid relid = dt_lookup_stream(name, AccessExclusiveLock, command->missing_ok);

		if (OidIsValid(relid))
			stmt->objects =
				lappend(stmt->objects,
						list_make2(makeString(get_namespace_name(get_rel_namespace(relid))),
								   makeString(name->relname)));
	}
	stmt->removeType = OBJECT_FOREIGN_TABLE;
	stmt->behavior = command->behavior;
	if (stmt->objects != NIL)
		dt_statement_run((Node *) stmt);
}
