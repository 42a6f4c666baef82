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
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "compiler/builder.h"
#include "compiler/stage_query.h"

/* A range table entry has the columns of one operator, or those listed. */
typedef struct Range
{
	int rtindex;
	int op;
	List *columns; /* Vars; NULL for a column that stands for nothing */
} Range;

DtBuilder *
dt_builder_create(Bitmapset *branches)
{
	DtBuilder *builder = palloc0(sizeof(DtBuilder));

	builder->query = makeNode(Query);
	builder->query->commandType = CMD_SELECT;
	builder->query->canSetTag = true;
	builder->query->jointree = makeFromExpr(NIL, NULL);
	builder->branches = branches;
	return builder;
}

static RangeTblRef *
append_entry(Query *query, RangeTblEntry *rte)
{
	RangeTblRef *ref = makeNode(RangeTblRef);

	query->rtable = lappend(query->rtable, rte);
	ref->rtindex = list_length(query->rtable);
	return ref;
}

static int
add_to_from(DtBuilder *builder, RangeTblEntry *rte)
{
	RangeTblRef *ref = append_entry(builder->query, rte);

	rte->inFromCl = true;
	builder->query->jointree->fromlist = lappend(builder->query->jointree->fromlist, ref);
	return ref->rtindex;
}

static void
add_range(DtBuilder *builder, int rtindex, int op, List *columns)
{
	Range *range = palloc(sizeof(Range));

	*range = (Range){rtindex, op, columns};
	builder->ranges = lappend(builder->ranges, range);
}

static AttrNumber
find_column(Range *range, Var *var)
{
	ListCell *cell;

	if (range->op == var->varno)
		return var->varattno;
	foreach(cell, range->columns)
	{
		Var *column = lfirst(cell);

		if (column != NULL && column->varno == var->varno && column->varattno == var->varattno)
			return foreach_current_index(cell) + 1;
	}
	return InvalidAttrNumber;
}

