/*
 * stage.c
 *		Put stages together, and describe their tables.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/tree/expr.h"
#include "compiler/tree/stage.h"

DtStage *
dt_stage_create(const DtStageKind *kind, DtOp *input)
{
	DtStage *stage = palloc0(kind->size);

	Assert(kind->size >= sizeof(DtStage));
	stage->kind = kind;
	stage->input = input;
	return stage;
}

DtOp *
dt_stage_read(DtTree *tree, DtStage *stage)
{
	DtOp *reader = dt_op_create(tree, DT_OP_STAGE);

	reader->stage = stage;
	return reader;
}

DtStageColumn *
dt_stage_column(DtStage *stage, int number)
{
	return list_nth(stage->columns, number - 1);
}

/* Rows that are added later fill some columns and not others, so those must not be shared. */
Var *
dt_stage_argument(DtStage *stage, Expr *value, bool per_key)
{
	DtOp *input = stage->input;
	ListCell *cell;

	foreach(cell, input->outputs)
	{
		int column = foreach_current_index(cell) + 1;

		if (!IsA(value, Const) && bms_is_member(column, stage->per_key) == per_key &&
			equal(lfirst(cell), value))
			return dt_op_column(input, column);
	}
	input->outputs = lappend(input->outputs, value);
	if (per_key)
		stage->per_key = bms_add_member(stage->per_key, dt_op_width(input));
	return dt_op_column(input, dt_op_width(input));
}

List *
dt_stage_key_values(const DtStage *stage)
{
	List *values = NIL;

	foreach_ptr(DtStageColumn, key, stage->keys)
		values = lappend(values, key->expr);
	return values;
}

DtStageColumn *
dt_stage_find(const DtStage *stage, Expr *expr)
{
	foreach_ptr(DtStageColumn, column, stage->columns)
		if (equal(column->expr, expr))
			return column;
	return NULL;
}

DtStageColumn *
dt_stage_add(DtStage *stage, DtRule rule, Expr *expr, Var *argument)
{
	/* Two calls of random() are two columns. */
	DtStageColumn *column = rule != DT_RULE_ONCE ? dt_stage_find(stage, expr) : NULL;

	if (column != NULL)
		return column;
	column = palloc0(sizeof(DtStageColumn));
	stage->columns = lappend(stage->columns, column);
	column->number = list_length(stage->columns);
	column->rule = rule;
	column->expr = expr;
	column->argument = argument != NULL ? argument->varattno : 0;
	return column;
}

/* A NULL clause groups by the type's default operators. */
DtStageColumn *
dt_stage_add_key(DtTree *tree, DtStage *stage, Var *argument, SortGroupClause *clause)
{
	DtStageColumn *column = dt_stage_add(stage, DT_RULE_KEY, (Expr *) argument, argument);

	column->clause = clause != NULL ? clause : dt_expr_default_clause(argument->vartype);
	column->collation = argument->varcollid;
	stage->keys = list_append_unique_ptr(stage->keys, column);

	/* Keys are found by the type's own hash function. */
	if (column->clause->eqop != lookup_type_cache(argument->vartype, TYPECACHE_EQ_OPR)->eq_opr)
		dt_tree_refuse(tree,
					   psprintf("grouping by an equality other than the default one of type %s",
								format_type_be(argument->vartype)),
					   NULL);
	return column;
}

DtStageColumn *
dt_stage_add_value(DtStage *stage, Var *argument)
{
	return dt_stage_add(stage,
						stage->kind->aggregates ? DT_RULE_DEPENDENT : DT_RULE_RESCAN,
						(Expr *) argument,
						argument);
}

void
dt_stage_store_columns(DtTree *tree, DtStage *stage, Bitmapset *columns)
{
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
	{
		DtStageColumn *column = dt_stage_column(stage, number);
		Oid type = exprType((Node *) column->expr);

		if (column->attnum != 0)
			continue;
		if (get_typtype(type) == TYPTYPE_PSEUDO)
			dt_tree_refuse(tree,
						   psprintf("an intermediate result of type %s, which cannot be stored",
									format_type_be(type)),
						   "Use its fields one by one, or cast it to a named type.");
		column->attnum = ++stage->natts;
		stage->stored = lappend(stage->stored, column);
		dt_op_use_columns(list_make1(stage->input), column->expr);
	}
}

List *
dt_stage_store_order(DtTree *tree, DtStage *stage)
{
	List *clauses = copyObject(stage->order);

	foreach_node(SortGroupClause, clause, clauses)
	{
		DtStageColumn *column =
			dt_stage_add_value(stage, dt_op_column(stage->input, clause->tleSortGroupRef));

		dt_stage_store_columns(tree, stage, bms_make_singleton(column->number));
		clause->tleSortGroupRef = column->attnum;
	}
	return clauses;
}

bool
dt_stage_can_store_input(const DtStage *stage)
{
	foreach_ptr(Node, output, stage->input->outputs)
		if (get_typtype(exprType(output)) == TYPTYPE_PSEUDO)
			return false;
	return true;
}

