/*
 * grant.c
 *		Parse GRANT and REVOKE.
 */
#include "postgres.h"

#include "catalog/privileges.h"
#include "ddl/grammar/grammar.h"

static AccessPriv *
add_table_privilege(GrantStmt *stmt, char *name)
{
	AccessPriv *privilege = makeNode(AccessPriv);

	privilege->priv_name = name;
	stmt->privileges = lappend(stmt->privileges, privilege);
	return privilege;
}

/* MONITOR | OPERATE | ALL [PRIVILEGES] | {SELECT | REFERENCES | TRIGGER} [(column, ...)] */
static void
parse_privilege(DtParser *parser)
{
	DtCommand *command = parser->command;
	AccessPriv *privilege;

	if (dt_syntax_take(parser, "monitor"))
		command->privileges = lappend_int(command->privileges, DT_PRIVILEGE_MONITOR);
	else if (dt_syntax_take(parser, "operate"))
		command->privileges = lappend_int(command->privileges, DT_PRIVILEGE_OPERATE);
	else if (dt_syntax_take(parser, "all privileges") || dt_syntax_take(parser, "all"))
	{
		command->privileges = list_make2_int(DT_PRIVILEGE_MONITOR, DT_PRIVILEGE_OPERATE);
		add_table_privilege(command->grant, "select");

		/* Nothing may stay behind, but TRIGGER is too strong to give without naming it. */
		if (!command->grant->is_grant)
		{
			add_table_privilege(command->grant, "references");
			add_table_privilege(command->grant, "trigger");
		}
	}
	else if (dt_syntax_at(parser, "ownership"))
		dt_command_refuse(command,
						  dt_syntax_location(parser),
						  "the OWNERSHIP privilege",
						  "Use ALTER TABLE ... OWNER TO.");
	else if (dt_syntax_at(parser, "select") || dt_syntax_at(parser, "references") ||
			 dt_syntax_at(parser, "trigger"))
	{
		privilege = add_table_privilege(command->grant, dt_syntax_token_value(parser));
		if (dt_syntax_at(parser, "("))
			privilege->cols = dt_syntax_column_names(parser);
	}
	else
		dt_syntax_error(parser, "SELECT, MONITOR, OPERATE, TRIGGER, REFERENCES or ALL");
}

/* ON {DYNAMIC TABLE | STREAM} name, ... | ON ALL {DYNAMIC TABLES | STREAMS} IN SCHEMA name, ... */
void
dt_parse_granted_relations(DtParser *parser)
{
	DtCommand *command = parser->command;
	bool is_stream = command->object == DT_OBJECT_STREAM;

	dt_syntax_expect(parser, "on");
	if (dt_syntax_at(parser, "future"))
		dt_command_refuse(command,
						  dt_syntax_location(parser),
						  "FUTURE",
						  "For SELECT, use ALTER DEFAULT PRIVILEGES ... ON TABLES.");
	if (dt_syntax_take(parser, is_stream ? "all streams" : "all dynamic tables"))
	{
		dt_syntax_expect(parser, "in");
		dt_syntax_expect(parser, "schema");
		do
			command->schemas = lappend(command->schemas, makeString(dt_syntax_schema_name(parser)));
		while (dt_syntax_take(parser, ","));
		return;
	}
	if (is_stream)
		dt_syntax_expect(parser, "stream");
	else
		dt_syntax_expect_dynamic_table(parser);
	do
		command->names = lappend(command->names, dt_syntax_table_name(parser));
	while (dt_syntax_take(parser, ","));
}

/* [ROLE] {name | PUBLIC | CURRENT_ROLE | CURRENT_USER | SESSION_USER} */
static RoleSpec *
parse_grantee(DtParser *parser)
{
	RoleSpec *role = makeNode(RoleSpec);
	DtTokenKind following = dt_syntax_peek(parser, 1)->kind;

	if (following == DT_TOKEN_WORD || following == DT_TOKEN_QUOTED_NAME)
		dt_syntax_take(parser, "role");
	role->location = dt_syntax_location(parser);
	if (dt_syntax_take(parser, "current_role") || dt_syntax_take(parser, "current_user"))
		role->roletype = ROLESPEC_CURRENT_USER;
	else if (dt_syntax_take(parser, "session_user"))
		role->roletype = ROLESPEC_SESSION_USER;
	else
	{
		role->rolename = dt_syntax_name(parser);
		role->roletype = strcmp(role->rolename, "public") == 0 ? ROLESPEC_PUBLIC : ROLESPEC_CSTRING;
	}
	return role;
}

/* The end of GRANT or REVOKE, from TO or FROM on.  Returns where a grant option would stand. */
int
dt_parse_grantees(DtParser *parser)
{
	GrantStmt *stmt = parser->command->grant;
	int end_location;

	dt_syntax_expect(parser, stmt->is_grant ? "to" : "from");
	do
		stmt->grantees = lappend(stmt->grantees, parse_grantee(parser));
	while (dt_syntax_take(parser, ","));

	end_location = dt_syntax_location(parser);
	if (stmt->is_grant)
		stmt->grant_option = dt_syntax_take(parser, "with grant option");
	else if (dt_syntax_take(parser, "cascade"))
		stmt->behavior = DROP_CASCADE;
	else
		dt_syntax_take(parser, "restrict");
	return end_location;
}

/* The start of GRANT or REVOKE, up to the privileges.  Gives the command its GrantStmt. */
GrantStmt *
dt_parse_begin_grant(DtParser *parser, bool is_grant, ObjectType type)
{
	GrantStmt *stmt = makeNode(GrantStmt);

	stmt->is_grant = is_grant;
	stmt->targtype = ACL_TARGET_OBJECT;
	stmt->objtype = type;
	stmt->grant_option = !is_grant && dt_syntax_take(parser, "grant option for");
	parser->command->kind = is_grant ? DT_COMMAND_GRANT : DT_COMMAND_REVOKE;
	parser->command->grant = stmt;
	return stmt;
}

void
dt_parse_grant(DtParser *parser, bool is_grant)
{
	DtCommand *command = parser->command;
	int start_location = dt_syntax_location(parser);
	GrantStmt *stmt = dt_parse_begin_grant(parser, is_grant, OBJECT_TABLE);
	int end_location;

	do
		parse_privilege(parser);
	while (dt_syntax_take(parser, ","));
	dt_parse_granted_relations(parser);
	end_location = dt_parse_grantees(parser);

	if (stmt->grant_option && command->privileges != NIL)
		dt_command_refuse(command,
						  is_grant ? end_location : start_location,
						  "GRANT OPTION on MONITOR and OPERATE",
						  "Grant the privilege to a role, and ADMIN OPTION on that role.");
}