static Node *
resolve_var(Var *var, void *builder)
{
	ListCell *cell;

	foreach(cell, ((DtBuilder *) builder)->ranges)
	{
		Range *range = lfirst(cell);
		AttrNumber attnum = find_column(range, var);

		if (attnum != InvalidAttrNumber)
			return (Node *)
				makeVar(range->rtindex, attnum, var->vartype, var->vartypmod, var->varcollid, 0);
	}
	elog(ERROR, "column %d of operator %d has not been joined", var->varattno, var->varno);
	pg_unreachable();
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

TargetEntry *
dt_builder_output(DtBuilder *builder, Expr *value)
{
	Query *query = builder->query;
	int resno = list_length(query->targetList) + 1;
	TargetEntry *entry = makeTargetEntry(value, resno, psprintf("c%d", resno), false);

	query->targetList = lappend(query->targetList, entry);
	query->hasTargetSRFs |= expression_returns_set((Node *) value);
	return entry;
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
	ListCell *cell;

	foreach(cell, columns)
	{
		Var *column = lfirst(cell);
		AttrNumber attnum = foreach_current_index(cell) + 1;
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
	return add_to_from(builder, rte);
}

int
dt_builder_add_table(DtBuilder *builder, Oid relid, int lockmode, Bitmapset *updated)
{
	Relation rel = table_open(relid, lockmode);
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RELATION;
	rte->relid = relid;
	rte->relkind = rel->rd_rel->relkind;
	rte->rellockmode = lockmode;
	rte->eref = make_eref(RelationGetRelationName(rel), RelationGetDescr(rel));
	table_close(rel, NoLock);
	dt_require_no_permissions(builder->query, rte, updated);
	return add_to_from(builder, rte);
}

/* The planner runs these before any condition that is not leakproof. */
static void
apply_row_security(DtBuilder *builder, DtOp *scan)
{
	RangeTblEntry *rte = llast(builder->query->rtable);

	rte->securityQuals = (List *) dt_builder_expr(builder, (Expr *) scan->quals);
}

Expr *
dt_builder_join_changes(DtBuilder *builder, const char *name, List *columns, double nrows,
						DtOp *origin)
{
	TupleDesc desc = dt_builder_changes_desc(columns);
	int rtindex = dt_builder_add_rows(builder, name, desc, nrows);

	add_range(builder, rtindex, 0, columns);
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
	List *columns = NIL;
	ListCell *cell;
	int rtindex;

	/* A stage without a table is only being explained. */
	if (OidIsValid(stage->storage))
		rtindex = dt_builder_add_table(builder, stage->storage, AccessShareLock, NULL);
	else
		rtindex = dt_builder_add_rows(builder,
									  psprintf("stage_%d", stage->number),
									  dt_stage_desc(stage),
									  0);

	while (list_length(columns) < stage->natts)
		columns = lappend(columns, NULL);
	foreach(cell, stage->columns)
	{
		AttrNumber attnum = ((DtStageColumn *) lfirst(cell))->attnum;

		if (attnum != 0)
			lfirst(list_nth_cell(columns, attnum - 1)) =
				dt_op_column(reader, foreach_current_index(cell) + 1);
	}
	add_range(builder, rtindex, 0, columns);
}

static void
join_function(DtBuilder *builder, DtOp *function)
{
	RangeTblEntry *rte = copyObject(function->rte);
	Node *call = (Node *) dt_builder_expr(builder, (Expr *) function->call);

	if (rte->rtekind == RTE_FUNCTION)
		rte->functions = (List *) call;
	else if (rte->rtekind == RTE_VALUES)
		rte->values_lists = (List *) call;
	else
		rte->tablefunc = (TableFunc *) call;
	rte->lateral = contain_var_clause(call);
	add_range(builder, add_to_from(builder, rte), function->id, NIL);
}

static RangeTblEntry *
subquery_entry(DtOp *op, Bitmapset *branches)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	List *names = NIL;
	ListCell *cell;

	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = dt_builder_current(op, branches);
	rte->security_barrier = op->fenced;
	foreach(cell, rte->subquery->targetList)
		names = lappend(names, makeString(lfirst_node(TargetEntry, cell)->resname));
	rte->alias = makeAlias("s", NIL);
	rte->eref = makeAlias("s", names);
	return rte;
}

static DtOp *
chosen_branch(DtOp *op, Bitmapset *branches)
{
	ListCell *cell;

	if (op->kind == DT_OP_UNION)
		foreach(cell, op->inputs)
			if (bms_is_member(((DtOp *) lfirst(cell))->id, branches))
				return lfirst(cell);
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
		join_function(builder, op);
	else
	{
		RangeTblEntry *rte = subquery_entry(chosen_branch(op, builder->branches),
											builder->branches);

		add_range(builder, add_to_from(builder, rte), 0, dt_op_change_columns(op));
	}
}

static void
build_select(DtBuilder *builder, DtOp *select)
{
	ListCell *cell;

	foreach(cell, select->inputs)
		dt_builder_join(builder, lfirst(cell));
	foreach(cell, select->quals)
		dt_builder_where(builder, dt_builder_expr(builder, lfirst(cell)));
	for (int column = -1; (column = bms_next_member(select->used, column)) >= 0;)
		dt_builder_output(builder, dt_builder_expr(builder, list_nth(select->outputs, column - 1)));
}

static void
build_union(DtBuilder *builder, DtOp *op)
{
	Query *query = builder->query;
	SetOperationStmt *shape = makeNode(SetOperationStmt);
	List *columns = dt_op_change_columns(op);
	ListCell *cell;

	/* The outputs of a set operation are those of its first branch. */
	add_range(builder, 1, 0, columns);
	shape->op = SETOP_UNION;
	shape->all = true;
	foreach(cell, columns)
	{
		Var *column = lfirst(cell);

		dt_builder_output(builder, dt_builder_expr(builder, (Expr *) column));
		shape->colTypes = lappend_oid(shape->colTypes, column->vartype);
		shape->colTypmods = lappend_int(shape->colTypmods, column->vartypmod);
		shape->colCollations = lappend_oid(shape->colCollations, column->varcollid);
	}

	foreach(cell, op->inputs)
	{
		Node *branch = (Node *) append_entry(query,
											 subquery_entry(lfirst(cell), builder->branches));

		if (query->setOperations != NULL)
		{
			SetOperationStmt *both = copyObject(shape);

			both->larg = query->setOperations;
			both->rarg = branch;
			branch = (Node *) both;
		}
		query->setOperations = branch;
	}
}

Query *
dt_builder_current(DtOp *op, Bitmapset *branches)
{
	DtBuilder *builder = dt_builder_create(branches);

	if (op->kind == DT_OP_SELECT)
		build_select(builder, op);
	else
		build_union(builder, op);
	return builder->query;
}