DtStage *
dt_stage_insert_below(DtTree *tree, DtStage *stage, const DtStageKind *kind)
{
	DtOp *input = stage->input;
	DtOp *rows = memcpy(palloc(sizeof(DtOp)), input, sizeof(DtOp));
	DtStage *below = dt_stage_create(kind, rows);
	List *outputs = NIL;

	/* The stage's columns refer to its input by id, so that stays. */
	rows->id = dt_tree_new_id(tree);
	below->reader = dt_stage_read(tree, below);
	below->nreaders = 1;
	below->correlated = stage->correlated;
	foreach_ptr(DtStageColumn, key, stage->keys)
		dt_stage_add_key(tree, below, dt_op_column(rows, key->argument), key->clause);
	for (int column = 1; column <= dt_op_width(rows); column++)
		outputs =
			lappend(outputs,
					dt_op_column(below->reader,
								 dt_stage_add_value(below, dt_op_column(rows, column))->number));
	*input =
		(DtOp){DT_OP_SELECT, input->id, .inputs = list_make1(below->reader), .outputs = outputs};

	tree->stages = list_insert_nth(tree->stages, stage->number - 1, below);
	foreach_ptr(DtStage, listed, tree->stages)
		listed->number = foreach_current_index(listed) + 1;
	return below;
}

DtStage *
dt_sorted_below(const DtStage *stage)
{
	DtOp *reader = list_length(stage->input->inputs) == 1 ? linitial(stage->input->inputs) : NULL;

	return reader != NULL && reader->kind == DT_OP_STAGE && reader->stage->kind->sorts_input ?
			   reader->stage :
			   NULL;
}

static TupleDesc
first_columns(DtStage *stage, int natts)
{
	TupleDesc desc = CreateTemplateTupleDesc(natts);

	TupleDescInitEntry(desc, DT_STAGE_HASH, "hash", INT8OID, -1, 0);
	if (stage->kind->describe_reserved != NULL && natts > dt_stage_last_key(stage))
		stage->kind->describe_reserved(stage, desc);
	foreach_ptr(DtStageColumn, column, stage->stored)
	{
		Node *expr = (Node *) column->expr;
		char name[NAMEDATALEN];

		if (column->attnum > natts)
			break;
		snprintf(name,
				 sizeof(name),
				 "%s_%d",
				 column->rule == DT_RULE_KEY ? "key" : "value",
				 foreach_current_index(column) + 1);
		TupleDescInitEntry(desc, column->attnum, name, exprType(expr), exprTypmod(expr), 0);

		/* A table's column needs a collation even where the expression has none. */
		if (OidIsValid(exprCollation(expr)))
			TupleDescInitEntryCollation(desc, column->attnum, exprCollation(expr));
	}
	return desc;
}

TupleDesc
dt_stage_desc(DtStage *stage)
{
	return first_columns(stage, stage->natts);
}

TupleDesc
dt_stage_keys_desc(DtStage *stage)
{
	return first_columns(stage, dt_stage_last_key(stage));
}

List *
dt_stage_table_columns(DtOp *reader)
{
	List *columns = NIL;

	while (list_length(columns) < reader->stage->natts)
		columns = lappend(columns, NULL);
	foreach_ptr(DtStageColumn, column, reader->stage->columns)
	{
		if (column->attnum != 0)
			lfirst(list_nth_cell(columns, column->attnum - 1)) = dt_op_column(reader,
																			  column->number);
	}
	return columns;
}

static Node *
key_argument(Var *var, void *stage)
{
	return (Node *) dt_op_column(((DtStage *) stage)->input,
								 dt_stage_column(stage, var->varattno)->argument);
}

/* Do the stage's rows with a value of this column come from just the input's rows with it? */
static bool
follows_input(DtStage *stage, Var *var)
{
	DtStageColumn *column = dt_stage_column(stage, var->varattno);

	if (stage->kind->by_image)
		return column->rule != DT_RULE_ONCE;
	return column->rule == DT_RULE_KEY &&
		   dt_type_has_one_spelling(var->vartype, var->vartypmod, var->varcollid);
}

Node *
dt_stage_input_condition(DtStage *stage, Node *condition)
{
	List *vars = dt_expr_vars(condition);
	ListCell *cell;

	foreach(cell, vars)
		if (!follows_input(stage, lfirst(cell)))
			return NULL;
	return dt_expr_replace(condition, key_argument, stage);
}

DtObstacle *
dt_stage_obstacle(const DtStage *stage)
{
	if (stage->recomputed != NULL || stage->kind->obstacle == NULL)
		return stage->recomputed;
	return stage->kind->obstacle(stage);
}

bool
dt_type_has_one_spelling(Oid type, int32 typmod, Oid collation)
{
	TypeCacheEntry *entry;
	Oid equalimage;

	/* Trailing spaces do not count in a character string of no set length. */
	type = getBaseTypeAndTypmod(type, &typmod);
	if (type == BPCHAROID && typmod < 0)
		return false;

	entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	equalimage = get_opfamily_proc(entry->btree_opf,
								   entry->btree_opintype,
								   entry->btree_opintype,
								   BTEQUALIMAGE_PROC);
	return OidIsValid(equalimage) &&
		   DatumGetBool(OidFunctionCall1Coll(equalimage,
											 collation,
											 ObjectIdGetDatum(entry->btree_opintype)));
}
