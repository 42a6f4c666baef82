/*
 * policy_clauses.c
 *		Parse the clauses, actions and options that put policies on a table, or take them off.
 */
#include "postgres.h"

#include "ddl/grammar/policy.h"

static DtPolicyChange *
add_change(DtCommand *command, DtPolicyKind kind)
{
	DtPolicyChange *change = palloc0(sizeof(DtPolicyChange));

	change->kind = kind;
	change->replaces = command->kind == DT_COMMAND_CREATE;
	command->policy_changes = lappend(command->policy_changes, change);
	return change;
}

static void
add_removal(DtCommand *command, DtPolicyKind kind, RangeVar *policy, char *column)
{
	DtPolicyChange *change = add_change(command, kind);

	change->removes = true;
	change->policy = policy;
	change->columns = column != NULL ? list_make1(makeString(column)) : NIL;
}

/* policy [USING (column, ...)] */
static DtPolicyChange *
parse_mask(DtParser *parser, char *column)
{
	DtPolicyChange *change = add_change(parser->command, DT_POLICY_MASKING);
	int start;

	change->policy = dt_syntax_new_table_name(parser);
	start = dt_syntax_location(parser);
	change->columns = dt_syntax_take(parser, "using") ? dt_syntax_column_names(parser) :
														list_make1(makeString(column));
	if (strcmp(strVal(linitial(change->columns)), column) != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("the first column in USING must be the masked column \"%s\"", column),
				dt_lexer_errposition(parser->command->source, start));
	return change;
}

/* policy ON (column, ...) */
static DtPolicyChange *
parse_row_access(DtParser *parser)
{
	DtPolicyChange *change = add_change(parser->command, DT_POLICY_ROW_ACCESS);

	change->policy = dt_syntax_new_table_name(parser);
	dt_syntax_expect(parser, "on");
	change->columns = dt_syntax_column_names(parser);
	return change;
}

bool
dt_parse_column_mask(DtParser *parser, char *column)
{
	if (!dt_syntax_take(parser, "with masking policy") && !dt_syntax_take(parser, "masking policy"))
		return false;
	(void) parse_mask(parser, column);
	return true;
}

bool
dt_parse_row_access(DtParser *parser)
{
	if (!dt_syntax_take(parser, "with row access policy") &&
		!dt_syntax_take(parser, "row access policy"))
		return false;
	(void) parse_row_access(parser);
	return true;
}

/* ALTER DYNAMIC TABLE */

static bool
has_policy_action(const DtParser *parser)
{
	static const char *const actions[] = {"set masking policy",
										  "unset masking policy",
										  "add row access policy",
										  "drop row access policy",
										  "drop all row access policies",
										  NULL};

	for (int i = parser->next; i < list_length(parser->statement->tokens); i++)
	{
		if (dt_lexer_match_any(parser->statement, i, actions))
			return true;
	}
	return false;
}

/* [COLUMN] name {SET MASKING POLICY policy [USING (...)] [FORCE] | UNSET MASKING POLICY} */
static void
parse_column_action(DtParser *parser)
{
	char *column;

	dt_syntax_take(parser, "column");
	column = dt_syntax_name(parser);
	if (dt_syntax_take(parser, "unset masking policy"))
		add_removal(parser->command, DT_POLICY_MASKING, NULL, column);
	else if (dt_syntax_take(parser, "set masking policy"))
	{
		DtPolicyChange *change = parse_mask(parser, column);

		change->replaces = dt_syntax_take(parser, "force");
	}
	else
		dt_syntax_error(parser, "SET MASKING POLICY or UNSET MASKING POLICY");
}

/* After one ALTER or MODIFY, more columns may follow without it. */
static void
parse_action(DtParser *parser, bool *in_columns)
{
	if (dt_syntax_take(parser, "add row access policy"))
		(void) parse_row_access(parser);
	else if (dt_syntax_take(parser, "drop row access policy"))
		add_removal(parser->command, DT_POLICY_ROW_ACCESS, dt_syntax_new_table_name(parser), NULL);
	else if (dt_syntax_take(parser, "drop all row access policies"))
		add_removal(parser->command, DT_POLICY_ROW_ACCESS, NULL, NULL);
	else if (dt_syntax_take(parser, "alter (") || dt_syntax_take(parser, "modify ("))
	{
		do
			parse_column_action(parser);
		while (dt_syntax_take(parser, ","));
		dt_syntax_expect(parser, ")");
	}
	else if (dt_syntax_take(parser, "alter") || dt_syntax_take(parser, "modify") || *in_columns)
	{
		*in_columns = true;
		parse_column_action(parser);
	}
	else
		dt_syntax_error(parser, "ALTER COLUMN, ADD ROW ACCESS POLICY or DROP ROW ACCESS POLICY");
}

bool
dt_parse_policy_actions(DtParser *parser)
{
	bool in_columns = false;

	if (!has_policy_action(parser))
		return false;
	do
		parse_action(parser, &in_columns);
	while (dt_syntax_take(parser, ","));
	return true;
}

/* WITH options */

static void
parse_option_value(DtParser *parser, const char *name)
{
	do
	{
		if (strcmp(name, "row_access_policy") == 0)
			parse_row_access(parser)->replaces = true;
		else if (strcmp(name, "masking_policy") == 0)
			parse_mask(parser, dt_syntax_name(parser))->replaces = true;
		else
			add_removal(parser->command, DT_POLICY_MASKING, NULL, dt_syntax_name(parser));
	} while (dt_syntax_take(parser, ","));
}

bool
dt_parse_policy_option(DtCommand *command, const char *name, const char *value)
{
	bool is_masking = strcmp(name, "masking_policy") == 0;
	DtParser *parser;

	if (!is_masking && strcmp(name, "row_access_policy") != 0 &&
		(value == NULL || strcmp(name, "unset_masking_policy") != 0))
		return false;
	if (value == NULL)
	{
		add_removal(command, is_masking ? DT_POLICY_MASKING : DT_POLICY_ROW_ACCESS, NULL, NULL);
		return true;
	}

	parser = dt_syntax_begin_value(value, command->dialect, psprintf("%s %s", name, value));
	parse_option_value(parser, name);
	dt_syntax_end_value(parser);
	command->policy_changes = list_concat(command->policy_changes, parser->command->policy_changes);
	return true;
}
