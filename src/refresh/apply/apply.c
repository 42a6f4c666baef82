/*
 * apply.c
 *		Bring a dynamic table to a new result, touching only the rows that differ.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"

#include "catalog/partitions.h"
#include "refresh/apply/apply.h"
#include "refresh/apply/locator.h"
#include "refresh/apply/writer.h"
#include "refresh/rows/execute.h"
#include "refresh/rows/rows.h"

/*
 * Match the rows that go with those that come, by the keys that foreign keys reference.
 *
 * Deleting a row fires the ON DELETE actions of the rows that refer to it, even if
 * its key is inserted again.  So a row whose key stays must be updated.
 *
 * The changes are sorted as the key's index is, because keys that it finds equal
 * need not look or hash alike.  Those that one key leaves over go on to the next.
 */

/* The changes that are to be matched by one key. */
typedef struct KeySort
{
	Tuplesortstate *state;
	ExprState *same_key; /* of the inner and the outer tuple */
	int ncolumns;
	AttrNumber columns[INDEX_MAX_KEYS];
} KeySort;

typedef struct Pairing
{
	DtTarget *target;
	TupleDesc desc; /* the output columns, the weight and the tid */
	TupleTableSlot *input;
	List *indexes; /* OIDs of the keys yet to be used, after that of "sort" */
	KeySort *sort; /* NULL once all are used */
	DtNetter *rest;
} Pairing;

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

/* Does every foreign key have an ON UPDATE action, so that a referenced key can change? */
static bool
pairing_keys_can_change(Relation rel)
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
create_sort(Pairing *pairing, Relation index)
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
turn_to_next_key(Pairing *pairing)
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

/* NULL if no foreign key references the table. */
static Pairing *
pairing_create(DtTarget *target)
{
	List *indexes = referenced_indexes(target->rel);
	int natts = target->changes_desc->natts;
	Pairing *pairing;

	if (indexes == NIL)
		return NULL;
	pairing = palloc(sizeof(Pairing));
	*pairing = (Pairing){target, CreateTemplateTupleDesc(natts + 1), .indexes = indexes};
	for (int attnum = 1; attnum <= natts; attnum++)
		TupleDescCopyEntry(pairing->desc, attnum, target->changes_desc, attnum);
	TupleDescInitEntry(pairing->desc, natts + 1, "tid", TIDOID, -1, 0);
	pairing->input = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsVirtual);
	turn_to_next_key(pairing);
	return pairing->sort != NULL ? pairing : NULL;
}

/* Takes a netted change.  A row that goes has its tid, and the weight -1. */
static void
pairing_add(Pairing *pairing, DtChange *change)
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
change_in(Pairing *pairing, TupleTableSlot *slot)
{
	int ncolumns = pairing->target->ncolumns;

	slot_getallattrs(slot);
	return (DtChange){slot->tts_values,
					  slot->tts_isnull,
					  DatumGetInt64(slot->tts_values[ncolumns]),
					  .tid = *(ItemPointer) DatumGetPointer(slot->tts_values[ncolumns + 1])};
}

static void
leave_over(Pairing *pairing, TupleTableSlot *slot)
{
	DtChange change;

	if (TupIsNull(slot))
		return;
	change = change_in(pairing, slot);
	if (pairing->sort != NULL)
		pairing_add(pairing, &change);
	else if (change.weight < 0)
		dt_netter_subtract(pairing->rest, change.values, change.nulls, &change.tid);
	else
		dt_netter_add(pairing->rest, change.values, change.nulls, change.weight);
}

/* Returns false unless the context's tuples are the old and the new row of one key. */
static bool
update_if_pair(Pairing *pairing, KeySort *sort, ExprContext *context, DtWriter *writer)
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
pair_neighbors(Pairing *pairing, KeySort *sort, DtWriter *writer)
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

/* Writes each pair as an update, and gives the other changes to "rest".  Ends the pairing. */
static void
pairing_finish(Pairing *pairing, DtWriter *writer, DtNetter *rest)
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

/*
 * Turn netted changes into writes.
 *
 * A row that goes and one that comes with the same key become an update, which
 * spares the indexes and is what triggers and subscribers expect.  If it changes a
 * unique column it stays a delete and an insert, which a subscriber with the same
 * index can apply in any case.  But a foreign key must see an update, as above.
 */

struct DtApply
{
	DtTarget *target;
	DtDestination destination;
	DtLocator *locator; /* NULL if the rows that go come with their tids */
	DtHasher *key;		/* NULL if none is known */
	DtNetter *netter;
	Pairing *pairing; /* NULL unless foreign keys reference the table */
	DtWriter *writer;

	/* Updates that changed these could meet a duplicate that a later one removes. */
	Bitmapset *unique_columns;

