/*
 * names.c
 *		The names and constants in the text of a query, without analyzing it.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/lexer.h"
#include "binding/anchor.h"
#include "binding/names.h"
#include "catalog/settings.h"
#include "compat.h"

static List *
parse_statements(const char *text)
{
	DtSavedUser saved;
	List *statements;

	dt_settings_enter_canonical(&saved);
	statements = raw_parser(text, RAW_PARSE_DEFAULT);
	dt_settings_leave(&saved);
	return statements;
}

RawStmt *
dt_names_parse(const char *text)
{
	List *statements = parse_statements(text);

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
dt_names_find(RawStmt *statement, NodeTag kind)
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
dt_names_spelling(const char *text, Node *mention)
{
	int start;
	int end;

	find_span(text, mention, &start, &end);
	return pnstrdup(text + start, end - start);
}

char *
dt_names_respell(const char *text, Node *mention, const char *spelling)
{
	int start;
	int end;

	find_span(text, mention, &start, &end);
	return psprintf("%s%s%s", pnstrdup(text, start), spelling, text + end);
}

const NodeTag dt_mention_kinds[] = {T_ColumnRef,
									T_FuncCall,
									T_TypeName,
									T_CollateClause,
									T_A_Const};

List *
dt_names_mentions(const char *text, NodeTag kind)
{
	List *found = dt_names_find(dt_names_parse(text), kind);
	List *mentions = NIL;

	foreach_ptr(Node, node, found)
	{
		List *type = IsA(node, TypeName) ? ((TypeName *) node)->names : NIL;

		if (type == NIL ||
			(list_length(type) > 1 && strcmp(strVal(linitial(type)), "pg_catalog") != 0))
			mentions = lappend(mentions, node);
	}
	return mentions;
}

/* Leaves out the expression that it applies to, if any. */
static Node *
name_of(Node *mention)
{
	if (IsA(mention, FuncCall))
		return (Node *) ((FuncCall *) mention)->funcname;
	if (IsA(mention, CollateClause))
		return (Node *) ((CollateClause *) mention)->collname;
	return mention;
}

bool
dt_names_agree(const char *a, const char *b)
{
	if (strcmp(a, b) == 0)
		return true;
	for (int i = 0; i < DT_NUM_MENTION_KINDS; i++)
	{
		List *ours = dt_names_mentions(a, dt_mention_kinds[i]);
		List *theirs = dt_names_mentions(b, dt_mention_kinds[i]);

		if (list_length(ours) != list_length(theirs))
			return false;
		foreach_ptr(Node, mention, ours)
		{
			if (!equal(name_of(mention), name_of(list_nth(theirs, foreach_current_index(mention)))))
				return false;
		}
	}
	return true;
}

char *
dt_names_string(Node *node)
{
	A_Const *constant = (A_Const *) node;

	return IsA(node, A_Const) && !constant->isnull && IsA(&constant->val, String) ?
			   strVal(&constant->val) :
			   NULL;
}

/*
 * The sources' names, and their former names
 *
 * Printing a query anew locks all its sources, so two transactions that each
 * renamed one would deadlock.  The text is edited instead.  A source is known by
 * its position there, which keeps two apart while they exchange their names.
 */

#define MAX_FORMER_NAMES 8 /* for each source */

static int
compare_locations(const ListCell *a, const ListCell *b)
{
	return exprLocation(lfirst(a)) - exprLocation(lfirst(b));
}

/*
 * The RangeVars or TypeNames that have a schema, in the order of the text.  A name
 * without one is that of a WITH query, or of something built in.
 */
