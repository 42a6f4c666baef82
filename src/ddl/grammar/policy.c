/*
 * policy.c
 *		Parse the statements on masking policies and row access policies.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/parse_type.h"

#include "base/catalog.h"
#include "ddl/grammar/grammar.h"
#include "ddl/grammar/policy.h"

static void
parse_name(DtParser *parser, const char *noun)
{
	DtCommand *command = parser->command;

	(void) dt_syntax_take(parser, noun);
	if (command->kind == DT_COMMAND_CREATE)
		dt_parse_if_not_exists(parser);
	else
		command->missing_ok = dt_syntax_take(parser, "if exists");
	command->names = list_make1(dt_syntax_new_table_name(parser));
}

static bool
at_end_of_type(const DtParser *parser)
{
	static const char *const followers[] = {",", ")", "->", NULL};

	return dt_syntax_at_any(parser, followers) || dt_syntax_at_end(parser);
}

/* In either dialect it may have Snowflake's name, such as STRING. */
static TypeName *
parse_type(DtParser *parser)
{
	int start = dt_syntax_location(parser);
	TypeName *type;

	if (!dt_syntax_at_name(parser))
		dt_syntax_error(parser, "a type");
	type = dt_parse_type(parser, at_end_of_type);
	if (dt_syntax_is_snowflake(parser) || list_length(type->names) > 1 ||
		OidIsValid(LookupTypeNameOid(NULL, type, true)))
		return type;
	return dt_parse_snowflake_type(parser, start);
}

/* The options after a body are told from a comparison in it by the token before them. */
static bool
at_end_of_body(const DtParser *parser)
{
	static const char *const options[] = {"comment =", "exempt_other_policies =", NULL};
	static const char *const before_operand[] = {"and", "or", "not", "when", "then", "else", NULL};
	static const char *const closing[] = {")", "]", NULL};
	int previous = parser->next - 1;

	if (!dt_syntax_at_any(parser, options))
		return dt_syntax_at_end(parser);
	if (dt_syntax_peek(parser, -1)->kind == DT_TOKEN_SYMBOL)
		return dt_lexer_match_any(parser->statement, previous, closing);
	return !dt_lexer_match_any(parser->statement, previous, before_operand);
}

/* Policies are written with these in either dialect.  Returns the name of ours, or NULL. */
static const char *
role_function(const DtParser *parser)
{
	static const char *const names[] = {"current_role (", "current_user (", "invoker_role (", NULL};
	static const char *const tests[] = {"is_role_in_session (",
										"is_granted_to_invoker_role (",
										NULL};

	if (dt_syntax_is_snowflake(parser) || dt_lexer_match(parser->statement, parser->next - 1, "."))
		return NULL;
	if (dt_syntax_at_any(parser, names))
		return DT_SCHEMA ".current_role";
	return dt_syntax_at_any(parser, tests) ? DT_SCHEMA ".is_role_in_session" : NULL;
}

/* -> expression */
static void
parse_body(DtParser *parser)
{
	const char *source = parser->command->source;
	StringInfo body = makeStringInfo();
	int copied;

	dt_syntax_expect(parser, "->");
	if (dt_syntax_at_end(parser))
		dt_syntax_error(parser, "an expression");
	copied = dt_syntax_location(parser);
	for (int depth = 0; depth > 0 || !at_end_of_body(parser); parser->next++)
	{
		const DtToken *token = dt_syntax_peek(parser, 0);
		const char *function = role_function(parser);

		depth += dt_syntax_at(parser, "(") - dt_syntax_at(parser, ")");
		if (depth < 0 || dt_syntax_at_end(parser))
			dt_syntax_error(parser, depth < 0 ? "the end of the statement" : "\")\"");
		appendBinaryStringInfo(body,
							   source + copied,
							   (function != NULL ? token->start : token->end) - copied);
		appendStringInfoString(body, function != NULL ? function : "");
		copied = token->end;
	}
	parser->command->policy->body = body->data;
}

