/*
 * pairing.c
 *		Match the rows that go with those that come, by the keys that foreign keys reference.
 *
 * Deleting a row fires the ON DELETE actions of the rows that refer to it, even if
 * its key is inserted again.  So a row whose key stays must be updated.
 *
 * The changes are sorted as the key's index is, because keys that it finds equal
 * need not look or hash alike.  Those that one key leaves over go on to the next.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"

#include "refresh/apply/pairing.h"

/* The changes that are to be matched by one key. */
typedef struct KeySort
{
	Tuplesortstate *state;
	ExprState *same_key; /* of the inner and the outer tuple */
	int ncolumns;
	AttrNumber columns[INDEX_MAX_KEYS];
} KeySort;

struct DtPairing
{
	DtTarget *target;
	TupleDesc desc; /* the output columns, the weight and the tid */
	TupleTableSlot *input;
	List *indexes; /* OIDs of the keys yet to be used, after that of "sort" */
	KeySort *sort; /* NULL once all are used */
	DtNetter *rest;
};

static bool
is_primary_key(Oid index_id)
{
	Relation index = index_open(index_id, AccessShareLock);
	bool primary = index->rd_index->indisprimary;

	index_close(index, NoLock);
	return primary;
}

/* The primary key comes first. */
static List *
referenced_indexes(Relation rel)
{
	List *indexes = NIL;

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		Trigger *trigger = &rel->trigdesc->triggers[i];
		Oid index = trigger->tgconstrindid;

		if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_PK ||
			list_member_oid(indexes, index))
			continue;
		indexes = is_primary_key(index) ? lcons_oid(index, indexes) : lappend_oid(indexes, index);
	}
	return indexes;
}

bool
dt_pairing_keys_can_change(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		Oid function = rel->trigdesc->triggers[i].tgfoid;

		if (function == F_RI_FKEY_NOACTION_UPD || function == F_RI_FKEY_RESTRICT_UPD)
			return false;
	}
	return true;
}

static AttrNumber
output_column(DtTarget *target, AttrNumber attnum)
{
	AttrNumber column = 1;

	while (target->attnums[column - 1] != attnum)
		column++;
	return column;
}

/* NULL for a temporal key, which is no btree.  Its foreign keys have no ON DELETE action. */
static KeySort *
create_sort(DtPairing *pairing, Relation index)
{
	KeySort *sort;
	Oid orderings[INDEX_MAX_KEYS];
	Oid equalities[INDEX_MAX_KEYS];
	bool nulls_first[INDEX_MAX_KEYS] = {0};

	if (index->rd_index->indisexclusion)
		return NULL;
	sort = palloc(sizeof(KeySort));
	sort->ncolumns = IndexRelationGetNumberOfKeyAttributes(index);
	for (int i = 0; i < sort->ncolumns; i++)
	{
		Oid family = index->rd_opfamily[i];
		Oid type = index->rd_opcintype[i];

		sort->columns[i] = output_column(pairing->target, index->rd_index->indkey.values[i]);
		orderings[i] = get_opfamily_member(family, type, type, BTLessStrategyNumber);
		equalities[i] = get_opcode(get_opfamily_member(family, type, type, BTEqualStrategyNumber));
	}
	sort->same_key = ExecBuildGroupingEqual(pairing->desc,
											pairing->desc,
											&TTSOpsMinimalTuple,
											&TTSOpsMinimalTuple,
											sort->ncolumns,
											sort->columns,
											equalities,
											index->rd_indcollation,
											NULL);
	sort->state = tuplesort_begin_heap(pairing->desc,
									   sort->ncolumns,
									   sort->columns,
									   orderings,
									   index->rd_indcollation,
									   nulls_first,
									   work_mem,
									   NULL,
									   TUPLESORT_NONE);
	return sort;
}

static void
turn_to_next_key(DtPairing *pairing)
{
	pairing->sort = NULL;
	while (pairing->sort == NULL && pairing->indexes != NIL)
	{
		Relation index = index_open(linitial_oid(pairing->indexes), AccessShareLock);

		pairing->sort = create_sort(pairing, index);
		pairing->indexes = list_delete_first(pairing->indexes);
		index_close(index, NoLock);
	}
}

