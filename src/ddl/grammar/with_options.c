/*
 * with_options.c
 *		CREATE TABLE AS and ALTER TABLE with options named dynamic_table.*.
 *
 * These are valid in PostgreSQL's grammar, so they work through every driver.
 * Without the library, PostgreSQL refuses to set options in an unknown namespace.
 *
 * PostgreSQL has analyzed the query by the time we see it.  Under Snowflake's dialect
 * we discard that result, and read the text again.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "parser/scansup.h"

#include "base/lookalikes.h"
#include "base/statement.h"
#include "compat.h"
#include "ddl/grammar/parser.h"
#include "ddl/grammar/policy.h"
#include "ddl/grammar/with_options.h"

static bool
is_ours(const DefElem *option)
{
	return option->defnamespace != NULL && strcmp(option->defnamespace, "dynamic_table") == 0;
}

static bool
is_dialect(const DefElem *option)
{
	return is_ours(option) && pg_strcasecmp(option->defname, "dialect") == 0;
}

static bool
any_is_ours(List *options)
{
	foreach_node(DefElem, option, options)
	{
		if (is_ours(option))
			return true;
	}
	return false;
}

static bool
changes_our_options(const AlterTableCmd *subcommand)
{
	return (subcommand->subtype == AT_SetRelOptions || subcommand->subtype == AT_ResetRelOptions) &&
		   any_is_ours((List *) subcommand->def);
}

bool
dt_with_options_present(Node *statement)
{
	if (IsA(statement, CreateTableAsStmt))
	{
		CreateTableAsStmt *create = (CreateTableAsStmt *) statement;

		return create->objtype == OBJECT_TABLE && any_is_ours(create->into->options);
	}
	if (IsA(statement, AlterTableStmt) && ((AlterTableStmt *) statement)->objtype == OBJECT_TABLE)
	{
		foreach_node(AlterTableCmd, cmd, ((AlterTableStmt *) statement)->cmds)
		{
			if (changes_our_options(cmd))
				return true;
		}
	}
	return false;
}

/* EXPLAIN ANALYZE creates the table without passing through the utility hook again. */
static void
check_explain(const ExplainStmt *explain)
{
	Node *explained = castNode(Query, explain->query)->utilityStmt;

	if (explained == NULL || !dt_with_options_present(explained))
		return;
	foreach_node(DefElem, option, explain->options)
	{
		if (strcmp(option->defname, "analyze") == 0 && defGetBoolean(option))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("EXPLAIN ANALYZE cannot create a dynamic table"),
					errhint(
						"Explain the query alone, or call dynamic_table.explain() on the table."));
	}
}

void
dt_with_options_check_misplaced(Node *statement)
{
	List *options = NIL;

	if (IsA(statement, ExplainStmt))
		check_explain((ExplainStmt *) statement);
	else if (IsA(statement, CreateStmt))
		options = ((CreateStmt *) statement)->options;
	else if (IsA(statement, CreateTableAsStmt))
		options = ((CreateTableAsStmt *) statement)->into->options;

	if (any_is_ours(options))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("this statement cannot create a dynamic table"),
				errhint(
					"Use CREATE TABLE name WITH (dynamic_table.option = value, ...) AS query."));
}

static DtCommand *
make_command(DtCommandKind kind, RangeVar *name, const char *source)
{
	DtCommand *command = dt_command_make(source);

	command->kind = kind;
	command->names = list_make1(name);
	return command;
}

/* These options hold SQL in a string, where the statement's own tokens do not show it. */
static void
check_embedded_sql(const char *name, const char *value)
{
	ErrorContextCallback context = {error_context_stack,
									dt_parser_argument_callback,
									unconstify(char *, value)};

	if (strcmp(name, "cluster_by") != 0 && strcmp(name, "immutable_where") != 0 &&
		strcmp(name, "frozen_where") != 0 && strcmp(name, "backfill_from") != 0)
		return;
	error_context_stack = &context;
	if (dt_lookalike_find(value, strlen(value)) != NULL)
		dt_lexer_refuse_lookalikes(dt_lexer_statement_at(value, 0));
	error_context_stack = context.previous;
}

