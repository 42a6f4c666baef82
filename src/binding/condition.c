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

#include "base/attempt.h"
#include "binding/condition.h"
#include "binding/hints.h"
#include "binding/implied.h"
#include "binding/trust.h"
#include "catalog/settings.h"
#include "compat.h"
#include "snowflake/snowflake.h"

typedef struct Trial
{
	Oid relid;
	const DtCondition *condition;
	Node *tree;
} Trial;

static void
describe_clause(void *clause)
{
	/* The position is in a text that the client never sent. */
	errposition(0);
	errcontext("%s", (char *) clause);
}

/* The grammar takes it for a target, but it is not an expression. */
static bool
is_star(Node *node)
{
	return IsA(node, ColumnRef) && IsA(linitial(((ColumnRef *) node)->fields), A_Star);
}

static Node *
parse(const char *text)
{
	RawStmt *raw = linitial(raw_parser(text, RAW_PARSE_PLPGSQL_EXPR));
	SelectStmt *select = castNode(SelectStmt, raw->stmt);
	SelectStmt *bare = makeNode(SelectStmt);
	ResTarget *target = list_length(select->targetList) == 1 ? linitial(select->targetList) : NULL;

	bare->targetList = select->targetList;
	if (target == NULL || !equal(select, bare) || target->name != NULL || is_star(target->val))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a condition must be one expression"));
	return target->val;
}

static Node *
parse_as_typed(Relation rel, const DtCondition *condition)
{
	return parse(condition->dialect == DT_DIALECT_SNOWFLAKE ?
					 dt_snowflake_condition(condition->text, rel) :
					 condition->text);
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
transform(Relation rel, Node *raw, const char *source)
{
	ParseState *pstate = make_parsestate(NULL);
	Node *expr;

	pstate->p_sourcetext = source;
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

static void
print(Oid relid, Node *tree, DtCondition *condition)
{
	DtSavedUser saved;

	condition->owners = dt_trust_owners(relid, as_query(tree));
	dt_settings_enter_canonical(&saved);
	condition->sql =
		deparse_expression(tree, deparse_context_for(get_rel_name(relid), relid), false, false);
	dt_settings_leave(&saved);
}

DtCondition
dt_condition_define(Oid relid, const char *text, DtDialect dialect, const char *clause)
{
	ErrorContextCallback context = {error_context_stack,
									describe_clause,
									psprintf("%s (%s)", clause, text)};
	Relation rel = table_open(relid, AccessShareLock);
	DtCondition condition = {pstrdup(text), .dialect = dialect};
	ErrorContextCallback hints = {&context, dt_hints_callback, condition.text};
	Node *expr;

	error_context_stack = dialect == DT_DIALECT_POSTGRESQL ? &hints : &context;
	expr = transform(rel, parse_as_typed(rel, &condition), text);
	dt_trust_check_permanent(as_query(expr));
	error_context_stack = context.previous;

	print(relid, expr, &condition);
	table_close(rel, NoLock);
	return condition;
}

bool
dt_condition_has_text(const DtCondition *condition, const char *text, DtDialect dialect)
{
	return condition->text != NULL && condition->dialect == dialect &&
		   strcmp(condition->text, text) == 0;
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

static Node *
bind_by_name(Relation rel, const DtCondition *condition)
{
	DtDefinition trusting = {.relid = RelationGetRelid(rel), .source_owners = condition->owners};
	DtSavedUser saved;
	Node *tree;

	dt_settings_enter_canonical(&saved);
	tree = parse(condition->sql);
	dt_trust_check_constants(&trusting, tree);
	tree = transform(rel, tree, NULL);
	dt_settings_leave(&saved);
	dt_trust_check(&trusting, as_query(tree));
	return tree;
}

Expr *
dt_condition_analyze(Oid relid, const DtCondition *condition, const char *clause)
{
	ErrorContextCallback context = {error_context_stack,
									describe_clause,
									psprintf("%s (%s)", clause, condition->text)};
	Relation rel = table_open(relid, AccessShareLock);
	Node *expr;

	/* The copy shares no node with itself, and has no locations for a rename to shift. */
	error_context_stack = &context;
	expr = stringToNode(nodeToString(bind_by_name(rel, condition)));
	error_context_stack = context.previous;
	number_by_position(expr, RelationGetDescr(rel));
	table_close(rel, NoLock);
	return (Expr *) expr;
}

static List *
all_conditions(DtDefinition *definition)
{
	List *conditions = definition->frozen.text != NULL ? list_make1(&definition->frozen) : NIL;

	foreach_ptr(DtExpectation, expectation, definition->expectations)
		conditions = lappend(conditions, &expectation->check);
	return conditions;
}

static void
try_to_bind(void *arg)
{
	Trial *trial = arg;
	Relation rel = table_open(trial->relid, AccessShareLock);
	DtSavedUser user;

	dt_settings_enter_as_owner(trial->relid, &user);
	trial->tree = bind_by_name(rel, trial->condition);
	dt_settings_leave(&user);
	table_close(rel, NoLock);
}

List *
dt_condition_bind_all(DtDefinition *definition)
{
	List *conditions = all_conditions(definition);
	List *trees = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Trial trial = {definition->relid, lfirst(cell)};

		(void) dt_attempt_unless_transient(try_to_bind, &trial);
		trees = lappend(trees, trial.tree);
	}
	return trees;
}

typedef struct Retyping
{
	const DtDefinition *definition;
	DtCondition *condition;
} Retyping;

static Node *
parse_stripped(const DtCondition *condition)
{
	RawStmt *raw = dt_implied_strip(psprintf("SELECT %s", condition->sql),
									psprintf("SELECT %s", condition->text),
									true);

	return linitial_node(ResTarget, castNode(SelectStmt, raw->stmt)->targetList)->val;
}

static void
print_for_new_types(void *arg)
{
	Retyping *retyping = arg;
	DtCondition *condition = retyping->condition;
	Oid relid = retyping->definition->relid;
	DtDefinition trusting = {.relid = relid,
							 .source_owners =
								 list_concat_copy(condition->owners,
												  retyping->definition->source_owners)};
	Relation rel = table_open(relid, AccessShareLock);
	Node *tree = condition->dialect == DT_DIALECT_SNOWFLAKE ? parse_as_typed(rel, condition) :
															  parse_stripped(condition);

	dt_trust_check_constants(&trusting, tree);
	tree = transform(rel, tree, NULL);
	dt_trust_check(&trusting, as_query(tree));
	print(relid, tree, condition);
	table_close(rel, NoLock);
}

static void
retype(void *arg)
{
	const DtDefinition *definition = ((Retyping *) arg)->definition;
	DtSavedUser saved;

	dt_implied_enter_settings(definition, &saved);
	dt_trust_forbid_execution(definition->relid, print_for_new_types, arg);
	dt_settings_leave(&saved);
}

void
dt_condition_translate_all(DtDefinition *definition)
{
	foreach_ptr(DtCondition, condition, all_conditions(definition))
	{
		if (condition->dialect == DT_DIALECT_SNOWFLAKE)
			(void) dt_attempt_unless_transient(retype, &(Retyping){definition, condition});
	}
}

void
dt_condition_retype_all(DtDefinition *definition)
{
	List *conditions = all_conditions(definition);
	List *trees = dt_condition_bind_all(definition);
	ListCell *condition;
	ListCell *tree;

	forboth(condition, conditions, tree, trees)
	{
		Retyping retyping = {definition, lfirst(condition)};

		if (lfirst(tree) == NULL && retyping.condition->dialect == DT_DIALECT_POSTGRESQL)
			(void) dt_attempt_unless_transient(retype, &retyping);
	}
	dt_condition_translate_all(definition);
}

static Node *
blank_columns(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Var))
		return makeBoolConst(false, true);
	return expression_tree_mutator(node, blank_columns, NULL);
}

