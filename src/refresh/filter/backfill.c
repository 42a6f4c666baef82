/*
 * backfill.c
 *		Give a dynamic table frozen rows: those of another table, or its own in new columns.
 */
#include "postgres.h"

#include "access/relation.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/relation.h"
#include "binding/coerce.h"
#include "compat.h"
#include "policy/apply.h"
#include "refresh/apply/writer.h"
#include "refresh/filter/backfill.h"
#include "refresh/rows/execute.h"

/* How one new column gets its values. */
typedef struct Conversion
{
	ColumnDef *column;
	Var *origin;	 /* NULL if it has none */
	DtRowExpr *cast; /* from the origin's row */
	DtRowExpr *back; /* there and back again; NULL if that needs no checking */
} Conversion;

typedef struct Converter
{
	Oid relid;		  /* that the rows come from */
	const char *hint; /* for a value that cannot be converted */
	DtRegion *region;
	Conversion *conversions;
	int ncolumns;
	DtRows *rows;
} Converter;

static Var *
find_origin(Relation rel, const char *name)
{
	TupleDesc desc = RelationGetDescr(rel);
	int position = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		position += !column->attisdropped;
		if (!column->attisdropped && namestrcmp(&column->attname, name) == 0)
			return makeVar(1,
						   position,
						   column->atttypid,
						   column->atttypmod,
						   column->attcollation,
						   0);
	}
	return NULL;
}

/* Leaves the conversion without a cast if there is none that can be checked. */
static void
prepare_exact_cast(Conversion *conversion)
{
	TypeName *type = conversion->column->typeName;
	Var *origin = conversion->origin;
	Node *cast = dt_coerce_explicitly((Node *) origin, type->typeOid, type->typemod);
	Node *back = dt_coerce_explicitly(copyObject(cast), origin->vartype, origin->vartypmod);

	if (back == NULL)
		return;
	conversion->cast = dt_row_expr_prepare((Expr *) cast);
	if (!IsA(back, Var))
		conversion->back = dt_row_expr_prepare((Expr *) back);
}

static Converter
make_converter(Relation rel, List *columns, const char *hint)
{
	Converter converter = {RelationGetRelid(rel), hint};
	List *vars = NIL;

	converter.conversions = palloc0(list_length(columns) * sizeof(Conversion));
	foreach_ptr(ColumnDef, column, columns)
	{
		TypeName *type = column->typeName;
		Conversion *conversion = &converter.conversions[converter.ncolumns++];

		*conversion = (Conversion){column, find_origin(rel, column->colname)};
		if (conversion->origin != NULL)
			prepare_exact_cast(conversion);
		vars = lappend(vars, makeVar(1, 1, type->typeOid, type->typemod, column->collOid, 0));
	}
	converter.rows = dt_rows_create(dt_builder_changes_desc(vars));
	return converter;
}

static char *
new_type(const Conversion *conversion)
{
	return format_type_with_typemod(conversion->column->typeName->typeOid,
									conversion->column->typeName->typemod);
}

static void
refuse_conversion(Converter *converter, const Conversion *conversion)
{
	ereport(ERROR,
			errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("cannot convert column \"%s\" of \"%s\" to type %s",
				   conversion->column->colname,
				   get_rel_name(converter->relid),
				   new_type(conversion)),
			errdetail("That would alter frozen rows."),
			errhint("%s", converter->hint));
}

static bool
comes_back(const Conversion *conversion, Datum *values, bool *nulls)
{
	Var *origin = conversion->origin;
	int at = origin->varattno - 1;
	bool isnull;
	Datum back = dt_row_expr_evaluate(conversion->back, values, nulls, &isnull);

	return dt_image_same_value(origin->vartype,
							   origin->varcollid,
							   (NullableDatum){values[at], nulls[at]},
							   (NullableDatum){back, isnull});
}

static void
convert_row(Datum *values, bool *nulls, void *arg)
{
	Converter *converter = arg;
	Datum *converted = palloc0((converter->ncolumns + 1) * sizeof(Datum));
	bool *absent = palloc0(converter->ncolumns + 1);

	for (int i = 0; i < converter->ncolumns; i++)
	{
		Conversion *conversion = &converter->conversions[i];

		absent[i] = true;
		if (conversion->origin == NULL)
			continue;
		if (conversion->cast == NULL ||
			(conversion->back != NULL && !comes_back(conversion, values, nulls)))
			refuse_conversion(converter, conversion);
		converted[i] = dt_row_expr_evaluate(conversion->cast, values, nulls, &absent[i]);

		/* The table may be emptied before the rows are used. */
		if (!absent[i] && TupleDescAttr(converter->rows->desc, i)->attlen == -1)
			converted[i] = PointerGetDatum(PG_DETOAST_DATUM(converted[i]));
	}
	converted[converter->ncolumns] = Int64GetDatum(1);
	dt_rows_add(converter->rows, converted, absent);
}

/* From another table */