/* As with any storage option, a name alone means true. */
static void
add_option(DtCommand *command, DefElem *option, bool reset)
{
	char *name = downcase_identifier(option->defname, (int) strlen(option->defname), false, false);
	const char *value = option->arg ? defGetString(option) : "true";

	if (command->dialect == DT_DIALECT_POSTGRESQL)
		check_embedded_sql(name, value);
	if (!reset && strcmp(name, "add_expectation") == 0)
		dt_parser_add_expectations(command, value);
	else if (!reset && strcmp(name, "drop_expectation") == 0 && command->kind == DT_COMMAND_SET &&
			 command->dropped_expectation == NULL)
		command->dropped_expectation = pstrdup(value);
	else if (!dt_parse_policy_option(command, name, reset ? NULL : value))
		dt_command_add_option(command, name, reset ? NULL : value, option->location);
}

static void
check_create(const DtCommand *command, const CreateTableAsStmt *create)
{
	const IntoClause *into = create->into;
	const char *clause = NULL;

	if (into->rel->relpersistence == RELPERSISTENCE_TEMP)
		clause = "TEMPORARY";
	else if (into->rel->relpersistence == RELPERSISTENCE_UNLOGGED)
		clause = "UNLOGGED";
	else if (into->onCommit != ONCOMMIT_NOOP)
		clause = "ON COMMIT";
	else if (into->accessMethod != NULL)
		clause = "USING";
	else if (castNode(Query, create->query)->commandType != CMD_SELECT)
		clause = "AS EXECUTE";

	if (clause != NULL)
		dt_command_refuse(command, into->rel->location, clause, NULL);
}

/* After a dot, a keyword is only a name. */
static bool
is_phrase(const DtStatement *statement, int index, const char *phrase)
{
	return index > 0 && dt_lexer_match(statement, index, phrase) &&
		   !dt_lexer_match(statement, index - 1, ".");
}

/* The tree does not say where the query is: between the first AS and WITH [NO] DATA. */
static void
set_query(DtCommand *command, Query *query, int location)
{
	DtStatement *statement = dt_lexer_statement_at(command->source, location);
	int count = list_length(statement->tokens);
	int depth = 0;

	if (is_phrase(statement, count - 3, "with no data"))
		count -= 3;
	else if (is_phrase(statement, count - 2, "with data"))
		count -= 2;

	for (int i = 0; i < count; i++)
	{
		depth += dt_lexer_match(statement, i, "(") - dt_lexer_match(statement, i, ")");
		if (depth == 0 && is_phrase(statement, i, "as"))
		{
			if (command->dialect == DT_DIALECT_SNOWFLAKE)
			{
				dt_command_parse_snowflake(command, statement, i + 1, count - 1);
				query = dt_snowflake_analyze(command->translation,
											 dt_snowflake_translate(command->translation));
			}
			dt_command_set_query(command, query, statement, i + 1, count - 1);
			return;
		}
	}
	elog(ERROR, "could not find the query in the text of CREATE TABLE AS");
}

/* The option "stream" makes it a stream on the table that the query, TABLE name, reads. */
static void
convert_to_stream(DtCommand *command)
{
	const DefElem *option = dt_command_option(command, "stream");
	Query *query = command->query;
	DtStatement *text = dt_lexer_statement_at(command->query_text, 0);
	RangeTblEntry *rte = query->rtable != NIL ? linitial(query->rtable) : NULL;
	int ntokens = list_length(text->tokens);

	command->object = DT_OBJECT_STREAM;
	if (!dt_lexer_match(text, 0, "table") ||
		(ntokens != 2 && !(ntokens == 4 && dt_lexer_match(text, 2, "."))) || rte == NULL ||
		rte->rtekind != RTE_RELATION || command->columns != NIL ||
		command->storage_options != NIL || command->tablespace != NULL ||
		!defGetBoolean(unconstify(DefElem *, option)))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("this statement cannot create a stream"),
				errhint("Use CREATE TABLE name WITH (dynamic_table.stream, ...) AS TABLE source."));
	if (command->policy_changes != NIL || command->expectations != NIL)
		dt_command_refuse(command,
						  -1,
						  command->expectations != NIL ? "an expectation" : "a policy",
						  "Put it on a dynamic table, and create the stream on that.");
	command->on_table = dt_statement_name(rte->relid);
	command->options = list_delete_ptr(command->options, unconstify(DefElem *, option));
}

