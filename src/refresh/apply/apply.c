/*
 * apply.c
 *		Bring a dynamic table to a new result, touching only the rows that differ.
 *
 * A row that goes and one that comes with the same key become an update, which
 * spares the indexes and is what triggers and subscribers expect.  If it changes a
 * unique column it stays a delete and an insert, which a subscriber with the same
 * index can apply in any case.  But a foreign key must see an update; see pairing.c.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/partitions.h"
#include "refresh/apply/apply.h"
#include "refresh/apply/locator_scan.h"
#include "refresh/apply/pairing.h"
#include "refresh/rows/execute.h"

struct DtApply
{
	DtTarget *target;
	DtDestination destination;
	DtLocator *locator; /* NULL if the rows that go come with their tids */
	DtHasher *key;		/* NULL if none is known */
	DtNetter *netter;
	DtPairing *pairing; /* NULL unless foreign keys reference the table */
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
	return key != NULL ? dt_target_hasher(target, key) : NULL;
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
		dt_pairing_add(apply->pairing, change);
}

/* Leaves the other changes in the netter. */
static void
update_referenced_rows(DtApply *apply)
{
	dt_netter_drain(apply->netter, add_to_pairing, apply);
	apply->netter = dt_netter_create(apply->target->changes_desc, apply->key);
	dt_writer_allow_exchanges(apply->writer);
	dt_pairing_finish(apply->pairing, apply->writer, apply->netter);

	/* ON UPDATE actions can then follow a row whose referenced key changes. */
	if (dt_pairing_keys_can_change(apply->target->rel))
		apply->unique_columns = NULL;
}

static DtRowCounts
finish(DtApply *apply)
{
	DtRowCounts counts;

	apply->writer = dt_writer_create(apply->target, apply->destination.overlay);
	if (apply->destination.overlay == NULL)
		apply->pairing = dt_pairing_create(apply->target);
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
