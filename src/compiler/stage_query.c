/*
 * stage_query.c
 *		The table of a stage, and the queries that compute its rows.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "catalog/access.h"
#include "compiler/builder.h"
#include "compiler/stage_query.h"

static TupleDesc
first_columns(DtStage *stage, int natts)
{
	TupleDesc desc = CreateTemplateTupleDesc(natts);
	ListCell *cell;

	TupleDescInitEntry(desc, DT_STAGE_HASH, "hash", INT8OID, -1, 0);
	TupleDescInitEntry(desc, DT_STAGE_UNIFORM, "uniform", BOOLOID, -1, 0);
	TupleDescInitEntry(desc, DT_STAGE_ROWS, "rows", INT8OID, -1, 0);
	foreach(cell, stage->columns)
	{
		DtStageColumn *column = lfirst(cell);
		Node *expr = (Node *) column->expr;
		char name[NAMEDATALEN];

		if (column->attnum <= DT_STAGE_ROWS || column->attnum > natts)
			continue;
		snprintf(name,
				 sizeof(name),
				 column->rule == DT_RULE_KEY ? "key_%d" : "value_%d",
				 column->attnum - DT_STAGE_ROWS);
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
	return first_columns(stage, DT_STAGE_ROWS + stage->nkeys);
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

static Expr *
equality(Oid operator, Expr * left, Expr *right, Oid collation)
{
	return make_opclause(operator, BOOLOID, false, left, right, InvalidOid, collation);
}

static Expr *
bigints_equal(Expr *left, Expr *right)
{
	return equality(lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr, left, right, InvalidOid);
}

static Expr *
is_null(Expr *value)
{
	NullTest *test = makeNode(NullTest);

	/* Not argisrow: a row of NULLs is a key of its own. */
	test->arg = value;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

static DtStageColumn *
key_column(DtStage *stage, int key)
{
	return list_nth(stage->columns, key);
}

static Expr *
key_value(DtBuilder *builder, DtStage *stage, int key)
{
	return dt_builder_expr(builder, key_column(stage, key)->expr);
}

static Expr *
key_hash(DtBuilder *builder, DtStage *stage)
{
	List *keys = NIL;

	if (stage->nkeys == 0)
		return (
			Expr *) makeConst(INT8OID, -1, InvalidOid, 8, Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	for (int key = 0; key < Min(stage->nkeys, DT_MAX_HASHED_COLUMNS); key++)
		keys = lappend(keys, key_value(builder, stage, key));
	return dt_expr_call(DT_INTERNAL_SCHEMA, "key_hash", INT8OID, keys);
}

/* 1.0 and 1.00 fall in one group, which must show a spelling that one of its rows has. */
static Expr *
spelled_alike(DtBuilder *builder, DtStage *stage)
{
	List *conditions = NIL;

	for (int key = 0; key < stage->nkeys; key++)
	{
		Var *value = castNode(Var, key_value(builder, stage, key));
		Expr *image;

		if (dt_type_has_one_spelling(value->vartype, value->vartypmod, value->varcollid))
			continue;
		image = dt_expr_call(DT_SCHEMA, "row_hash", INT8OID, list_make1(value));
		conditions =
			lappend(conditions,
					bigints_equal(dt_expr_aggregate(F_MIN_INT8, INT8OID, image),
								  dt_expr_aggregate(F_MAX_INT8, INT8OID, copyObject(image))));
	}
	return make_ands_explicit(conditions);
}

static DtBuilder *
build_grouping(DtStage *stage)
{
	DtBuilder *builder = dt_builder_create(NULL);
	Query *query = builder->query;
	ListCell *cell;

	dt_builder_join(builder, stage->input);
	query->hasAggs = true;
	dt_builder_output(builder, key_hash(builder, stage));
	dt_builder_output(builder, spelled_alike(builder, stage));
	dt_builder_output(builder, dt_expr_aggregate(F_COUNT_, INT8OID, NULL));

	foreach(cell, stage->columns)
	{
		DtStageColumn *column = lfirst(cell);
		TargetEntry *entry;

		if (column->attnum <= DT_STAGE_ROWS)
			continue;
		entry = dt_builder_output(builder, dt_builder_expr(builder, column->expr));
		if (column->rule == DT_RULE_KEY)
		{
			SortGroupClause *clause = copyObject(column->clause);

			clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
			query->groupClause = lappend(query->groupClause, clause);
		}
	}
	return builder;
}

Query *
dt_stage_query_all(DtStage *stage)
{
	return build_grouping(stage)->query;
}

static Expr *
key_matches(DtBuilder *builder, DtStage *stage, int key, Var *touched)
{
	DtStageColumn *column = key_column(stage, key);

	return equality(column->clause->eqop,
					key_value(builder, stage, key),
					(Expr *) touched,
					column->collation);
}

/* The touched groups are distinct, so a join to them repeats no row. */
Query *
dt_stage_query_touched(DtStage *stage, Bitmapset *null_keys, double ngroups)
{
	DtBuilder *builder = build_grouping(stage);
	TupleDesc desc = dt_stage_keys_desc(stage);
	int groups = 0;

	if (bms_num_members(null_keys) < stage->nkeys)
		groups = dt_builder_add_rows(builder, DT_TOUCHED_GROUPS, desc, ngroups);

	for (int key = 0; key < stage->nkeys; key++)
	{
		Var *touched = dt_builder_var(groups, desc, key_column(stage, key)->attnum);

		dt_builder_where(builder,
						 bms_is_member(key, null_keys) ? is_null(key_value(builder, stage, key)) :
														 key_matches(builder, stage, key, touched));
	}
	return builder->query;
}

Query *
dt_stage_query_touched_by_hash(DtStage *stage, double ngroups)
{
	DtBuilder *builder = build_grouping(stage);
	TupleDesc desc = dt_stage_keys_desc(stage);
	int groups = dt_builder_add_rows(builder, DT_TOUCHED_GROUPS, desc, ngroups);

	dt_builder_where(builder,
					 bigints_equal(key_hash(builder, stage),
								   (Expr *) dt_builder_var(groups, desc, DT_STAGE_HASH)));
	for (int key = 0; key < stage->nkeys; key++)
	{
		Var *touched = dt_builder_var(groups, desc, key_column(stage, key)->attnum);
		Expr *both_null = make_andclause(list_make2(is_null(key_value(builder, stage, key)),
													is_null((Expr *) copyObject(touched))));

		dt_builder_where(builder,
						 make_orclause(
							 list_make2(key_matches(builder, stage, key, touched), both_null)));
	}
	return builder->query;
}
