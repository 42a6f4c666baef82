/*
 * builder.c
 *		Build Query trees for the planner from operators.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/statement.h"
#include "compat.h"
#include "compiler/queries/builder.h"
#include "compiler/queries/chain.h"
#include "compiler/queries/lateral_delta.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/levels.h"
#include "compiler/tree/stage.h"

/* With its number, the name under which a query reads a stage until it is bound. */
#define STAGE_PREFIX "stage_"

typedef struct StageBinding
{
	DtStageTableFunction table_of;
	const void *arg;
} StageBinding;

/* A range table entry has the columns of one operator, or those listed. */
typedef struct Range
{
	int rtindex;
	int op;
	List *columns; /* Vars; NULL for a column that stands for nothing */
	const bool *has_null;
	int padded_by; /* the outer join that can make its columns NULL, or 0 */
} Range;

/* The values for a subquery's parameters. */
typedef struct Arguments
{
	List *values;
	int depth;
} Arguments;

DtBuilder *
dt_builder_create(Bitmapset *branches)
{
	DtBuilder *builder = palloc0(sizeof(DtBuilder));

	builder->query = dt_level_create();
	builder->query->querySource = DT_QUERY_BUILT;
	builder->branches = branches;
	return builder;
}

DtBuilder *
dt_builder_nested(DtBuilder *parent)
{
	DtBuilder *builder = dt_builder_create(parent != NULL ? parent->branches : NULL);

	builder->parent = parent;
	return builder;
}

static Range *
add_range(DtBuilder *builder, int rtindex, int op, List *columns)
{
	Range *range = palloc(sizeof(Range));

	*range = (Range){rtindex, op, columns};
	builder->ranges = lappend(builder->ranges, range);
	return range;
}

static AttrNumber
find_column(Range *range, Var *var)
{
	if (range->op == var->varno)
		return var->varattno;
	foreach_ptr(Var, column, range->columns)
	{
		if (column != NULL && column->varno == var->varno && column->varattno == var->varattno)
			return foreach_current_index(column) + 1;
	}
	return InvalidAttrNumber;
}

static Range *
find_range(DtBuilder *builder, Var *var, int *levels_up)
{
	ListCell *cell;

	for (*levels_up = 0; builder != NULL; builder = builder->parent, (*levels_up)++)
		foreach(cell, builder->ranges)
			if (find_column(lfirst(cell), var) != InvalidAttrNumber)
				return lfirst(cell);
	elog(ERROR, "column %d of operator %d has not been joined", var->varattno, var->varno);
	pg_unreachable();
}

static Node *
resolve_var(Var *var, void *builder)
{
	int levels_up;
	Range *range = find_range(builder, var, &levels_up);
	Var *resolved = dt_expr_var_like(range->rtindex, find_column(range, var), (Expr *) var);

	resolved->varlevelsup = levels_up;
	if (range->padded_by != 0)
		dt_set_nulling_join(resolved, range->padded_by);
	return (Node *) resolved;
}

Expr *
dt_builder_expr(DtBuilder *builder, Expr *expr)
{
	return (Expr *) dt_expr_replace((Node *) expr, resolve_var, builder);
}

void
dt_builder_where(DtBuilder *builder, Expr *condition)
{
	FromExpr *from = builder->query->jointree;

	from->quals = (Node *) make_ands_explicit(
		lappend(make_ands_implicit((Expr *) from->quals), condition));
}

static bool
is_never_null(DtBuilder *builder, Node *expr)
{
	Var *var = dt_expr_var(expr);
	int levels_up;
	Range *range = var != NULL ? find_range(builder, var, &levels_up) : NULL;

	return range != NULL && range->has_null != NULL &&
		   !range->has_null[find_column(range, var) - 1];
}

/* An equality leads from a subquery's changes to the outer rows; the others into any table. */
static bool
is_useful(DtBuilder *builder, OpExpr *hint)
{
	Node *left;
	Node *right;
	List *columns;
	int levels_up;

	if (dt_expr_is_equality((Node *) hint, &left, &right))
		return is_never_null(builder, right);

	/* A threshold's columns have become constants. */
	columns = dt_expr_vars(linitial(hint->args));
	return columns != NIL && find_range(builder, linitial(columns), &levels_up)->has_null == NULL;
}

