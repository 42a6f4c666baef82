/*
 * clustering.c
 *		CLUSTER BY: an index on the key, and the first rows in its order.
 *
 * The index is the table's clustering index, so a plain CLUSTER restores the order.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "base/statement.h"
#include "catalog/own_index.h"
#include "catalog/settings.h"
#include "compat.h"
#include "refresh/clustering.h"
#include "snowflake/snowflake.h"

static void
describe_key(void *key)
{
	/* The position is in a text that the client never sent. */
	errposition(0);
	errcontext("CLUSTER BY (%s)", (char *) key);
}

/* A select list allows this, but transformExpr() does not. */
static bool
has_bare_star(List *targets)
{
	foreach_node(ResTarget, target, targets)
	{
		Node *value = target->val;

		if (IsA(value, ColumnRef) && IsA(linitial(((ColumnRef *) value)->fields), A_Star))
			return true;
	}
	return false;
}

/* ResTargets */
static List *
parse_key(const char *key)
{
	List *statements = raw_parser(psprintf("SELECT %s", key), RAW_PARSE_DEFAULT);
	SelectStmt *select = castNode(SelectStmt, linitial_node(RawStmt, statements)->stmt);
	SelectStmt *bare = makeNode(SelectStmt);

	bare->targetList = select->targetList;
	if (list_length(statements) != 1 || bare->targetList == NIL || !equal(select, bare) ||
		has_bare_star(bare->targetList))
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a clustering key must be a list of expressions"));
	return select->targetList;
}

static List *
add_element(List *elements, char *column, Node *raw, Oid type)
{
	IndexElem *element = makeNode(IndexElem);

	if (!OidIsValid(GetDefaultOpClass(type, BTREE_AM_OID)))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("cannot cluster by a value of type %s", format_type_be(type)),
				errdetail("The type has no default ordering."),
				errhint("Cluster by an expression of another type, such as a cast to text."));
	element->name = column;
	element->expr = raw;
	return list_append_unique(elements, element);
}

/* An index cannot hold a key such as ts::date, but one on its columns gives much the same order. */
static List *
add_key(List *elements, ParseState *pstate, Oid relid, Node *raw)
{
	Node *value = transformExpr(pstate, copyObject(raw), EXPR_KIND_INDEX_EXPRESSION);
	List *vars = pull_var_clause(value, 0);

	assign_expr_collations(pstate, value);
	if (vars == NIL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a clustering key must refer to a column"));
	if (!IsA(value, Var) && !contain_mutable_functions(value))
		return add_element(elements, NULL, raw, exprType(value));
	foreach_ptr(Var, var, vars)
	{
		if (var->varattno <= 0)
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot cluster by a system column or the whole row"));
		elements =
			add_element(elements, get_attname(relid, var->varattno, false), NULL, var->vartype);
	}
	return elements;
}

/* Likewise in the table's dialect.  Makes the table's columns visible in "pstate". */
static List *
parse_key_over(ParseState *pstate, Relation rel, const DtDefinition *definition)
{
	addNSItemToQuery(pstate,
					 addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, true),
					 false,
					 true,
					 true);
	return parse_key(definition->dialect == DT_DIALECT_SNOWFLAKE ?
						 dt_snowflake_expressions(definition->cluster_by, rel) :
						 definition->cluster_by);
}

/* IndexElems */
static List *
index_elements(const DtDefinition *definition)
{
	ErrorContextCallback context = {error_context_stack, describe_key, definition->cluster_by};
	Relation rel = table_open(definition->relid, AccessShareLock);
	ParseState *pstate = make_parsestate(NULL);
	List *elements = NIL;

	error_context_stack = &context;
	foreach_node(ResTarget, target, parse_key_over(pstate, rel, definition))
		elements = add_key(elements, pstate, definition->relid, target->val);
	error_context_stack = context.previous;
	free_parsestate(pstate);
	table_close(rel, NoLock);
	return elements;
}

char *
dt_clustering_print(const DtDefinition *definition)
{
	Relation rel = table_open(definition->relid, AccessShareLock);
	List *context = deparse_context_for(RelationGetRelationName(rel), definition->relid);
	ParseState *pstate = make_parsestate(NULL);
	List *values = NIL;
	DtSavedUser saved;
	char *text;

	foreach_node(ResTarget, target, parse_key_over(pstate, rel, definition))
		values = lappend(values, transformExpr(pstate, target->val, EXPR_KIND_INDEX_EXPRESSION));
	dt_settings_enter_canonical(&saved);
	text = deparse_expression((Node *) values, context, false, false);
	dt_settings_leave(&saved);
	free_parsestate(pstate);
	table_close(rel, NoLock);
	return text;
}

void
dt_clustering_check(const DtDefinition *definition)
{
	if (definition->cluster_by != NULL)
		(void) index_elements(definition);
}

Oid
dt_clustering_index(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	List *indexes = RelationGetIndexList(rel);

	table_close(rel, NoLock);
	foreach_oid(index, indexes)
		if (dt_own_index_is(index, DT_CLUSTERING_LABEL))
			return index;
	return InvalidOid;
}

void
dt_clustering_provide(const DtDefinition *definition)
{
	Oid relid = definition->relid;
	IndexStmt *stmt;

	if (definition->cluster_by == NULL || OidIsValid(dt_clustering_index(relid)))
		return;
	stmt = makeNode(IndexStmt);
	stmt->relation = dt_statement_name(relid);
	stmt->idxname = dt_own_index_name(relid, DT_CLUSTERING_LABEL);
	stmt->accessMethod = "btree";
	stmt->indexParams = index_elements(definition);
	dt_statement_run_subcommand((Node *) stmt);
	if (!dt_is_partitioned(relid))
		dt_statement_alter_table(relid,
								 list_make1(
									 dt_statement_command(AT_ClusterOn, stmt->idxname, NULL)));
}

void
dt_clustering_drop(Oid relid)
{
	Oid index = dt_clustering_index(relid);

	if (OidIsValid(index))
		dt_own_index_drop(index);
}

static void
sort_heap(Oid heap, Oid index)
{
	ClusterStmt *stmt = makeNode(ClusterStmt);

	/* The order is not worth failing for. */
	if (!ConditionalLockRelationOid(heap, AccessExclusiveLock))
		return;
	if (get_rel_relispartition(heap))
	{
		Relation rel = table_open(heap, NoLock);

		index = index_get_partition(rel, index);
		table_close(rel, NoLock);
	}
	stmt->relation = dt_statement_name(heap);
	stmt->indexname = get_rel_name(index);
	dt_statement_run_subcommand((Node *) stmt);
}

void
dt_clustering_sort(const DtDefinition *definition)
{
	if (definition->cluster_by == NULL)
		return;
	dt_clustering_provide(definition);
	foreach_oid(heap, dt_partitions_or_self(definition->relid, NoLock))
		sort_heap(heap, dt_clustering_index(definition->relid));
}
