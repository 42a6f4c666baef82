/*
 * inspect.c
 *		Find what else decides an expression's value, besides its arguments.
 *
 * What can be changed by DDL goes into a digest, so that a refresh notices.
 * What can change by itself makes the expression unstable.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/passes/dependencies.h"
#include "compiler/passes/inspect.h"
#include "compiler/passes/normalize.h"
#include "compiler/tree/clock.h"

/*
 * Built-in functions that are STABLE only because they read settings, which a
 * refresh restores, or the names within a type, which we digest.  A "*" stands
 * for any ending.
 */
/* clang-format off */
static const char *const repeatable_functions[] = {
	/* dates and times */
	"date", "date_*", "extract", "generate_series", "in_range", "interval_*", "make_timestamptz",
	"overlaps", "time", "time_in", "timestamp", "timestamp_*", "timestamptz", "timestamptz_*",
	"timetz", "timezone", "to_date", "to_timestamp",
	/* text */
	"anytextcat", "array_to_string", "concat", "concat_ws", "convert*", "format", "length",
	"quote_literal", "quote_nullable", "textanycat", "to_char", "to_number",
	/* input and output */
	"array_in", "array_out", "cash_*", "domain_in", "enum_in", "enum_out", "money", "multirange_in",
	"multirange_out", "numeric", "range_in", "range_out", "record_in", "record_out", "xml", "xml_*",
	/* JSON */
	"array_to_json", "json_*", "jsonb_*", "row_to_json", "to_json", "to_jsonb",
	/* text search */
	"phraseto_tsquery", "plainto_tsquery", "to_tsquery", "to_tsvector", "ts_headline", "ts_match_*",
	"websearch_to_tsquery"};
/* clang-format on */

#define CLOCK_REMEDY                                                                               \
	"Read the time only in a filter, such as at > now() - interval '1 day', or round it, "         \
	"as CURRENT_DATE and date_trunc('hour', now()) do."

typedef struct Inspector
{
	DtInspection *result;
	DtReferences references;
	bool prints;	 /* the node at hand turns values into text or back */
	bool whole_rows; /* the whole row of a FROM item without a row type has been read */
} Inspector;

static bool inspect_function(Oid function, void *arg);

void
dt_inspect_number(DtInspection *inspection, uint64 number)
{
	inspection->digest = hash_combine64(inspection->digest, number);
}

static void
note_unstable(DtInspection *inspection, const char *construct, const char *remedy)
{
	if (inspection->unstable == NULL)
		inspection->unstable = dt_obstacle(construct, remedy);
}

static bool
is_repeatable(Form_pg_proc proc)
{
	/* A time with a zone takes its offset from today's date. */
	if (proc->oid >= FirstNormalObjectId || proc->provolatile != PROVOLATILE_STABLE ||
		(proc->prorettype == TIMETZOID && proc->oid != F_TIMETZ_TIMESTAMPTZ))
		return false;

	for (int i = 0; i < lengthof(repeatable_functions); i++)
	{
		const char *pattern = repeatable_functions[i];
		size_t length = strlen(pattern);

		if (strncmp(NameStr(proc->proname),
					pattern,
					pattern[length - 1] == '*' ? length - 1 : length + 1) == 0)
			return true;
	}
	return false;
}

/* An aggregate is marked IMMUTABLE whatever its functions are. */
static void
inspect_aggregate(Inspector *inspector, Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Form_pg_aggregate form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	inspect_function(form->aggtransfn, inspector);
	if (OidIsValid(form->aggfinalfn))
		inspect_function(form->aggfinalfn, inspector);
	ReleaseSysCache(tuple);
}

static const char *
function_remedy(Form_pg_proc proc)
{
	if (dt_clock_is_function(proc->oid))
		return CLOCK_REMEDY;

	/* A function is VOLATILE unless its author says otherwise. */
	if (proc->oid >= FirstNormalObjectId && proc->prolang != ClanguageId)
		return "If the function's result depends only on its arguments, mark it IMMUTABLE.";
	return NULL;
}