void
dt_builder_conditions(DtBuilder *builder, List *quals, List *hints)
{
	ListCell *cell;

	foreach(cell, quals)
		dt_builder_where(builder, dt_builder_expr(builder, lfirst(cell)));

	foreach_node(OpExpr, hint, hints)
		if (is_useful(builder, hint))
			dt_builder_where(builder, dt_builder_expr(builder, (Expr *) hint));
}

TargetEntry *
dt_builder_output(DtBuilder *builder, Expr *value)
{
	return dt_level_output(builder->query, value);
}

SortGroupClause *
dt_builder_refer_to(DtBuilder *builder, Expr *value, SortGroupClause *clause)
{
	TargetEntry *entry = NULL;

	value = dt_builder_expr(builder, value);
	foreach_node(TargetEntry, target, builder->query->targetList)
		if (entry == NULL && equal(target->expr, value))
			entry = target;
	if (entry == NULL)
	{
		entry = dt_builder_output(builder, value);
		entry->resjunk = true;
	}
	clause = clause != NULL ? copyObject(clause) : dt_expr_default_clause(exprType((Node *) value));
	clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
	return clause;
}

Query *
dt_builder_finish(DtBuilder *builder, Expr *weight)
{
	dt_builder_output(builder, weight)->resname = "weight";
	return builder->query;
}

Expr *
dt_builder_exists(DtBuilder *builder, Query *subquery)
{
	SubLink *exists = makeNode(SubLink);

	exists->subLinkType = EXISTS_SUBLINK;
	exists->subselect = (Node *) subquery;
	exists->location = -1;
	builder->query->hasSubLinks = true;
	return (Expr *) exists;
}

void
dt_builder_output_columns(DtBuilder *builder, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
		dt_builder_output(builder, dt_builder_expr(builder, lfirst(cell)));
}

Var *
dt_builder_var(int rtindex, TupleDesc desc, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);

	return makeVar(rtindex, attnum, column->atttypid, column->atttypmod, column->attcollation, 0);
}

TupleDesc
dt_builder_changes_desc(List *columns)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns) + 1);

	foreach_ptr(Var, column, columns)
	{
		AttrNumber attnum = foreach_current_index(column) + 1;
		char name[NAMEDATALEN];

		snprintf(name, sizeof(name), "c%d", attnum);
		TupleDescInitEntry(desc, attnum, name, column->vartype, column->vartypmod, 0);
		TupleDescInitEntryCollation(desc, attnum, column->varcollid);
	}
	TupleDescInitEntry(desc, desc->natts, "weight", INT8OID, -1, 0);
	return desc;
}

static Alias *
make_eref(const char *name, TupleDesc desc)
{
	List *names = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		names = lappend(names,
						makeString(pstrdup(column->attisdropped ? "" : NameStr(column->attname))));
	}
	return makeAlias(name, names);
}

int
dt_builder_add_rows(DtBuilder *builder, const char *name, TupleDesc desc, double nrows)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = pstrdup(name);
	rte->enrtuples = nrows;
	rte->eref = make_eref(name, desc);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		rte->coltypes = lappend_oid(rte->coltypes, column->atttypid);
		rte->coltypmods = lappend_int(rte->coltypmods, column->atttypmod);
		rte->colcollations = lappend_oid(rte->colcollations, column->attcollation);
	}
	return dt_level_add_item(builder->query, rte);
}

/* Makes a blank entry of the query stand for a table. */
static RangeTblEntry *
describe_table(Query *query, RangeTblEntry *rte, Oid relid, int lockmode, Bitmapset *updated)
{
	Relation rel = table_open(relid, lockmode);

	rte->rtekind = RTE_RELATION;
	rte->relid = relid;
	rte->relkind = rel->rd_rel->relkind;
	rte->inh = rte->relkind == RELKIND_PARTITIONED_TABLE;
	rte->rellockmode = lockmode;
	rte->eref = make_eref(RelationGetRelationName(rel), RelationGetDescr(rel));
	table_close(rel, NoLock);
	dt_require_no_permissions(query, rte, updated);
	return rte;
}