/* Returns a clause for each column that does not match, or NULL. */
static char *
match_columns(Converter *converter, Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	List *names = NIL;
	StringInfoData problems;

	initStringInfo(&problems);
	for (int i = 0; i < converter->ncolumns; i++)
	{
		Conversion *conversion = &converter->conversions[i];
		TypeName *type = conversion->column->typeName;
		char *name = conversion->column->colname;
		Var *origin = conversion->origin;

		names = lappend(names, makeString(name));
		if (origin == NULL)
			appendStringInfo(&problems, ", \"%s\" is missing", name);
		else if (conversion->cast == NULL ||
				 TypeCategory(origin->vartype) != TypeCategory(type->typeOid))
			appendStringInfo(&problems,
							 ", \"%s\" is of type %s instead of %s",
							 name,
							 format_type_with_typemod(origin->vartype, origin->vartypmod),
							 new_type(conversion));
	}
	for (int i = 0; i < desc->natts; i++)
	{
		char *name = NameStr(TupleDescAttr(desc, i)->attname);

		if (!TupleDescAttr(desc, i)->attisdropped && !list_member(names, makeString(name)))
			appendStringInfo(&problems, ", \"%s\" is not in the query", name);
	}
	return problems.len > 0 ? problems.data + strlen(", ") : NULL;
}

Query *
dt_backfill_query(Oid relid)
{
	char *sql = psprintf("TABLE %s", dt_relation_qualified_name(relid));
	RawStmt *raw = linitial(raw_parser(sql, RAW_PARSE_DEFAULT));
	Query *query = linitial(QueryRewrite(parse_analyze_fixedparams(raw, sql, NULL, 0, NULL)));

	dt_policies_waive_for_copy(query, relid);
	return query;
}

DtRows *
dt_backfill_read(RangeVar *name, List *columns)
{
	Relation rel = relation_openrv(name, AccessShareLock);
	Query *query = dt_backfill_query(RelationGetRelid(rel));
	Converter converter = make_converter(rel, columns, "Backfill from a view that converts it.");
	char *problems = match_columns(&converter, rel);

	if (problems != NULL)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot backfill from \"%s\", whose columns do not match: %s",
					   name->relname,
					   problems),
				errhint("Backfill from a view that has the query's columns."));
	if (!dt_policies_allow_copy(converter.relid))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot backfill from \"%s\", which has row-level security", name->relname),
				errdetail("Its policies could hide rows from you, "
						  "which would then be missing for good."),
				errhint("Run the statement as a role that they do not apply to, "
						"or backfill from a view."));
	relation_close(rel, NoLock);

	PushCopiedSnapshot(GetTransactionSnapshot());
	dt_execute_whole(query, (DtSink){convert_row, &converter});
	PopActiveSnapshot();
	return converter.rows;
}

/* From the table itself */

static void
save_row(DtChange *row, void *arg)
{
	Converter *converter = arg;

	if (converter->region == NULL || dt_frozen_contains(converter->region, row->values, row->nulls))
		convert_row(row->values, row->nulls, converter);
}

DtRows *
dt_backfill_save(Oid relid, DtRegion *region, List *columns)
{
	Relation rel = relation_open(relid, NoLock);
	Converter converter =
		make_converter(rel,
					   columns,
					   "Keep the type by a cast in the query, or first update the frozen rows.");

	relation_close(rel, NoLock);
	converter.region = region;
	dt_target_scan(relid, save_row, &converter);
	return converter.rows;
}

static void
insert_row(Datum *values, bool *nulls, void *writer)
{
	dt_writer_insert(writer, values, nulls);
}

void
dt_backfill_insert(Oid relid, DtRegion *region, DtRows *rows)
{
	DtTarget *target = dt_target_open(relid);
	DtWriter *writer = dt_writer_create(target, NULL);
	QueryEnvironment *env = create_queryEnv();
	DtState *state = dt_state_load(relid);

	if (region == NULL)
		dt_rows_read(rows, (DtSink){insert_row, writer});
	else if (rows->count > 0)
		dt_execute_delta(dt_select_from_rows(rows, env, list_make1(region->predicate))->query,
						 env,
						 (DtSink){insert_row, writer});
	dt_rows_end(rows);
	(void) dt_writer_finish(writer);
	dt_target_close(target);
	if (region == NULL)
		return;

	dt_frozen_set_instant(state, region->instant);
	dt_state_store(state);
}

void
dt_backfill_confirm(Oid relid, DtRegion *region, int64 nfrozen)
{
	if (dt_frozen_count(relid, region) < nfrozen)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this change would thaw frozen rows of dynamic table \"%s\"",
					   get_rel_name(relid)),
				errdetail("Its IMMUTABLE WHERE would mean something else, with other column types "
						  "or under this session's settings, such as TimeZone."),
				errhint("Keep the types and settings that the table was defined with, "
						"or first use UNSET IMMUTABLE WHERE."));
}
