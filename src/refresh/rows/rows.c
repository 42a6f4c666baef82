/*
 * rows.c
 *		Rows on their way through a refresh.
 */
#include "postgres.h"

#include "executor/tuptable.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/datum.h"

#include "refresh/rows/rows.h"

typedef struct NamedRelation
{
	EphemeralNamedRelationData relation;
	DtRows *rows;
} NamedRelation;

DtRows *
dt_rows_create(TupleDesc desc)
{
	DtRows *rows = palloc0(sizeof(DtRows));

	rows->desc = desc;
	rows->store = tuplestore_begin_heap(false, false, work_mem);
	rows->has_null = palloc0(desc->natts);
	rows->nrepeats = palloc0(desc->natts * sizeof(int64));
	rows->latest = palloc0(desc->natts * sizeof(Datum));
	return rows;
}

void
dt_rows_add(DtRows *rows, Datum *values, bool *nulls)
{
	tuplestore_putvalues(rows->store, rows->desc, values, nulls);
	for (int i = 0; i < rows->desc->natts; i++)
	{
		rows->has_null[i] |= nulls[i];
		if (nulls[i] || !TupleDescAttr(rows->desc, i)->attbyval)
			continue;
		rows->nrepeats[i] += rows->count > 0 && values[i] == rows->latest[i] ? 1 : 0;
		rows->latest[i] = values[i];
	}
	rows->count++;
}

static void
put_row(Datum *values, bool *nulls, void *rows)
{
	dt_rows_add(rows, values, nulls);
}

DtSink
dt_rows_sink(DtRows *rows)
{
	return (DtSink){put_row, rows};
}

static Const *
make_constant(Form_pg_attribute column, Datum value, bool isnull)
{
	if (!isnull)
		value = column->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) :
									   datumCopy(value, column->attbyval, column->attlen);
	return makeConst(column->atttypid,
					 column->atttypmod,
					 column->attcollation,
					 column->attlen,
					 value,
					 isnull,
					 column->attbyval);
}

List *
dt_rows_constants(DtRows *rows, int64 weight)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rows->desc, &TTSOpsMinimalTuple);
	int ncolumns = rows->desc->natts - 1;
	List *constants = NIL;

	/* Queries use read pointers of their own. */
	tuplestore_select_read_pointer(rows->store, 0);
	tuplestore_rescan(rows->store);
	while (tuplestore_gettupleslot(rows->store, true, false, slot))
	{
		slot_getallattrs(slot);
		for (int i = 0; i < ncolumns && DatumGetInt64(slot->tts_values[ncolumns]) == weight; i++)
			constants = lappend(constants,
								make_constant(TupleDescAttr(rows->desc, i),
											  slot->tts_values[i],
											  slot->tts_isnull[i]));
	}
	ExecDropSingleTupleTableSlot(slot);
	return constants;
}

int64
dt_rows_count(DtRows *rows)
{
	return rows != NULL ? rows->count : 0;
}

void
dt_rows_end(DtRows *rows)
{
	if (rows != NULL)
		tuplestore_end(rows->store);
}

DtNamedRows *
dt_rows_name(QueryEnvironment *env, const char *name, DtRows *rows)
{
	EphemeralNamedRelation relation;
	DtNamedRows *named;

	if (dt_rows_count(rows) == 0)
		return NULL;

	relation = palloc0(sizeof(NamedRelation));
	((NamedRelation *) relation)->rows = rows;
	relation->md.name = pstrdup(name);
	relation->md.tupdesc = rows->desc;
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->md.enrtuples = rows->count;
	relation->reldata = rows->store;
	register_ENR(env, relation);

	named = palloc(sizeof(DtNamedRows));
	*named = (DtNamedRows){name, rows->count, rows->has_null};
	return named;
}

DtRows *
dt_rows_find(QueryEnvironment *env, const char *name)
{
	NamedRelation *named = (NamedRelation *) get_ENR(env, name);

	return named != NULL ? named->rows : NULL;
}
