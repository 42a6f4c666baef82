/*
 * names.c
 *		The names of the sources in a definition's text, and their former names.
 *
 * Printing a query anew locks all its sources, so two transactions that each
 * renamed one would deadlock.  The text is edited instead.  A source is known by
 * its position there, which keeps two apart while they exchange their names.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "binding/anchor.h"
#include "binding/names.h"
#include "catalog/settings.h"

#define MAX_FORMER_NAMES 8 /* for each source */

typedef struct Mentions
{
	List *sources; /* RangeVars */
	List *types;   /* TypeNames */
} Mentions;

/* A name without a schema is that of a WITH query, or of something built in. */
static bool
mentions_walker(Node *node, Mentions *mentions)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeVar) && ((RangeVar *) node)->schemaname != NULL)
		mentions->sources = lappend(mentions->sources, node);
	else if (IsA(node, TypeName) && list_length(((TypeName *) node)->names) == 2)
		mentions->types = lappend(mentions->types, node);
	return raw_expression_tree_walker(node, mentions_walker, mentions);
}

int
dt_names_compare_locations(const ListCell *a, const ListCell *b)
{
	return exprLocation(lfirst(a)) - exprLocation(lfirst(b));
}

static Mentions
find_mentions(const char *text)
{
	Mentions mentions = {0};
	DtSavedUser saved;
	List *statements;

	dt_settings_enter_canonical(&saved);
	statements = raw_parser(text, RAW_PARSE_DEFAULT);
	dt_settings_leave(&saved);
	if (statements != NIL && IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		mentions_walker(linitial_node(RawStmt, statements)->stmt, &mentions);
	list_sort(mentions.sources, dt_names_compare_locations);
	list_sort(mentions.types, dt_names_compare_locations);
	return mentions;
}

List *
dt_names_sources(const DtDefinition *definition)
{
	return find_mentions(definition->query).sources;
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
	return strcmp(a->schemaname, b->schemaname) == 0 && strcmp(a->relname, b->relname) == 0;
}

char *
dt_names_splice(const char *text, int location, const char *replacement)
{
	const char *end = text + location;
	bool quoted = false;

	for (; *end != '\0'; end++)
	{
		quoted ^= *end == '"';
		if (!quoted && !isalnum((unsigned char) *end) && !IS_HIGHBIT_SET(*end) &&
			strchr("\"._$", *end) == NULL)
			break;
	}
	return psprintf("%s%s%s", pnstrdup(text, location), replacement, end);
}

/* A cast of a whole row names the source as a type. */
static char *
replace_row_type(char *text, const RangeVar *old, const char *replacement)
{
	List *types = find_mentions(text).types;

	for (int i = list_length(types) - 1; i >= 0; i--)
	{
		TypeName *type = list_nth(types, i);

		if (type->location >= 0 && dt_names_equal(makeRangeVarFromNameList(type->names), old))
			text = dt_names_splice(text, type->location, replacement);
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
		dt_names_splice(definition->query,
						old->location,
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
	ListCell *cell;

	foreach(cell, definition->former_names)
	{
		DtFormerName *former = lfirst(cell);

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

typedef struct Search
{
	DtDefinition *definition;
	RangeVar *missing;
} Search;

static void
find_missing(void *arg)
{
	Search *search = arg;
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
	Search search = {OidIsValid(dt_anchor_find(relid)) ? NULL : dt_definition_load(relid)};

	if (search.definition != NULL)
		(void) dt_attempt_unless_transient(find_missing, &search);
	return search.missing;
}
