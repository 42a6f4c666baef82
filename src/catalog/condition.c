/*
 * condition.c
 *		Conditions on the rows of a dynamic table: its frozen region and its expectations.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/condition.h"
#include "catalog/settings.h"
#include "catalog/trust.h"

static void
describe_clause(void *clause)
{
	/* The position is in a text that the client never sent. */
	errposition(0);
	errcontext("%s", (char *) clause);
}

static Node *
parse(const char *text)
{
	RawStmt *raw = linitial(raw_parser(text, RAW_PARSE_PLPGSQL_EXPR));
	SelectStmt *select = castNode(SelectStmt, raw->stmt);
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = select->targetList;
	if (list_length(select->targetList) != 1 || !equal(select, bare) ||
		linitial_node(ResTarget, select->targetList)->name != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a condition must be one expression"));
	return linitial_node(ResTarget, select->targetList)->val;
}

static bool
check_node(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a condition on the rows of a dynamic table cannot contain a subquery"),
				errhint("Have the query compute what it needs as a column."));
	if (IsA(node, Var) && ((Var *) node)->varattno <= 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("a condition cannot refer to a system column or the whole row"));
	return expression_tree_walker(node, check_node, NULL);
}

/* Its Vars have the table's attribute numbers. */
static Node *
transform(Relation rel, Node *raw)
{
	ParseState *pstate = make_parsestate(NULL);
	Node *expr;

	addNSItemToQuery(pstate,
					 addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, true),
					 false,
					 true,
					 true);
	expr = coerce_to_boolean(pstate, transformExpr(pstate, raw, EXPR_KIND_WHERE), "a condition");
	check_node(expr, NULL);
	assign_expr_collations(pstate, expr);
	free_parsestate(pstate);
	return expr;
}

/* For the checks that are made on the table's query too. */
static Query *
as_query(Node *expr)
{
	Query *query = makeNode(Query);

	query->jointree = makeFromExpr(NIL, expr);
	return query;
}

DtCondition
dt_condition_define(Oid relid, const char *text, const char *clause)
{
	ErrorContextCallback context = {error_context_stack,
									describe_clause,
									psprintf("%s (%s)", clause, text)};
	Relation rel = table_open(relid, AccessShareLock);
	DtCondition condition = {pstrdup(text)};
	DtSavedUser saved;
	Node *expr;

	error_context_stack = &context;
	expr = transform(rel, parse(text));
	dt_trust_check_permanent(as_query(expr));
	error_context_stack = context.previous;

	condition.owners = dt_trust_owners(as_query(expr));
	dt_settings_enter_canonical(&saved);
	condition.sql = deparse_expression(expr,
									   deparse_context_for(RelationGetRelationName(rel), relid),
									   false,
									   false);
	dt_settings_leave(&saved);
	table_close(rel, NoLock);
	return condition;
}

static bool
number_by_position(Node *node, TupleDesc desc)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, number_by_position, desc);
	for (int attnum = var->varattno; attnum > 0; attnum--)
		var->varattno -= TupleDescAttr(desc, attnum - 1)->attisdropped;
	var->varattnosyn = var->varattno;
	return false;
}

Expr *
dt_condition_analyze(Oid relid, const DtCondition *condition, const char *clause)
{
	ErrorContextCallback context = {error_context_stack,
									describe_clause,
									psprintf("%s (%s)", clause, condition->text)};
	DtDefinition trusting = {.relid = relid, .source_owners = condition->owners};
	Relation rel = table_open(relid, AccessShareLock);
	DtSavedUser saved;
	Node *expr;

	error_context_stack = &context;
	dt_settings_enter_canonical(&saved);
	expr = parse(condition->sql);
	dt_trust_check_constants(&trusting, expr);
	expr = transform(rel, expr);
	dt_settings_leave(&saved);
	dt_trust_check(&trusting, as_query(expr));
	error_context_stack = context.previous;

	/* The copy shares no node with itself, and has no locations for a rename to shift. */
	expr = stringToNode(nodeToString(expr));
	number_by_position(expr, RelationGetDescr(rel));
	table_close(rel, NoLock);
	return (Expr *) expr;
}

bool
dt_condition_reads_as_typed(Oid relid, const DtCondition *condition)
{
	dt_trust_check_constants(&(DtDefinition){.relid = relid, .source_owners = condition->owners},
							 parse(condition->text));
	return strcmp(dt_condition_define(relid, condition->text, "").sql, condition->sql) == 0;
}

char *
dt_condition_clause(const DtExpectation *expectation)
{
	return psprintf("EXPECTATION %s CHECK", quote_identifier(expectation->name));
}