static bool
inspect_function(Oid function, void *arg)
{
	Inspector *inspector = arg;
	DtInspection *result = inspector->result;
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc proc;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	proc = (Form_pg_proc) GETSTRUCT(tuple);

	if (is_repeatable(proc))
		inspector->prints = true;
	else if (proc->provolatile != PROVOLATILE_IMMUTABLE)
		note_unstable(result,
					  psprintf("function %s, which is %s",
							   format_procedure(function),
							   proc->provolatile == PROVOLATILE_STABLE ? "STABLE" : "VOLATILE"),
					  function_remedy(proc));

	if (proc->prokind == PROKIND_AGGREGATE)
		inspect_aggregate(inspector, function);
	ReleaseSysCache(tuple);
	return false;
}

/* How a value prints can depend on the names in its type, or on any object's name. */
static void
inspect_printed_type(Inspector *inspector, Oid type)
{
	Oid output_function;
	bool is_varlena;

	check_stack_depth();
	dt_references_add_printed(&inspector->references, type);
	type = getBaseType(type);
	if (type_is_enum(type) || get_typtype(type) == TYPTYPE_COMPOSITE)
		inspector->result->printed = list_append_unique_oid(inspector->result->printed, type);

	if (type_is_array(type))
		inspect_printed_type(inspector, get_element_type(type));
	else if (type_is_multirange(type))
		inspect_printed_type(inspector, get_multirange_range(type));
	else if (type_is_range(type))
		inspect_printed_type(inspector, get_range_subtype(type));
	else if (get_typtype(type) == TYPTYPE_COMPOSITE)
	{
		TupleDesc columns = lookup_rowtype_tupdesc_copy(type, -1);

		for (int i = 0; i < columns->natts; i++)
		{
			Form_pg_attribute column = TupleDescAttr(columns, i);

			if (!column->attisdropped)
				inspect_printed_type(inspector, column->atttypid);
		}
	}
	else if (get_typtype(type) == TYPTYPE_BASE && type != REGCONFIGOID)
	{
		getTypeOutputInfo(type, &output_function, &is_varlena);
		inspect_function(output_function, inspector);
	}
}

static bool
inspect_printed_value(Node *node, Inspector *inspector)
{
	if (node == NULL || IsA(node, SortGroupClause) || IsA(node, Query))
		return false;
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, CaseWhen))
		return expression_tree_walker(node, inspect_printed_value, inspector);

	/* ERROR ON ERROR and ERROR ON EMPTY have no value. */
	if (OidIsValid(exprType(node)))
		inspect_printed_type(inspector, exprType(node));
	return false;
}

/* Where an anonymous row is printed its type says nothing, so we look where it is made. */
static void
inspect_anonymous_row(Inspector *inspector, Node *node)
{
	TupleDesc fields;

	if (!(IsA(node, Var) || IsA(node, RowExpr) || IsA(node, FuncExpr)) ||
		exprType(node) != RECORDOID)
		return;
	if (IsA(node, Var))
		inspector->whole_rows |= ((Var *) node)->varattno == InvalidAttrNumber;
	else if (IsA(node, RowExpr))
		inspect_printed_value((Node *) ((RowExpr *) node)->args, inspector);
	else if ((fields = get_expr_result_tupdesc(node, true)) != NULL)
		for (int i = 0; i < fields->natts; i++)
			inspect_printed_type(inspector, TupleDescAttr(fields, i)->atttypid);
}

/* It is rare enough that we do not ask whose whole row was read. */
static void
inspect_whole_rows(Inspector *inspector, Query *query)
{
	foreach_ptr(RangeTblEntry, rte, query->rtable)
	{
		List *columns;

		if (rte->rtekind == RTE_RELATION)
			continue;
		dt_expand_rte(rte, foreach_current_index(rte) + 1, false, NULL, &columns);
		inspect_printed_value((Node *) columns, inspector);
	}
}

/* As in 'now'::text::timestamptz, which reads the clock at each run. */
static bool
parses_the_clock(Node *node)
{
	static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
	CoerceViaIO *cast = (CoerceViaIO *) node;
	Const *literal;
	char *string;
	char category;
	bool preferred;

	if (!IsA(node, CoerceViaIO) || !IsA(cast->arg, Const))
		return false;
	literal = (Const *) cast->arg;
	get_type_category_preferred(cast->resulttype, &category, &preferred);
	if (category != TYPCATEGORY_DATETIME || literal->constisnull || literal->constlen != -1)
		return false;

	string = TextDatumGetCString(literal->constvalue);
	string = asc_tolower(string, strlen(string));
	for (int i = 0; i < lengthof(words); i++)
		if (strstr(string, words[i]) != NULL)
			return true;
	return false;
}