static List *
find_qualified(const char *text, NodeTag kind)
{
	List *statements = parse_statements(text);
	List *found = NIL;
	ListCell *cell;

	if (statements != NIL && IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		found = dt_names_find(linitial(statements), kind);
	foreach(cell, found)
	{
		if (kind == T_RangeVar ? lfirst_node(RangeVar, cell)->schemaname == NULL :
								 list_length(lfirst_node(TypeName, cell)->names) != 2)
			found = foreach_delete_current(found, cell);
	}
	list_sort(found, compare_locations);
	return found;
}

List *
dt_names_sources(const DtDefinition *definition)
{
	return find_qualified(definition->query, T_RangeVar);
}

Oid
dt_names_lookup(const RangeVar *name)
{
	return get_relname_relid(name->relname, get_namespace_oid(name->schemaname, true));
}

List *
dt_names_relations(const DtDefinition *definition)
{
	List *sources = dt_names_sources(definition);
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, sources)
	{
		Oid relid = dt_names_lookup(lfirst(cell));

		if (OidIsValid(relid))
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

bool
dt_names_equal(const RangeVar *a, const RangeVar *b)
{
	Assert(a->schemaname != NULL && b->schemaname != NULL);
	return strcmp(a->schemaname, b->schemaname) == 0 && strcmp(a->relname, b->relname) == 0;
}

char *
dt_names_rename_column(char *expressions, const char *old_name, const char *new_name)
{
	char *text;
	List *columns;

	if (expressions == NULL)
		return NULL;
	text = psprintf("SELECT %s", expressions);
	columns = dt_names_find(dt_names_parse(text), T_ColumnRef);
	list_sort(columns, compare_locations);
	for (int i = list_length(columns) - 1; i >= 0; i--)
	{
		ColumnRef *column = list_nth(columns, i);

		if (equal(llast(column->fields), makeString(pstrdup(old_name))))
			text = dt_names_respell(text, (Node *) column, quote_identifier(new_name));
	}
	return text + strlen("SELECT ");
}

/* A cast of a whole row names the source as a type. */
static char *
replace_row_type(char *text, const RangeVar *old, const char *replacement)
{
	List *types = find_qualified(text, T_TypeName);

	for (int i = list_length(types) - 1; i >= 0; i--)
	{
		TypeName *type = list_nth(types, i);

		if (type->location >= 0 && dt_names_equal(makeRangeVarFromNameList(type->names), old))
			text = dt_names_respell(text, (Node *) type, replacement);
	}
	return text;
}

static void
remember_name(DtDefinition *definition, int position, const RangeVar *old, const RangeVar *new)
{
	DtFormerName *latest = palloc(sizeof(DtFormerName));
	bool undoing = old == NULL; /* the names since it last had the new one */
	int count = 1;
	ListCell *cell;

	foreach(cell, definition->former_names)
	{
		DtFormerName *former = lfirst(cell);

		if (former->position != position)
			continue;
		if (undoing || dt_names_equal(former->name, new) || ++count > MAX_FORMER_NAMES)
			definition->former_names = foreach_delete_current(definition->former_names, cell);
		undoing &= !dt_names_equal(former->name, new);
	}
	if (old == NULL)
		return;
	*latest = (DtFormerName){position, makeRangeVar(old->schemaname, old->relname, -1)};
	definition->former_names = lcons(latest, definition->former_names);
}

void
dt_names_change(DtDefinition *definition, int position, const RangeVar *name, bool remember)
{
	RangeVar *old = list_nth(dt_names_sources(definition), position - 1);
	char *qualified = quote_qualified_identifier(name->schemaname, name->relname);

	/* The rest of the text goes on calling it by its old name. */
	definition->query =
		dt_names_respell(definition->query,
						 (Node *) old,
						 old->alias != NULL ?
							 qualified :
							 psprintf("%s %s", qualified, quote_identifier(old->relname)));
	definition->query = replace_row_type(definition->query, old, qualified);
	remember_name(definition, position, remember ? old : NULL, name);
}

List *
dt_names_former(const DtDefinition *definition, int position)
{
	List *names = NIL;

	foreach_ptr(DtFormerName, former, definition->former_names)
	{
		if (former->position == position)
			names = lappend(names, former->name);
	}
	return names;
}

void
dt_names_recover(DtDefinition *definition)
{
	List *sources = dt_names_sources(definition);

	for (int position = 1; position <= list_length(sources); position++)
	{
		List *names = dt_names_former(definition, position);
		ListCell *cell;

		if (OidIsValid(dt_names_lookup(list_nth(sources, position - 1))))
			continue;
		foreach(cell, names)
		{
			Oid relid = dt_names_lookup(lfirst(cell));

			if (OidIsValid(relid) && relid != definition->relid)
			{
				dt_names_change(definition, position, lfirst(cell), true);
				break;
			}
		}
	}
}

typedef struct MissingSearch
{
	DtDefinition *definition;
	RangeVar *missing;
} MissingSearch;

static void
find_missing(void *arg)
{
	MissingSearch *search = arg;
	List *sources;
	ListCell *cell;

	dt_names_recover(search->definition);
	sources = dt_names_sources(search->definition);
	foreach(cell, sources)
	{
		if (search->missing == NULL && !OidIsValid(dt_names_lookup(lfirst(cell))))
			search->missing = lfirst(cell);
	}
}

/* A text written by hand or by another release must not stop the scheduler or a view. */
RangeVar *
dt_names_missing(Oid relid)
{
	MissingSearch search = {OidIsValid(dt_anchor_find(relid)) ? NULL : dt_definition_load(relid)};

	if (search.definition != NULL)
		(void) dt_attempt_unless_transient(find_missing, &search);
	return search.missing;
}