DtCommand *
dt_with_options_create(const PlannedStmt *planned, const char *source)
{
	/* The tree may belong to a cached plan. */
	CreateTableAsStmt *create = castNode(CreateTableAsStmt, copyObject(planned->utilityStmt));
	IntoClause *into = create->into;
	DtCommand *command = make_command(DT_COMMAND_CREATE, into->rel, source);
	ListCell *cell;

	dt_lexer_refuse_lookalikes(dt_lexer_statement_at(source, planned->stmt_location));
	check_create(command, create);
	command->if_not_exists = create->if_not_exists;
	command->tablespace = into->tableSpaceName;

	foreach(cell, into->colNames)
	{
		DtColumn *column = palloc0(sizeof(DtColumn));

		column->name = strVal(lfirst(cell));
		column->location = -1;
		command->columns = lappend(command->columns, column);
	}

	if (into->skipData)
		dt_command_add_option(command, "initialize", "on_schedule", -1);

	/* The dialect decides how other options are read. */
	foreach_node(DefElem, option, into->options)
	{
		if (is_dialect(option))
			add_option(command, option, false);
	}
	dt_command_choose_dialect(command);
	foreach_node(DefElem, option, into->options)
	{
		if (!is_ours(option))
			command->storage_options = lappend(command->storage_options, option);
		else if (!is_dialect(option))
			add_option(command, option, false);
	}

	set_query(command, castNode(Query, create->query), planned->stmt_location);
	if (dt_command_option(command, "stream") != NULL)
		convert_to_stream(command);
	return command;
}

/* Moves one subcommand's options to "set", or to "toggles" as SUSPEND and RESUME. */
static void
take_options(AlterTableCmd *subcommand, DtCommand *set, List **toggles)
{
	bool reset = subcommand->subtype == AT_ResetRelOptions;
	List *others = NIL;

	foreach_node(DefElem, option, (List *) subcommand->def)
	{
		if (!is_ours(option))
			others = lappend(others, option);
		else if (reset && option->arg != NULL)
			ereport(ERROR,
					errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("RESET takes the names of options, without values"),
					dt_lexer_errposition(set->source, option->location));
		else if (pg_strcasecmp(option->defname, "suspended") == 0)
		{
			bool suspends = !reset && defGetBoolean(option);
			DtCommand *toggle = make_command(suspends ? DT_COMMAND_SUSPEND : DT_COMMAND_RESUME,
											 linitial(set->names),
											 set->source);

			toggle->missing_ok = set->missing_ok;
			*toggles = lappend(*toggles, toggle);
		}
		else
			add_option(set, option, reset);
	}
	subcommand->def = (Node *) others;
}

List *
dt_with_options_alter(AlterTableStmt *alter, const char *source)
{
	DtCommand *set = make_command(DT_COMMAND_SET, copyObject(alter->relation), source);
	DtDefinition *definition = dt_definition_load(RangeVarGetRelid(alter->relation, NoLock, true));
	List *toggles = NIL;
	ListCell *cell;

	if (definition != NULL)
		set->dialect = definition->dialect;
	if (alter->relation->location >= 0)
		dt_lexer_refuse_lookalikes(dt_lexer_statement_at(source, alter->relation->location));
	set->missing_ok = alter->missing_ok;
	foreach(cell, alter->cmds)
	{
		AlterTableCmd *subcommand = lfirst_node(AlterTableCmd, cell);

		if (!changes_our_options(subcommand))
			continue;
		take_options(subcommand, set, &toggles);
		if (subcommand->def == NULL)
			alter->cmds = foreach_delete_current(alter->cmds, cell);
	}
	if (set->options == NIL && set->expectations == NIL && set->dropped_expectation == NULL &&
		set->policy_changes == NIL)
		return toggles;
	return lcons(set, toggles);
}