DtPairing *
dt_pairing_create(DtTarget *target)
{
	List *indexes = referenced_indexes(target->rel);
	int natts = target->changes_desc->natts;
	DtPairing *pairing;

	if (indexes == NIL)
		return NULL;
	pairing = palloc(sizeof(DtPairing));
	*pairing = (DtPairing){target, CreateTemplateTupleDesc(natts + 1), .indexes = indexes};
	for (int attnum = 1; attnum <= natts; attnum++)
		TupleDescCopyEntry(pairing->desc, attnum, target->changes_desc, attnum);
	TupleDescInitEntry(pairing->desc, natts + 1, "tid", TIDOID, -1, 0);
	pairing->input = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsVirtual);
	turn_to_next_key(pairing);
	return pairing->sort != NULL ? pairing : NULL;
}

void
dt_pairing_add(DtPairing *pairing, DtChange *change)
{
	TupleTableSlot *slot = ExecClearTuple(pairing->input);
	int ncolumns = pairing->target->ncolumns;

	memset(slot->tts_isnull, false, pairing->desc->natts);
	memcpy(slot->tts_isnull, change->nulls, ncolumns);
	memcpy(slot->tts_values, change->values, ncolumns * sizeof(Datum));
	slot->tts_values[ncolumns] = Int64GetDatum(change->weight);
	slot->tts_values[ncolumns + 1] = PointerGetDatum(&change->tid);
	tuplesort_puttupleslot(pairing->sort->state, ExecStoreVirtualTuple(slot));
}

static DtChange
change_in(DtPairing *pairing, TupleTableSlot *slot)
{
	int ncolumns = pairing->target->ncolumns;

	slot_getallattrs(slot);
	return (DtChange){slot->tts_values,
					  slot->tts_isnull,
					  DatumGetInt64(slot->tts_values[ncolumns]),
					  .tid = *(ItemPointer) DatumGetPointer(slot->tts_values[ncolumns + 1])};
}

static void
leave_over(DtPairing *pairing, TupleTableSlot *slot)
{
	DtChange change;

	if (TupIsNull(slot))
		return;
	change = change_in(pairing, slot);
	if (pairing->sort != NULL)
		dt_pairing_add(pairing, &change);
	else if (change.weight < 0)
		dt_netter_subtract(pairing->rest, change.values, change.nulls, &change.tid);
	else
		dt_netter_add(pairing->rest, change.values, change.nulls, change.weight);
}

/* Returns false unless the context's tuples are the old and the new row of one key. */
static bool
update_if_pair(DtPairing *pairing, KeySort *sort, ExprContext *context, DtWriter *writer)
{
	DtChange a = change_in(pairing, context->ecxt_innertuple);
	DtChange b = change_in(pairing, context->ecxt_outertuple);
	DtChange *old = a.weight < 0 ? &a : &b;
	DtChange *new = a.weight < 0 ? &b : &a;

	if (old->weight != -1 || new->weight != 1 || !ExecQual(sort->same_key, context))
		return false;

	/* Nothing refers to a key with a NULL. */
	for (int i = 0; i < sort->ncolumns; i++)
		if (new->nulls[sort->columns[i] - 1])
			return false;
	dt_writer_update(writer, old, new->values, new->nulls);
	return true;
}

static void
pair_neighbors(DtPairing *pairing, KeySort *sort, DtWriter *writer)
{
	ExprContext *context = CreateStandaloneExprContext();
	TupleTableSlot *previous = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsMinimalTuple);
	TupleTableSlot *current = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsMinimalTuple);

	context->ecxt_innertuple = previous;
	context->ecxt_outertuple = current;
	tuplesort_performsort(sort->state);
	while (tuplesort_gettupleslot(sort->state, true, false, current, NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

		CHECK_FOR_INTERRUPTS();
		if (!TupIsNull(previous) && update_if_pair(pairing, sort, context, writer))
			ExecClearTuple(previous);
		else
		{
			leave_over(pairing, previous);
			ExecCopySlot(previous, current);
		}
		MemoryContextSwitchTo(caller);
		ResetExprContext(context);
	}
	leave_over(pairing, previous);

	ExecDropSingleTupleTableSlot(previous);
	ExecDropSingleTupleTableSlot(current);
	FreeExprContext(context, true);
	tuplesort_end(sort->state);
}

void
dt_pairing_finish(DtPairing *pairing, DtWriter *writer, DtNetter *rest)
{
	pairing->rest = rest;
	while (pairing->sort != NULL)
	{
		KeySort *sort = pairing->sort;

		turn_to_next_key(pairing);
		pair_neighbors(pairing, sort, writer);
	}
	ExecDropSingleTupleTableSlot(pairing->input);
}