int
dt_builder_add_table(DtBuilder *builder, Oid relid, int lockmode, Bitmapset *updated)
{
	return dt_level_add_item(builder->query,
							 describe_table(builder->query,
											makeNode(RangeTblEntry),
											relid,
											lockmode,
											updated));
}

/* The planner runs these before any condition that is not leakproof. */
static void
apply_row_security(DtBuilder *builder, DtOp *scan)
{
	RangeTblEntry *rte = llast(builder->query->rtable);

	rte->securityQuals = (List *) dt_builder_expr(builder, (Expr *) scan->quals);
}

Expr *
dt_builder_join_changes(DtBuilder *builder, const DtNamedRows *rows, List *columns, DtOp *origin)
{
	TupleDesc desc = dt_builder_changes_desc(columns);
	int rtindex = dt_builder_add_rows(builder, rows->name, desc, rows->count);

	add_range(builder, rtindex, 0, columns)->has_null = rows->has_null;
	if (origin != NULL && origin->kind == DT_OP_SCAN)
		apply_row_security(builder, origin);
	return (Expr *) dt_builder_var(rtindex, desc, desc->natts);
}

static void
join_scan(DtBuilder *builder, DtOp *scan)
{
	int rtindex = dt_builder_add_table(builder, scan->rte->relid, AccessShareLock, NULL);

	llast_node(RangeTblEntry, builder->query->rtable)->inh = scan->rte->inh;
	add_range(builder, rtindex, scan->id, NIL);
	apply_row_security(builder, scan);
}

static void
join_stage(DtBuilder *builder, DtOp *reader)
{
	DtStage *stage = reader->stage;
	char *name = psprintf(STAGE_PREFIX "%d", stage->number);

	add_range(builder,
			  dt_builder_add_rows(builder, name, dt_stage_desc(stage), 0),
			  0,
			  dt_stage_table_columns(reader));
}

static bool
bind_stages(Node *node, StageBinding *binding)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, bind_stages, binding);
	foreach_ptr(RangeTblEntry, rte, ((Query *) node)->rtable)
	{
		Oid table;

		if (rte->rtekind != RTE_NAMEDTUPLESTORE ||
			strncmp(rte->enrname, STAGE_PREFIX, strlen(STAGE_PREFIX)) != 0)
			continue;
		table = binding->table_of(pg_strtoint32(rte->enrname + strlen(STAGE_PREFIX)), binding->arg);
		*rte = (RangeTblEntry){.type = T_RangeTblEntry, .inFromCl = true};
		describe_table((Query *) node, rte, table, AccessShareLock, NULL);
	}
	return query_tree_walker((Query *) node, bind_stages, binding, QTW_IGNORE_JOINALIASES);
}

void
dt_builder_bind_stages(Node *queries, DtStageTableFunction table_of, const void *arg)
{
	(void) bind_stages(queries, &(StageBinding){table_of, arg});
}

void
dt_builder_replace_stage(Node *queries, int number, const char *name)
{
	List *entries = dt_statement_range_tables(queries);
	char *former = psprintf(STAGE_PREFIX "%d", number);

	foreach_node(RangeTblEntry, rte, entries)
		if (rte->rtekind == RTE_NAMEDTUPLESTORE && strcmp(rte->enrname, former) == 0)
			rte->enrname = pstrdup(name);
}

static int
add_subquery(DtBuilder *builder, Query *query)
{
	/* Such a Var is of level 1 within the subquery. */
	return dt_level_join(builder->query, query, contain_vars_of_level((Node *) query, 1));
}

int
dt_builder_join_query(DtBuilder *builder, Query *query, List *columns)
{
	return add_range(builder, add_subquery(builder, query), 0, columns)->rtindex;
}