/* The owner, whose name is digested. */
static bool
is_current_user(Node *node)
{
	SQLValueFunction *value = (SQLValueFunction *) node;

	return IsA(node, SQLValueFunction) &&
		   (value->op == SVFOP_CURRENT_USER || value->op == SVFOP_CURRENT_ROLE ||
			value->op == SVFOP_USER || value->op == SVFOP_SESSION_USER);
}

/* What varies by itself without being a call to a function. */
static void
inspect_construct(DtInspection *inspection, Node *node)
{
	if (is_current_user(node))
		return;
	if (IsA(node, SQLValueFunction) && exprType(node) == NAMEOID)
		note_unstable(inspection,
					  psprintf("%s, which depends on the session",
							   deparse_expression(node, NIL, false, false)),
					  NULL);
	else if (IsA(node, SQLValueFunction))
		note_unstable(inspection, "the current date or time", CLOCK_REMEDY);
	else if (parses_the_clock(node))
		note_unstable(inspection,
					  "a string that stands for the current date or time",
					  "Write now() or CURRENT_DATE instead.");
	else if (IsA(node, TableSampleClause))
		note_unstable(inspection, "TABLESAMPLE", NULL);
	else if (IsA(node, Var) && ((Var *) node)->varattno < 0)
		note_unstable(inspection, "a system column", NULL);
}

static bool
inspect_node(Node *node, Inspector *inspector)
{
	if (node == NULL)
		return false;
	CHECK_FOR_INTERRUPTS();
	if (IsA(node, Query))
	{
		query_tree_walker((Query *) node, inspect_node, inspector, 0);
		if (inspector->whole_rows)
			inspect_whole_rows(inspector, (Query *) node);
		return false;
	}

	inspect_construct(inspector->result, node);
	inspect_anonymous_row(inspector, node);
	inspector->prints = IsA(node, XmlExpr) || dt_is_sql_json(node);
	check_functions_in_node(node, inspect_function, inspector);
	if (inspector->prints)
	{
		inspect_printed_type(inspector, exprType(node));
		expression_tree_walker(node, inspect_printed_value, inspector);
	}
	return expression_tree_walker(node, inspect_node, inspector);
}

void
dt_inspect(DtInspection *inspection, Node *node)
{
	Inspector inspector = {inspection};
	DtReferences *references = &inspector.references;

	inspect_node(node, &inspector);
	dt_references_add(references, node);
	if (OidIsValid(references->clock_reader))
		note_unstable(
			inspection,
			psprintf("function %s, which reads the current date or time",
					 format_procedure(references->clock_reader)),
			"Pass the time to the function as an argument, and call it only in a filter.");
	if (OidIsValid(references->opaque))
		note_unstable(
			inspection,
			psprintf("function %s, which builds queries as it runs",
					 format_procedure(references->opaque)),
			"Write its queries out in SQL or PL/pgSQL, so that their tables can be followed.");

	inspection->digest = dt_digest_string(inspection->digest, nodeToString(dt_normalize(node)));
	inspection->digest = dt_digest_references(inspection->digest, references);
	inspection->functions = list_concat_unique_oid(inspection->functions, references->functions);
	inspection->functions = list_concat_unique_oid(inspection->functions,
												   references->operators_in_c);
	inspection->types = list_concat_unique_oid(inspection->types, references->types);
	inspection->relations = list_concat_unique_oid(inspection->relations, references->relations);
	inspection->settings = list_concat_unique(inspection->settings, references->settings);
	inspection->changes_user |= references->changes_user;
}

DtObstacle *
dt_inspect_obstacle(Node *node)
{
	DtInspection inspection = {0};

	dt_inspect(&inspection, node);
	return inspection.unstable;
}

uint64
dt_inspect_function_digest(Oid function)
{
	DtReferences references = {0};

	dt_references_add_function(&references, function);
	return dt_digest_functions(0, references.functions);
}
