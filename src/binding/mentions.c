/*
 * mentions.c
 *		The names and constants in the text of a query, without analyzing it.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parser.h"

#include "base/lexer.h"
#include "binding/mentions.h"
#include "catalog/settings.h"

RawStmt *
dt_mentions_parse(const char *text)
{
	DtSavedUser saved;
	List *statements;

	dt_settings_enter_canonical(&saved);
	statements = raw_parser(text, RAW_PARSE_DEFAULT);
	dt_settings_leave(&saved);
	if (list_length(statements) != 1 || !IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a dynamic table must be defined by one SELECT, TABLE or VALUES statement"));
	return linitial(statements);
}

typedef struct Search
{
	NodeTag kind;
	List *found;
} Search;

static bool
collect(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (nodeTag(node) == search->kind)
		search->found = lappend(search->found, node);
	return raw_expression_tree_walker(node, collect, search);
}

List *
dt_mentions_find(RawStmt *statement, NodeTag kind)
{
	Search search = {kind};

	collect(statement->stmt, &search);
	return search.found;
}

static int
location_of(Node *mention)
{
	if (IsA(mention, FuncCall))
		return ((FuncCall *) mention)->location;
	if (IsA(mention, CollateClause))
		return ((CollateClause *) mention)->location;
	return exprLocation(mention);
}

/* One token, and any more that follow after dots. */
static void
find_span(const char *text, Node *mention, int *start, int *end)
{
	int location = location_of(mention);
	int index = IsA(mention, CollateClause) ? 1 : 0;
	DtStatement *rest;
	DtSavedUser saved;

	*start = *end = 0;
	if (location < 0)
		return;
	dt_settings_enter_canonical(&saved);
	rest = dt_lexer_statement_at(text, location);
	dt_settings_leave(&saved);

	*start = dt_lexer_token(rest, index)->start;
	while (dt_lexer_match(rest, index + 1, "."))
		index += 2;
	*end = dt_lexer_token(rest, index)->end;
}

char *
dt_mentions_spelling(const char *text, Node *mention)
{
	int start;
	int end;

	find_span(text, mention, &start, &end);
	return pnstrdup(text + start, end - start);
}

char *
dt_mentions_respell(const char *text, Node *mention, const char *spelling)
{
	int start;
	int end;

	find_span(text, mention, &start, &end);
	return psprintf("%s%s%s", pnstrdup(text, start), spelling, text + end);
}

char *
dt_mentions_string(Node *node)
{
	A_Const *constant = (A_Const *) node;

	return IsA(node, A_Const) && !constant->isnull && IsA(&constant->val, String) ?
			   strVal(&constant->val) :
			   NULL;
}
