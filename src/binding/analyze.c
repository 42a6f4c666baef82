/*
 * analyze.c
 *		Bind a definition's text by name.
 *
 * The printed text means the same in any session, but spells out the casts and
 * operators that suited its columns' types.  If those have changed, the query must
 * mean what its author would get by typing it again.  So we read it as it was typed
 * if that still names the same things, and otherwise loosen the printed text.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "binding/analyze.h"
#include "binding/loosen.h"
#include "binding/mentions.h"
#include "binding/names.h"
#include "binding/query.h"
#include "binding/trust.h"
#include "catalog/settings.h"
#include "compat.h"

/* Dumps hold the digest, so it goes by names, and not by the order of the columns. */
static uint64
digest_column(Oid relid, AttrNumber attnum)
{
	HeapTuple column = SearchSysCacheCopyAttNum(relid, attnum);
	HeapTuple type =
		column != NULL ?
			SearchSysCacheCopy1(TYPEOID,
								ObjectIdGetDatum(
									((Form_pg_attribute) GETSTRUCT(column))->atttypid)) :
			NULL;
	char *description;

	if (type == NULL)
		return 0;
	description = psprintf("%s %s",
						   NameStr(((Form_pg_attribute) GETSTRUCT(column))->attname),
						   NameStr(((Form_pg_type) GETSTRUCT(type))->typname));
	return hash_bytes_extended((unsigned char *) description, (int) strlen(description), 0);
}

static bool
digest_columns(Node *node, uint64 *digest)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, digest_columns, digest);
	foreach(cell, ((Query *) node)->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);
		Bitmapset *columns = rte->rtekind == RTE_RELATION ?
								 dt_selected_columns((Query *) node, rte) :
								 NULL;

		for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
			*digest += digest_column(rte->relid,
									 (AttrNumber) (column + FirstLowInvalidHeapAttributeNumber));
	}
	return query_tree_walker((Query *) node, digest_columns, digest, 0);
}

char *
dt_analyze_column_types(Query *query)
{
	uint64 digest = 0;

	digest_columns((Node *) query, &digest);
	return psprintf("%llx", (unsigned long long) digest);
}

/* One way to read a definition. */
typedef struct Reading
{
	const DtDefinition *definition;
	RawStmt *statement;
	Query *query; /* NULL unless it was read this way */
} Reading;

static void
analyze_statement(void *arg)
{
	Reading *reading = arg;
	Query *query;

	dt_trust_check_constants(reading->definition, reading->statement->stmt);
	query = parse_analyze_fixedparams(reading->statement, "", NULL, 0, NULL);
	dt_binding_check(query);
	dt_trust_check(reading->definition, query);
	reading->query = query;
}

static void
read_printed(void *arg)
{
	Reading *reading = arg;
	DtSavedUser saved;

	reading->statement = dt_mentions_parse(reading->definition->query);
	dt_settings_enter_canonical(&saved);
	analyze_statement(reading);
	dt_settings_leave(&saved);
}

static void
read_loosened(void *arg)
{
	Reading *reading = arg;
	const DtDefinition *definition = reading->definition;
	DtSavedUser saved;

	dt_loosen_enter(definition, &saved);
	reading->statement = dt_loosen_text(definition->query, definition->text, false);
	dt_trust_call_inertly(definition->relid, analyze_statement, reading);
	dt_settings_leave(&saved);
}

/* The relations, columns and functions that a printed text names, whatever their types. */
static List *
outline(RawStmt *statement)
{
	List *relations = dt_mentions_find(statement, T_RangeVar);
	List *columns = dt_mentions_find(statement, T_ColumnRef);
	List *calls = dt_mentions_find(statement, T_FuncCall);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, relations)
	{
		RangeVar *name = lfirst(cell);

		names = lappend(names, makeString(name->schemaname != NULL ? name->schemaname : ""));
		names = lappend(names, makeString(name->relname));
	}
	foreach(cell, columns)
		names = lappend(names, llast(lfirst_node(ColumnRef, cell)->fields));
	foreach(cell, calls)
		names = lappend(names, llast(lfirst_node(FuncCall, cell)->funcname));
	return names;
}

static List *
typed_strings(RawStmt *statement)
{
	List *casts = dt_mentions_find(statement, T_TypeCast);
	ListCell *cell;

	foreach(cell, casts)
	{
		if (dt_mentions_string(lfirst_node(TypeCast, cell)->arg) == NULL)
			casts = foreach_delete_current(casts, cell);
	}
	return casts;
}