Node *
dt_condition_needs(List *trees)
{
	return blank_columns((Node *) trees, NULL);
}

bool
dt_condition_follow_all(DtDefinition *definition, List *trees)
{
	List *conditions = all_conditions(definition);
	bool changed = false;
	ListCell *condition_cell;
	ListCell *tree_cell;

	forboth(condition_cell, conditions, tree_cell, trees)
	{
		DtCondition *condition = lfirst(condition_cell);
		DtCondition before = *condition;

		if (lfirst(tree_cell) != NULL)
			print(definition->relid, lfirst(tree_cell), condition);
		changed |= strcmp(before.sql, condition->sql) != 0 ||
				   !equal(before.owners, condition->owners);
	}
	return changed;
}

static void
check_typed_constants(void *arg)
{
	Trial *trial = arg;
	Relation rel = table_open(trial->relid, AccessShareLock);

	dt_trust_check_constants(&(DtDefinition){.relid = trial->relid,
											 .source_owners = trial->condition->owners},
							 parse_as_typed(rel, trial->condition));
	table_close(rel, NoLock);
}

bool
dt_condition_reads_as_typed(Oid relid, const DtCondition *condition)
{
	/* Translation analyzes constants before they can be checked. */
	dt_trust_forbid_execution(relid, check_typed_constants, &(Trial){relid, condition});
	return strcmp(dt_condition_define(relid, condition->text, condition->dialect, "").sql,
				  condition->sql) == 0;
}

char *
dt_condition_clause(const DtExpectation *expectation)
{
	return psprintf("EXPECTATION %s CHECK", quote_identifier(expectation->name));
}
