/*
 * analyze.c
 *		Bind a definition's text by name.
 *
 * The printed text means the same in any session, but spells out the casts and
 * operators that suited its columns' types.  If those have changed, the query must
 * mean what its author would get by typing it again.  So we read it as it was typed
 * if that still names the same things, and otherwise read the printed text
 * without the casts that its author had left out.
 *
 * What was printed for a query in Snowflake's dialect is a translation, and depends on
 * the types all through.  It serves only while the columns keep their classes and scales.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "binding/analyze.h"
#include "binding/having.h"
#include "binding/implied.h"
#include "binding/names.h"
#include "binding/query.h"
#include "binding/trust.h"
#include "catalog/settings.h"
#include "compat.h"

/* Dumps hold the digests, so they go by names, and not by the order of the columns. */
typedef struct Digests
{
	DtDialect dialect;
	uint64 types;
	uint64 classes;
} Digests;

/* For Snowflake's dialect, the digest of the classes follows that of the types. */
#define CLASSES_SEPARATOR ':'

static uint64
digest_column(Form_pg_attribute column, const char *type)
{
	char *description = psprintf("%s %s", NameStr(column->attname), type);

	return hash_bytes_extended((unsigned char *) description, (int) strlen(description), 0);
}

static void
add_column(Digests *digests, Oid relid, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCacheCopyAttNum(relid, attnum);
	Form_pg_attribute column = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;
	HeapTuple type = column != NULL ?
						 SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(column->atttypid)) :
						 NULL;

	if (type == NULL)
		return;
	digests->types += digest_column(column, NameStr(((Form_pg_type) GETSTRUCT(type))->typname));
	if (digests->dialect == DT_DIALECT_SNOWFLAKE)
		digests->classes += digest_column(column, dt_snowflake_column_class(column));
}

static bool
digest_columns(Node *node, Digests *digests)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, digest_columns, digests);
	foreach_ptr(RangeTblEntry, rte, ((Query *) node)->rtable)
	{
		Bitmapset *columns = rte->rtekind == RTE_RELATION ?
								 dt_selected_columns((Query *) node, rte) :
								 NULL;

		for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
			add_column(digests,
					   rte->relid,
					   (AttrNumber) (column + FirstLowInvalidHeapAttributeNumber));
	}
	return query_tree_walker((Query *) node, digest_columns, digests, 0);
}

char *
dt_analyze_column_types(Query *query, DtDialect dialect)
{
	Digests digests = {dialect};
	char *types;

	digest_columns((Node *) query, &digests);
	types = psprintf("%llx", (unsigned long long) digests.types);
	if (dialect == DT_DIALECT_POSTGRESQL)
		return types;
	return psprintf("%s%c%llx", types, CLASSES_SEPARATOR, (unsigned long long) digests.classes);
}

static const char *
classes_of(const char *column_types)
{
	const char *classes = column_types != NULL ? strchr(column_types, CLASSES_SEPARATOR) : NULL;

	return classes != NULL ? classes : "";
}

void
dt_analyze_note_retyped(DtDefinition *definition)
{
	definition->column_types = psprintf("changed%s", classes_of(definition->column_types));
}

/* One way to read a definition. */
typedef struct Reading
{
	const DtDefinition *definition;
	RawStmt *statement;
	Query *query;				 /* NULL unless it was read this way */
	DtSnowflakeQuery *snowflake; /* to be translated, in place of a statement */
} Reading;

static void
analyze_statement(void *arg)
{
	Reading *reading = arg;
	Query *query;

	if (reading->snowflake != NULL)
		reading->statement = dt_snowflake_translate(reading->snowflake);
	dt_trust_check_constants(reading->definition, reading->statement->stmt);
	query = dt_having_analyze(reading->statement, "");
	dt_binding_check(query);
	dt_trust_check(reading->definition, query);
	reading->query = query;
}

static void
read_printed(void *arg)
{
	Reading *reading = arg;
	DtSavedUser saved;

	reading->statement = dt_names_parse(reading->definition->query);
	dt_settings_enter_canonical(&saved);
	analyze_statement(reading);
	dt_settings_leave(&saved);
}

static void
read_stripped(void *arg)
{
	Reading *reading = arg;
	const DtDefinition *definition = reading->definition;
	DtSavedUser saved;

	dt_implied_enter_settings(definition, &saved);
	reading->statement = dt_implied_strip(definition->query, definition->text, false);
	dt_trust_forbid_execution(definition->relid, analyze_statement, reading);
	dt_settings_leave(&saved);
}

/* The relations, columns and functions that a printed text names, whatever their types. */
static List *
outline(RawStmt *statement, bool with_calls)
{
	List *relations = dt_names_find(statement, T_RangeVar);
	List *columns = dt_names_find(statement, T_ColumnRef);
	List *calls = with_calls ? dt_names_find(statement, T_FuncCall) : NIL;
	List *names = NIL;

	foreach_ptr(RangeVar, name, relations)
	{
		names = lappend(names, makeString(name->schemaname != NULL ? name->schemaname : ""));
		names = lappend(names, makeString(name->relname));
	}
	foreach_node(ColumnRef, column, columns)
		names = lappend(names, llast(column->fields));
	foreach_node(FuncCall, call, calls)
		names = lappend(names, llast(call->funcname));
	return names;
}

static bool
is_translator_function(const FuncCall *call)
{
	return list_length(call->funcname) == 1 ||
		   strcmp(strVal(linitial(call->funcname)), DT_SNOWFLAKE_SCHEMA) == 0;
}

