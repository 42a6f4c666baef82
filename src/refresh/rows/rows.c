/*
 * rows.c
 *		Rows on their way through a refresh.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/datum.h"

#include "refresh/rows/image.h"
#include "refresh/rows/rows.h"

typedef struct NamedRelation
{
	EphemeralNamedRelationData relation;
	DtRows *rows;
} NamedRelation;

typedef struct Constants
{
	TupleDesc desc;
	int64 weight;
	List *list;
} Constants;

DtRows *
dt_rows_create(TupleDesc desc)
{
	DtRows *rows = palloc0(sizeof(DtRows));

	rows->desc = desc;
	rows->store = tuplestore_begin_heap(false, false, work_mem);
	rows->has_null = palloc(desc->natts);
	rows->summaries = palloc(desc->natts * sizeof(DtSummary));
	dt_rows_clear(rows);
	return rows;
}

void
dt_rows_clear(DtRows *rows)
{
	tuplestore_clear(rows->store);
	rows->count = 0;
	memset(rows->has_null, false, rows->desc->natts);
	for (int i = 0; i < rows->desc->natts; i++)
		rows->summaries[i] = (DtSummary){.least = PG_INT64_MAX, .greatest = PG_INT64_MIN};
}

void
dt_rows_add(DtRows *rows, Datum *values, bool *nulls)
{
	tuplestore_putvalues(rows->store, rows->desc, values, nulls);
	for (int i = 0; i < rows->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(rows->desc, i);
		DtSummary *summary = &rows->summaries[i];
		int64 value;

		rows->has_null[i] |= nulls[i];
		if (nulls[i] || !column->attbyval)
			continue;
		value = dt_image_integer(values[i], column->attlen);
		summary->nrepeats += rows->count > 0 && value == summary->latest ? 1 : 0;
		summary->latest = value;
		summary->least = Min(summary->least, value);
		summary->greatest = Max(summary->greatest, value);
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

Const *
dt_rows_constant(Form_pg_attribute column, Datum value, bool isnull)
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

/* Queries use read pointers of their own. */
void
dt_rows_rewind(DtRows *rows)
{
	tuplestore_select_read_pointer(rows->store, 0);
	tuplestore_rescan(rows->store);
}

bool
dt_rows_next(DtRows *rows, TupleTableSlot *slot)
{
	CHECK_FOR_INTERRUPTS();
	if (!tuplestore_gettupleslot(rows->store, true, false, slot))
		return false;
	slot_getallattrs(slot);
	return true;
}

void
dt_rows_read(DtRows *rows, DtSink sink)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rows->desc, &TTSOpsMinimalTuple);

	dt_rows_rewind(rows);
	while (dt_rows_next(rows, slot))
		sink.put(slot->tts_values, slot->tts_isnull, sink.arg);
	ExecDropSingleTupleTableSlot(slot);
}

static void
collect_constants(Datum *values, bool *nulls, void *arg)
{
	Constants *constants = arg;
	int ncolumns = constants->desc->natts - 1;

	for (int i = 0; i < ncolumns && DatumGetInt64(values[ncolumns]) == constants->weight; i++)
		constants->list =
			lappend(constants->list,
					dt_rows_constant(TupleDescAttr(constants->desc, i), values[i], nulls[i]));
}

List *
dt_rows_constants(DtRows *rows, int64 weight)
{
	Constants constants = {rows->desc, weight};

	dt_rows_read(rows, (DtSink){collect_constants, &constants});
	return constants.list;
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
dt_rows_find(QueryEnvironment *env, RangeTblEntry *rte)
{
	NamedRelation *named = rte->rtekind == RTE_NAMEDTUPLESTORE ?
							   (NamedRelation *) get_ENR(env, rte->enrname) :
							   NULL;

	return named != NULL ? named->rows : NULL;
}

DtSorter *
dt_sorter_begin(int nkeys, Oid key_type, TupleDesc columns)
{
	DtSorter *sorter = palloc0(sizeof(DtSorter));
	TupleDesc desc = CreateTemplateTupleDesc(nkeys + columns->natts);
	AttrNumber keys[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS];
	Oid collations[INDEX_MAX_KEYS];
	bool nulls_first[INDEX_MAX_KEYS] = {0};

	Assert(nkeys > 0 && nkeys <= INDEX_MAX_KEYS && (key_type == INT8OID || key_type == TEXTOID));
	for (int i = 0; i < nkeys; i++)
	{
		keys[i] = i + 1;
		operators[i] = key_type == TEXTOID ? TextLessOperator : Int8LessOperator;
		collations[i] = key_type == TEXTOID ? C_COLLATION_OID : InvalidOid;
		TupleDescInitEntry(desc, keys[i], NULL, key_type, -1, 0);
	}
	for (int i = 1; i <= columns->natts; i++)
		TupleDescCopyEntry(desc, nkeys + i, columns, i);

	sorter->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	memset(sorter->input->tts_isnull, false, desc->natts);
	sorter->output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sorter->state = tuplesort_begin_heap(desc,
										 nkeys,
										 keys,
										 operators,
										 collations,
										 nulls_first,
										 work_mem,
										 NULL,
										 TUPLESORT_NONE);
	return sorter;
}

void
dt_sorter_put(DtSorter *sorter)
{
	tuplesort_puttupleslot(sorter->state, ExecStoreVirtualTuple(sorter->input));
	ExecClearTuple(sorter->input);
}

bool
dt_sorter_next(DtSorter *sorter)
{
	CHECK_FOR_INTERRUPTS();
	if (!sorter->is_sorted)
		tuplesort_performsort(sorter->state);
	sorter->is_sorted = true;
	if (!tuplesort_gettupleslot(sorter->state, true, false, sorter->output, NULL))
		return false;
	slot_getallattrs(sorter->output);
	return true;
}

void
dt_sorter_end(DtSorter *sorter)
{
	ExecDropSingleTupleTableSlot(sorter->input);
	ExecDropSingleTupleTableSlot(sorter->output);
	tuplesort_end(sorter->state);
}