static Node *
fill_parameters(Node *node, Arguments *arguments)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		arguments->depth++;
		node = (Node *) query_tree_mutator((Query *) node, fill_parameters, arguments, 0);
		arguments->depth--;
		return node;
	}
	if (!IsA(node, Param) || ((Param *) node)->paramkind != PARAM_EXTERN)
		return expression_tree_mutator(node, fill_parameters, arguments);

	node = copyObject(list_nth(arguments->values, ((Param *) node)->paramid - 1));
	IncrementVarSublevelsUp(node, arguments->depth, 0);
	return node;
}

static int
add_function(DtBuilder *builder, DtOp *function)
{
	RangeTblEntry *rte = copyObject(function->rte);
	Node *call = (Node *) dt_builder_expr(builder, (Expr *) function->call);
	Arguments arguments = {(List *) call};

	if (rte->rtekind == RTE_SUBQUERY)
		return add_subquery(builder, (Query *) fill_parameters((Node *) rte->subquery, &arguments));

	if (rte->rtekind == RTE_FUNCTION)
		rte->functions = (List *) call;
	else if (rte->rtekind == RTE_VALUES)
		rte->values_lists = (List *) call;
	else
		rte->tablefunc = (TableFunc *) call;
	rte->lateral = contain_var_clause(call);
	return dt_level_add_item(builder->query, rte);
}

static DtOp *
chosen_branch(DtOp *op, Bitmapset *branches)
{
	if (op->kind == DT_OP_UNION)
		foreach_ptr(DtOp, input, op->inputs)
			if (bms_is_member(input->id, branches))
				return input;
	return op;
}

void
dt_builder_join(DtBuilder *builder, DtOp *op)
{
	check_stack_depth();
	if (op->kind == DT_OP_SCAN)
		join_scan(builder, op);
	else if (op->kind == DT_OP_STAGE)
		join_stage(builder, op);
	else if (op->kind == DT_OP_FUNCTION)
		add_range(builder, add_function(builder, op), op->id, NIL);
	else if (op->kind == DT_OP_QUERY)
		add_range(builder, add_subquery(builder, copyObject(op->query)), op->id, NIL);
	else
	{
		DtOp *part = chosen_branch(op, builder->branches);

		dt_builder_join_query(builder, dt_builder_current(builder, part), dt_op_change_columns(op));
		llast_node(RangeTblEntry, builder->query->rtable)->security_barrier = part->fenced;
	}
}

/* Returns the positions of the side's columns, which it adds to the join's. */
static List *
add_side(Query *query, RangeTblEntry *join, Node *side)
{
	int rtindex = IsA(side, JoinExpr) ? ((JoinExpr *) side)->rtindex :
										castNode(RangeTblRef, side)->rtindex;
	List *positions = NIL;
	List *names;
	List *columns;

	dt_expand_rte(rt_fetch(rtindex, query->rtable), rtindex, false, &names, &columns);
	join->eref->colnames = list_concat(join->eref->colnames, names);
	join->joinaliasvars = list_concat(join->joinaliasvars, columns);
	for (int i = 1; i <= list_length(columns); i++)
		positions = lappend_int(positions, i);
	return positions;
}

void
dt_builder_make_outer(DtBuilder *builder, JoinType type)
{
	FromExpr *from = builder->query->jointree;
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	JoinExpr *join = makeNode(JoinExpr);

	Assert(list_length(from->fromlist) == 2 &&
		   (type == JOIN_LEFT || list_length(builder->ranges) == 2));
	join->jointype = rte->jointype = type;
	join->larg = linitial(from->fromlist);
	join->rarg = lsecond(from->fromlist);
	join->quals = from->quals != NULL ? from->quals : makeBoolConst(true, false);

	rte->rtekind = RTE_JOIN;
	rte->inFromCl = true;
	rte->eref = makeAlias("unnamed_join", NIL);
	rte->joinleftcols = add_side(builder->query, rte, join->larg);
	rte->joinrightcols = add_side(builder->query, rte, join->rarg);
	join->rtindex = dt_level_add_entry(builder->query, rte)->rtindex;

	builder->query->jointree = makeFromExpr(list_make1(join), NULL);
	((Range *) llast(builder->ranges))->padded_by = join->rtindex;
	if (type == JOIN_FULL)
		((Range *) linitial(builder->ranges))->padded_by = join->rtindex;
}