	DtChange *held; /* a single row, waiting for a partner */
	MemoryContext held_context;
};

typedef struct Comparison
{
	DtNetter *netter;
	int ncolumns;
	Bitmapset *ignored;
} Comparison;

/* Sets the unique columns, and returns a hasher of the key, or NULL if there is none. */
static DtHasher *
examine_indexes(DtApply *apply)
{
	DtTarget *target = apply->target;
	List *indexes = RelationGetIndexList(target->rel);
	Bitmapset *key = NULL;
	DtHasher *hasher;
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		Form_pg_index form = index->rd_index;

		if (form->indisunique || form->indisexclusion)
			apply->unique_columns = bms_join(apply->unique_columns,
											 dt_target_index_columns(target, index));
		if (form->indisprimary)
			key = dt_target_index_columns(target, index);
		index_close(index, AccessShareLock);
	}
	if (key == NULL)
		key = dt_target_output_columns(target, apply->destination.key);
	if (key == NULL)
		return NULL;

	hasher = dt_hasher_create();
	for (int column = -1; (column = bms_next_member(key, column)) >= 0;)
		dt_hasher_add_image(hasher, column, TupleDescAttr(target->changes_desc, column)->atttypid);
	return hasher;
}

static DtApply *
begin(DtTarget *target, DtDestination destination)
{
	DtApply *apply = palloc0(sizeof(DtApply));

	apply->target = target;
	apply->destination = destination;
	apply->key = examine_indexes(apply);
	apply->netter = dt_netter_create(target->changes_desc, apply->key);
	return apply;
}

static void
insert_copies(DtApply *apply, DtChange *change)
{
	for (int64 i = 0; i < change->weight; i++)
	{
		CHECK_FOR_INTERRUPTS();
		dt_writer_insert(apply->writer, change->values, change->nulls);
	}
}

static void
locate_next(DtApply *apply, ItemPointer tid)
{
	dt_check(dt_locator_next(apply->locator, tid), "A row to be deleted is not in the table.");
}

/* Gives a row that goes the tid of its first copy. */
static void
locate(DtApply *apply, DtChange *change)
{
	if (change->weight > 0 || ItemPointerIsValid(&change->tid))
		return;
	if (change->weight == -1 &&
		dt_locator_guess(apply->locator, change->values, change->nulls, &change->tid))
		return;
	dt_locator_search(apply->locator, change->values, change->nulls);
	locate_next(apply, &change->tid);
}

static void
delete_copies(DtApply *apply, DtChange *change)
{
	dt_writer_delete(apply->writer, change);
	for (int64 i = 1; i < -change->weight; i++)
	{
		locate_next(apply, &change->tid);
		dt_writer_delete(apply->writer, change);
	}
}

static void
write_alone(DtApply *apply, DtChange *change)
{
	if (change->weight > 0)
		insert_copies(apply, change);
	else
		delete_copies(apply, change);
}

static void
release_held(DtApply *apply)
{
	if (apply->held != NULL)
		write_alone(apply, apply->held);
	apply->held = NULL;
}

static void
hold(DtApply *apply, DtChange *change)
{
	release_held(apply);
	apply->held = dt_change_hold(change, apply->target->changes_desc, apply->held_context);
}

/* Any row can be updated to any other, so equal hashes are evidence enough of one key. */
static bool
make_an_update(DtApply *apply, DtChange *a, DtChange *b)
{
	if (a == NULL || a->key_hash != b->key_hash || a->weight != -b->weight)
		return false;
	return dt_change_same_key(apply->target->types, apply->unique_columns, a, b);
}

static void
apply_change(DtChange *change, void *arg)
{
	DtApply *apply = arg;

	locate(apply, change);
	if (change->weight != 1 && change->weight != -1)
		write_alone(apply, change);
	else if (make_an_update(apply, apply->held, change))
	{
		DtChange *old = change->weight < 0 ? change : apply->held;
		DtChange *new = change->weight < 0 ? apply->held : change;

		dt_writer_update(apply->writer, old, new->values, new->nulls);
		apply->held = NULL;
	}
	else
		hold(apply, change);
}

static void
add_to_pairing(DtChange *change, void *arg)
{
	DtApply *apply = arg;

	locate(apply, change);
	if (change->weight < -1)
		delete_copies(apply, change);
	else
		pairing_add(apply->pairing, change);
}

/* Leaves the other changes in the netter. */
static void
update_referenced_rows(DtApply *apply)
{
	dt_netter_drain(apply->netter, add_to_pairing, apply);
	apply->netter = dt_netter_create(apply->target->changes_desc, apply->key);
	dt_writer_allow_exchanges(apply->writer);
	pairing_finish(apply->pairing, apply->writer, apply->netter);

	/* ON UPDATE actions can then follow a row whose referenced key changes. */
	if (pairing_keys_can_change(apply->target->rel))
		apply->unique_columns = NULL;
}