/* Other types are translated to other functions of ours, which repeat their arguments or not. */
static List *
translation_outline(RawStmt *statement)
{
	List *names = list_concat_unique(NIL, outline(statement, false));

	foreach_node(FuncCall, call, dt_names_find(statement, T_FuncCall))
	{
		if (call->funcformat == COERCE_EXPLICIT_CALL && !is_translator_function(call))
			names = list_append_unique(names, call->funcname);
	}
	return names;
}

static List *
typed_strings(RawStmt *statement, bool with_builtin)
{
	List *casts = dt_names_find(statement, T_TypeCast);
	ListCell *cell;

	foreach(cell, casts)
	{
		TypeCast *cast = lfirst_node(TypeCast, cell);

		if (dt_names_string(cast->arg) == NULL ||
			(!with_builtin && dt_implied_is_builtin(cast->typeName)))
			casts = foreach_delete_current(casts, cell);
	}
	return casts;
}

/* A constant such as 'today', or a label that was renamed, would now be read differently. */
static bool
constants_agree(RawStmt *before, RawStmt *now, bool with_builtin)
{
	List *former = typed_strings(before, with_builtin);
	List *present = typed_strings(now, with_builtin);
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

/* A translation has constants of its own, such as formats, which depend on the types. */
static bool
means_the_same(RawStmt *before, RawStmt *now, DtDialect dialect)
{
	if (dialect == DT_DIALECT_SNOWFLAKE)
		return equal(translation_outline(before), translation_outline(now)) &&
			   constants_agree(before, now, false);
	return equal(outline(before, true), outline(now, true)) && constants_agree(before, now, true);
}

/* Gives a relation that was typed under one of its former names its present one. */
static void
follow_source(RangeVar *name, const DtDefinition *definition)
{
	List *sources = dt_names_sources(definition);

	foreach_ptr(DtFormerName, former, definition->former_names)
	{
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
	List *names = reading->snowflake != NULL ? reading->snowflake->tables :
											   dt_names_find(reading->statement, T_RangeVar);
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

DtSnowflakeQuery *
dt_analyze_parse_snowflake(const DtDefinition *definition, const char *text)
{
	DtSnowflakeQuery *query = dt_snowflake_parse(text, 0, (int) strlen(text));
	HeapTuple tuple;

	for (int attnum = 1; (tuple = SearchSysCacheCopy2(ATTNUM,
													  ObjectIdGetDatum(definition->relid),
													  Int16GetDatum(attnum))) != NULL;
		 attnum++)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);
		bool is_typed = list_member_int(definition->typed_columns, list_length(query->types) + 1);

		if (!column->attisdropped)
			query->types = lappend_oid(query->types, is_typed ? column->atttypid : InvalidOid);
	}
	return query;
}

static void
read_as_typed(void *arg)
{
	Reading *reading = arg;
	const DtDefinition *definition = reading->definition;
	Reading typed = {definition};
	DtSavedUser saved;
	RawStmt *before;
	RawStmt *now;

	dt_settings_enter(definition, &saved);
	dt_settings_apply("transform_null_equals", "off");
	if (definition->dialect == DT_DIALECT_SNOWFLAKE)
		typed.snowflake = dt_analyze_parse_snowflake(definition, definition->text);
	else
		typed.statement = dt_names_parse(definition->text);
	if (follow_sources(&typed))
		dt_trust_forbid_execution(definition->relid, analyze_statement, &typed);
	dt_settings_leave(&saved);
	if (typed.query == NULL)
		return;

	before = dt_names_parse(definition->query);
	now = dt_names_parse(dt_binding_deparse(typed.query));
	if (means_the_same(before, now, definition->dialect))
		reading->query = typed.query;
}

/* For when the text can no longer be translated to what it named. */
static void
read_former_translation(void *arg)
{
	Reading *reading = arg;
	Reading printed = {reading->definition};

	read_printed(&printed);
	if (strcmp(classes_of(reading->definition->column_types),
			   classes_of(dt_analyze_column_types(printed.query, DT_DIALECT_SNOWFLAKE))) != 0)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the query cannot be translated again for the new types of its columns"),
				errdetail(
					"Its text does not suit those types, or no longer names the same columns."),
				errhint(DT_REDEFINE_HINT));
	reading->query = printed.query;
}

static void
describe_binding(void *name)
{
	/* The parser calls a join USING two enum types a bug, and a bug would fail the migration. */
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
		   strcmp(definition->column_types, dt_analyze_column_types(query, definition->dialect)) ==
			   0;
}

Query *
dt_analyze_definition(const DtDefinition *definition, bool *as_printed)
{
	ErrorContextCallback context = {error_context_stack,
									describe_binding,
									get_rel_name(definition->relid)};
	Reading printed = {definition};
	Reading other = {definition};
	bool is_translated = definition->dialect == DT_DIALECT_SNOWFLAKE;
	ErrorData *error = NULL;

	error_context_stack = &context;
	(void) dt_attempt_unless_transient(read_printed, &printed);
	if (printed.query == NULL || !has_same_types(definition, printed.query))
	{
		(void) dt_attempt_unless_transient(read_as_typed, &other);
		if (other.query == NULL)
			error = dt_attempt_unless_transient(is_translated ? read_former_translation :
																read_stripped,
												&other);
	}
	error_context_stack = context.previous;

	if (error != NULL && (printed.query == NULL || is_translated))
		ReThrowError(error);
	*as_printed = other.query == NULL && definition->column_types != NULL &&
				  has_same_types(definition, printed.query);
	return other.query != NULL ? other.query : printed.query;
}