static void
parse_options(DtParser *parser)
{
	while (!dt_syntax_at_end(parser))
	{
		dt_parse_option(parser, "COMMENT = 'text'");
		dt_syntax_take(parser, ",");
	}
}

static void
parse_create(DtParser *parser, const char *noun)
{
	DtCommand *command = parser->command;

	dt_parse_begin_create(parser);
	parse_name(parser, noun);
	dt_syntax_expect(parser, "as");
	dt_syntax_expect(parser, "(");
	do
	{
		DtColumn *parameter = palloc0(sizeof(DtColumn));

		parameter->name = dt_syntax_name(parser);
		parameter->type = parse_type(parser);
		command->columns = lappend(command->columns, parameter);
	} while (dt_syntax_take(parser, ","));
	dt_syntax_expect(parser, ")");
	dt_syntax_expect(parser, "returns");
	command->policy->result_type = parse_type(parser);
	parse_body(parser);
	parse_options(parser);
}

static void
parse_alter(DtParser *parser, const char *noun)
{
	DtCommand *command = parser->command;
	int start;

	command->kind = DT_COMMAND_SET;
	parse_name(parser, noun);
	start = dt_syntax_location(parser);
	if (dt_syntax_take(parser, "rename to"))
	{
		command->kind = DT_COMMAND_RENAME;
		command->new_name = dt_syntax_new_table_name(parser);
	}
	else if (dt_syntax_take(parser, "owner"))
	{
		(void) dt_parse_begin_grant(parser, true, OBJECT_FUNCTION);
		(void) dt_parse_grantees(parser);
		if (list_length(command->grant->grantees) > 1 || command->grant->grant_option)
			dt_syntax_error(parser, "one role");
		command->kind = DT_COMMAND_SET;
		command->policy->new_owner = linitial(command->grant->grantees);
	}
	else if (dt_syntax_take(parser, "set body"))
		parse_body(parser);
	else if (dt_syntax_take(parser, "unset comment"))
		dt_command_add_option(command, "comment", NULL, start);
	else if (dt_syntax_take(parser, "set") && !dt_syntax_at_end(parser))
		parse_options(parser);
	else
		dt_syntax_error(parser, "RENAME TO, OWNER TO, SET BODY, SET COMMENT or UNSET COMMENT");
}

static void
parse_grant(DtParser *parser, const char *noun, bool is_grant)
{
	static const char *const privileges[] = {"apply on", "all on", "all privileges on", NULL};
	int length;

	(void) dt_parse_begin_grant(parser, is_grant, OBJECT_FUNCTION);
	length = dt_lexer_match_any(parser->statement, parser->next, privileges);
	if (length == 0)
		dt_syntax_error(parser, "APPLY, the only privilege on a policy");
	parser->next += length;
	parse_name(parser, noun);
	(void) dt_parse_grantees(parser);
}

void
dt_parse_policy(DtParser *parser)
{
	DtCommand *command = parser->command;
	const char *noun = dt_policy_kind_name(dt_command_policy_kind(command));

	command->policy = palloc0(sizeof(DtPolicyText));
	if (dt_syntax_take(parser, "create"))
		parse_create(parser, noun);
	else if (dt_syntax_take(parser, "alter"))
		parse_alter(parser, noun);
	else if (dt_syntax_take(parser, "drop"))
	{
		command->kind = DT_COMMAND_DROP;
		parse_name(parser, noun);
	}
	else if (dt_syntax_take(parser, "desc") || dt_syntax_take(parser, "describe"))
	{
		command->kind = DT_COMMAND_DESCRIBE;
		parse_name(parser, noun);
	}
	else if (dt_syntax_take(parser, "show masking policies") ||
			 dt_syntax_take(parser, "show row access policies"))
		dt_parse_show_filters(parser);
	else if (dt_syntax_take(parser, "grant"))
		parse_grant(parser, noun, true);
	else if (dt_syntax_take(parser, "revoke"))
		parse_grant(parser, noun, false);
}