Query *
dt_builder_union(DtBuilder *builder, List *queries)
{
	return dt_level_unite(builder->query, queries);
}

static Query *
build_union(DtBuilder *builder, DtOp *op)
{
	List *queries = NIL;
	ListCell *cell;

	/* A branch of a set operation cannot be a barrier itself, but what it selects from can. */
	foreach(cell, op->inputs)
	{
		DtBuilder *branch = dt_builder_nested(builder);

		dt_builder_join(branch, lfirst(cell));
		dt_builder_output_columns(branch, dt_op_change_columns(lfirst(cell)));
		queries = lappend(queries, branch->query);
	}
	return dt_builder_union(builder, queries);
}

Query *
dt_builder_current(DtBuilder *parent, DtOp *op)
{
	DtBuilder *builder = dt_builder_nested(parent);
	ListCell *cell;

	if (op->kind == DT_OP_UNION)
		return build_union(builder, op);
	if (dt_chain_build(builder, op))
		return builder->query;

	/* The caller may select from the query, with conditions of the user's. */
	if (parent == NULL && op->barrier)
	{
		dt_builder_join(builder, op);
		dt_builder_output_columns(builder, dt_op_change_columns(op));
		return builder->query;
	}

	if (op->kind == DT_OP_LATERAL)
	{
		dt_builder_join(builder, dt_lateral_left(op));
		dt_lateral_join_matches(builder, op);
	}
	else
	{
		foreach(cell, op->inputs)
			dt_builder_join(builder, lfirst(cell));
		dt_builder_conditions(builder, op->quals, NIL);
	}
	if (op->kind == DT_OP_OUTER)
		dt_builder_make_outer(builder, op->full ? JOIN_FULL : JOIN_LEFT);
	dt_builder_output_columns(builder, dt_op_used_outputs(op));
	return builder->query;
}

Query *
dt_builder_changes_where(DtOp *select, Expr *condition, int weight)
{
	DtOp rows = *select;

	rows.quals = lcons(condition, list_copy(select->quals));
	return dt_builder_finish(&(DtBuilder){dt_builder_current(NULL, &rows)}, dt_expr_bigint(weight));
}

/*
 * Split a join into one for each choice of UNION ALL branches.
 *
 * The planner looks up rows through a UNION ALL only if its branches are bare
 * tables.  A join distributes over a union, so we join to each branch in turn.
 */

/* The most parts; a union that would make more is left whole. */
#define MAX_SPLIT 16

/* The ways to read an operator in parts, each a set of UNION branches. */
static List *
split_op(DtOp *op)
{
	List *parts = NIL;
	ListCell *part;

	check_stack_depth();

	/* Only the preserved side of a left join is the sum of its parts. */
	if (op->kind == DT_OP_OUTER)
		return dt_branches_split(op->full ? NIL : list_make1(linitial(op->inputs)));

	/* The planner would not look rows up through a fence anyway. */
	if (op->kind != DT_OP_UNION)
		return dt_branches_split(op->fenced ? NIL : op->inputs);

	foreach_ptr(DtOp, input, op->inputs)
	{
		List *branch_parts = split_op(input);

		foreach(part, branch_parts)
			parts = lappend(parts, bms_add_member(lfirst(part), input->id));
	}
	return parts;
}

List *
dt_branches_split(List *inputs)
{
	List *parts = list_make1(NULL);
	ListCell *input;

	foreach(input, inputs)
	{
		List *input_parts = split_op(lfirst(input));
		List *combined = NIL;
		ListCell *left;
		ListCell *right;

		if (list_length(parts) * list_length(input_parts) > MAX_SPLIT)
			continue;
		foreach(left, parts)
			foreach(right, input_parts)
				combined = lappend(combined, bms_union(lfirst(left), lfirst(right)));
		parts = combined;
	}
	return parts;
}