/* A constant such as 'today', or a label that was renamed, would now be read differently. */
static bool
constants_agree(RawStmt *before, RawStmt *now)
{
	List *former = typed_strings(before);
	List *present = typed_strings(now);
	ListCell *former_cell;
	ListCell *present_cell;

	if (list_length(former) != list_length(present))
		return true;
	forboth(former_cell, former, present_cell, present)
	{
		TypeCast *a = lfirst(former_cell);
		TypeCast *b = lfirst(present_cell);

		if (equal(a->typeName, b->typeName) && !equal(a->arg, b->arg))
			return false;
	}
	return true;
}

/* Gives a relation that was typed under one of its former names its present one. */
static void
follow_source(RangeVar *name, const DtDefinition *definition)
{
	List *sources = dt_names_sources(definition);
	ListCell *cell;

	foreach(cell, definition->former_names)
	{
		DtFormerName *former = lfirst(cell);
		RangeVar *present;

		if (former->position > list_length(sources) ||
			strcmp(former->name->relname, name->relname) != 0 ||
			(name->schemaname != NULL && !dt_names_equal(former->name, name)))
			continue;
		present = list_nth(sources, former->position - 1);
		if (name->alias == NULL)
			name->alias = makeAlias(name->relname, NIL);
		name->schemaname = present->schemaname;
		name->relname = present->relname;
		return;
	}
}

/* Returns false if it names another relation, which analysis might have to wait for. */
static bool
follow_sources(Reading *reading)
{
	List *sources = dt_names_relations(reading->definition);
	List *names = dt_mentions_find(reading->statement, T_RangeVar);
	ListCell *cell;

	foreach(cell, names)
	{
		Oid relid;

		if (!list_member_oid(sources, RangeVarGetRelid(lfirst(cell), NoLock, true)))
			follow_source(lfirst(cell), reading->definition);
		relid = RangeVarGetRelid(lfirst(cell), NoLock, true);
		if (OidIsValid(relid) && !list_member_oid(sources, relid))
			return false;
	}
	return true;
}

static void
read_as_typed(void *arg)
{
	Reading *reading = arg;
	const DtDefinition *definition = reading->definition;
	Reading typed = {definition, dt_mentions_parse(definition->text)};
	DtSavedUser saved;
	RawStmt *before;
	RawStmt *now;

	dt_settings_enter(definition, &saved);
	dt_settings_apply("transform_null_equals", "off");
	if (follow_sources(&typed))
		dt_trust_call_inertly(definition->relid, analyze_statement, &typed);
	dt_settings_leave(&saved);
	if (typed.query == NULL)
		return;

	before = dt_mentions_parse(definition->query);
	now = dt_mentions_parse(dt_binding_deparse(typed.query));
	if (equal(outline(before), outline(now)) && constants_agree(before, now))
		reading->query = typed.query;
}

static void
describe_binding(void *name)
{
	/* The parser takes a join USING two enum types for a bug, and a bug would fail the migration.
	 */
	if (geterrcode() == ERRCODE_INTERNAL_ERROR)
		errcode(ERRCODE_DATATYPE_MISMATCH);

	/* The position is in a text that the client never sent. */
	errposition(0);
	errcontext("binding the query of dynamic table \"%s\"", (char *) name);
}

static bool
has_same_types(const DtDefinition *definition, Query *query)
{
	return definition->column_types == NULL ||
		   strcmp(definition->column_types, dt_analyze_column_types(query)) == 0;
}

Query *
dt_analyze_definition(const DtDefinition *definition)
{
	ErrorContextCallback context = {error_context_stack,
									describe_binding,
									get_rel_name(definition->relid)};
	Reading printed = {definition};
	Reading other = {definition};
	ErrorData *error = NULL;

	error_context_stack = &context;
	(void) dt_attempt_unless_transient(read_printed, &printed);
	if (printed.query == NULL || !has_same_types(definition, printed.query))
	{
		(void) dt_attempt_unless_transient(read_as_typed, &other);
		if (other.query == NULL)
			error = dt_attempt_unless_transient(read_loosened, &other);
	}
	error_context_stack = context.previous;

	if (error != NULL && printed.query == NULL)
		ReThrowError(error);
	return other.query != NULL ? other.query : printed.query;
}