static DtRowCounts
finish(DtApply *apply)
{
	DtRowCounts counts;

	apply->writer = dt_writer_create(apply->target, apply->destination.overlay);
	if (apply->destination.overlay == NULL)
		apply->pairing = pairing_create(apply->target);
	if (apply->pairing != NULL)
		update_referenced_rows(apply);
	else if (apply->locator != NULL && !dt_netter_has_spilled(apply->netter))
		dt_writer_update_at_once(apply->writer);
	apply->held_context =
		AllocSetContextCreate(CurrentMemoryContext, "held change", ALLOCSET_DEFAULT_SIZES);
	dt_netter_drain(apply->netter, apply_change, apply);
	release_held(apply);
	MemoryContextDelete(apply->held_context);
	if (apply->locator != NULL)
		dt_locator_close(apply->locator);

	counts = dt_writer_finish(apply->writer);
	dt_target_close(apply->target);
	return counts;
}

DtApply *
dt_apply_begin(DtDestination destination)
{
	return begin(dt_target_open(destination.relid), destination);
}

DtSink
dt_apply_sink(DtApply *apply)
{
	return dt_netter_changes_sink(apply->netter);
}

DtNetter *
dt_apply_netter(DtApply *apply)
{
	return apply->netter;
}

DtRowCounts
dt_apply_finish_located(DtApply *apply)
{
	return finish(apply);
}

DtRowCounts
dt_apply_finish(DtApply *apply)
{
	apply->locator = dt_locator_open(apply->target, apply->destination.locator);
	return finish(apply);
}

/* Is the table empty, with nothing on it that an insert must serve but its guard? */
static bool
is_bare(Relation rel)
{
	TriggerDesc *triggers = rel->trigdesc;
	int ninsert_triggers = 0;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		ninsert_triggers += TRIGGER_FOR_INSERT(triggers->triggers[i].tgtype) ? 1 : 0;
	return ninsert_triggers <= 1 && rel->rd_rel->relkind == RELKIND_RELATION &&
		   RelationGetDescr(rel)->constr == NULL && RelationGetIndexList(rel) == NIL &&
		   RelationGetNumberOfBlocks(rel) == 0;
}

static void
insert_row(Datum *values, bool *nulls, void *writer)
{
	dt_writer_insert(writer, values, nulls);
}

/* There is nothing to compare, and too many partitions are noticed while the query runs. */
static DtRowCounts
fill_partitions(DtTarget *target, Query *query)
{
	DtWriter *writer = dt_writer_create(target, NULL);
	DtRowCounts counts;

	dt_execute_whole(query, (DtSink){insert_row, writer});
	counts = dt_writer_finish(writer);
	dt_target_close(target);
	return counts;
}

DtRowCounts
dt_apply_result(DtDestination destination, Query *query)
{
	DtTarget *target = dt_target_open(destination.relid);
	DtApply *apply;

	if (is_bare(target->rel) && destination.overlay == NULL)
	{
		DtRowCounts counts = {dt_execute_fill(query, target->rel), 0};

		dt_target_close(target);
		return counts;
	}

	if (dt_target_is_partitioned(target) && destination.overlay == NULL &&
		dt_partitions_of(destination.relid, NoLock) == NIL)
		return fill_partitions(target, query);

	apply = begin(target, destination);
	dt_execute_whole(query, dt_netter_rows_sink(apply->netter));
	dt_target_subtract_rows(target, apply->netter, NULL);
	return finish(apply);
}

static void
add_without_ignored(DtChange *change, void *arg)
{
	Comparison *comparison = arg;
	bool nulls[MaxHeapAttributeNumber];

	for (int i = 0; i < comparison->ncolumns; i++)
		nulls[i] = change->nulls[i] || bms_is_member(i, comparison->ignored);
	dt_netter_add(comparison->netter, change->values, nulls, change->weight);
}

int64
dt_apply_count_differences(Oid relid, Query *query, Bitmapset *ignored, DtRowExpr *spared)
{
	DtTarget *target = dt_target_open(relid);
	DtNetter *netter = dt_netter_create(target->changes_desc, NULL);
	int64 count = 0;

	dt_execute_whole(query, dt_netter_rows_sink(netter));
	dt_target_subtract_rows(target, netter, spared);
	if (ignored != NULL)
	{
		Comparison rest = {dt_netter_create(target->changes_desc, NULL), target->ncolumns, ignored};

		dt_netter_drain(netter, add_without_ignored, &rest);
		netter = rest.netter;
	}
	dt_netter_drain(netter, dt_change_count, &count);
	dt_target_close(target);
	return count;
}
