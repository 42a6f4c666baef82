/*
 * netter.c
 *		Add up the weights of identical rows, and drop those that cancel.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "refresh/rows/budget.h"
#include "refresh/rows/image.h"
#include "refresh/rows/netter.h"

/* For the budget. */
#define WORK_FIND 1.0
#define WORK_ENTRY 1.5
#define WORK_SORT 3.0 /* to put a row in, and again to take it out */
#define WORK_LATER 2.0

/*
 * Net changes in memory.
 *
 * While they fit in memory, changes come out in the order in which they first
 * came.  Rows that were written together are then looked up together.
 */

#define MAX_BLOCK_SIZE ((size_t) 32 * 1024)

typedef struct Tid
{
	ItemPointerData tid;
	struct Tid *next;
} Tid;

/* A distinct row. */
typedef struct Entry
{
	DtChange change;
	uint64 row_hash;
	Tid *subtracted;
	struct Entry *collision; /* another with this row hash */
	struct Entry *next;		 /* to come out */
} Entry;

typedef struct Bucket
{
	uint64 hash;
	Entry *entry;
	char status;
} Bucket;

#define SH_PREFIX buckets
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE uint64
#define SH_KEY hash
#define SH_HASH_KEY(table, key) murmurhash32((uint32) ((key) + ((key) >> 32) * 31))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct DtNetter
{
	TupleDesc desc;
	int ncolumns; /* without the weight */
	DtImageType *types;
	DtHasher *key_hasher;

	MemoryContext context; /* of the entries */
	size_t memory_limit;
	char *free_space; /* in the latest block of entries */
	size_t free_size;
	size_t block_size;
	buckets_hash *by_row;
	buckets_hash *by_key; /* the latest entry of each */
	Entry *first;
	Entry *last;
	int64 nentries;

	DtSorter *sort; /* takes over when memory runs out */
	int64 nsorted;

	DtLaterWork later;
	double promised; /* to the budget, until the rows come out */
};

static inline void
promise(DtNetter *netter, double work)
{
	netter->promised += work;
	dt_budget_promise(work);
}

static inline double
later_work(const DtNetter *netter, int64 weight)
{
	return weight == 0 ? 0 :
						 WORK_LATER + netter->later.row + (weight < 0 ? netter->later.deletion : 0);
}

DtChange *
dt_change_hold(const DtChange *change, TupleDesc desc, MemoryContext context)
{
	MemoryContext caller;
	DtChange *copy;

	MemoryContextReset(context);
	caller = MemoryContextSwitchTo(context);
	copy = palloc(sizeof(DtChange));
	*copy = *change;
	copy->values = palloc(desc->natts * sizeof(Datum));
	copy->nulls = palloc(desc->natts);
	heap_deform_tuple(heap_form_tuple(desc, change->values, change->nulls),
					  desc,
					  copy->values,
					  copy->nulls);
	MemoryContextSwitchTo(caller);
	return copy;
}

DtNetter *
dt_netter_create(TupleDesc desc, DtHasher *key)
{
	DtNetter *netter = palloc0(sizeof(DtNetter));

	Assert(TupleDescAttr(desc, desc->natts - 1)->atttypid == INT8OID);
	netter->desc = desc;
	netter->ncolumns = desc->natts - 1;
	netter->types = dt_image_types(desc);
	netter->key_hasher = key;
	netter->context = AllocSetContextCreate(CurrentMemoryContext, "netter", ALLOCSET_DEFAULT_SIZES);
	netter->memory_limit = (size_t) work_mem * 1024;
	netter->by_row = buckets_create(netter->context, 16, NULL);
	if (key != NULL)
		netter->by_key = buckets_create(netter->context, 16, NULL);
	return netter;
}

void
dt_netter_expect(DtNetter *netter, int64 nrows)
{
	uint64 size = Min(nrows + nrows / 4, netter->memory_limit / sizeof(Bucket) / 8);

	if (size > netter->by_row->size)
		buckets_grow(netter->by_row, size);
}

void
dt_netter_promise(DtNetter *netter, DtLaterWork work)
{
	netter->later = work;
}

static Bucket *
find_bucket(buckets_hash *table, uint64 hash)
{
	bool found;
	Bucket *bucket = buckets_insert(table, hash, &found);

	if (!found)
		bucket->entry = NULL;
	return bucket;
}

static uint64
key_hash(DtNetter *netter, const DtChange *change, uint64 row_hash)
{
	if (netter->key_hasher == NULL)
		return row_hash;
	return dt_hasher_hash(netter->key_hasher, change->values, change->nulls);
}

/* Behind the others with its key, or else at the end. */
static void
enqueue(DtNetter *netter, Entry *entry)
{
	Entry *before = netter->last;

	if (netter->by_key != NULL)
	{
		Bucket *bucket = find_bucket(netter->by_key, entry->change.key_hash);

		if (bucket->entry != NULL)
			before = bucket->entry;
		else
			promise(netter, netter->later.key);
		bucket->entry = entry;
	}

	if (before == NULL)
		netter->first = entry;
	else
	{
		entry->next = before->next;
		before->next = entry;
	}
	if (entry->next == NULL)
		netter->last = entry;
}

/* Nothing is freed by itself, so palloc()'s headers and rounding would be a waste. */
static inline void *
allocate(DtNetter *netter, size_t size)
{
	size = MAXALIGN(size);
	if (size > MAX_BLOCK_SIZE / 8)
		return MemoryContextAlloc(netter->context, size);
	if (size > netter->free_size)
	{
		netter->block_size = Min(2 * Max(netter->block_size, size), MAX_BLOCK_SIZE);
		netter->free_space = MemoryContextAlloc(netter->context, netter->block_size);
		netter->free_size = netter->block_size;
	}
	netter->free_size -= size;
	netter->free_space += size;
	return netter->free_space - size;
}

static Datum
copy_value(DtNetter *netter, DtImageType type, Datum value)
{
	Pointer pointer = DatumGetPointer(value);
	size_t size;

	if (type.length == -1 && VARATT_IS_EXTERNAL(pointer) && !VARATT_IS_EXTERNAL_ONDISK(pointer))
		pointer = (Pointer) detoast_external_attr((struct varlena *) pointer);
	size = type.length == -1 ? VARSIZE_ANY(pointer) : datumGetSize(value, false, type.length);
	return PointerGetDatum(memcpy(allocate(netter, size), pointer, size));
}

static Entry *
create_entry(DtNetter *netter, const DtChange *change, uint64 row_hash)
{
	int natts = netter->desc->natts;
	Entry *entry = allocate(netter, sizeof(Entry) + natts * (sizeof(Datum) + sizeof(bool)));
	Datum *values = (Datum *) (entry + 1);
	bool *nulls = (bool *) (values + natts);

	*entry = (Entry){{values, nulls, 0, key_hash(netter, change, row_hash)}, row_hash};
	for (int i = 0; i < netter->ncolumns; i++)
	{
		DtImageType type = netter->types[i];

		nulls[i] = change->nulls[i];
		values[i] = nulls[i] || type.by_value ? change->values[i] :
												copy_value(netter, type, change->values[i]);
	}
	nulls[netter->ncolumns] = false;
	enqueue(netter, entry);
	netter->nentries++;
	dt_budget_charge(WORK_ENTRY);
	return entry;
}

static Entry *
find_entry(DtNetter *netter, const DtChange *change, uint64 row_hash)
{
	Bucket *bucket = find_bucket(netter->by_row, row_hash);
	Entry *entry;

	for (entry = bucket->entry; entry != NULL; entry = entry->collision)
		if (dt_change_same_row(netter->types, netter->ncolumns, &entry->change, change))
			return entry;

	entry = create_entry(netter, change, row_hash);
	entry->collision = bucket->entry;
	return bucket->entry = entry;
}

/* Gives what is left of an entry, a change at a time.  False when nothing is. */
static bool
take_change(Entry *entry, DtChange *change)
{
	for (; entry->subtracted != NULL && entry->change.weight > 0; entry->change.weight--)
		entry->subtracted = entry->subtracted->next;

	*change = entry->change;
	if (entry->subtracted != NULL)
	{
		change->weight = -1;
		change->tid = entry->subtracted->tid;
		entry->subtracted = entry->subtracted->next;
	}
	else
		entry->change.weight = 0;
	return change->weight != 0;
}

/*
 * Net more changes than fit in memory.
 *
 * Rows are sorted by hash, which needs no ordering of their types and spills to
 * disk like any sort.  Rows with the same hash are then compared.
 */

/* The sort keys, which come before the columns of a change. */
enum
{
	SORT_KEY_HASH,
	SORT_ROW_HASH,
	SORT_TID, /* 0 for none, so that a table's rows come after what may cancel them */
	SORT_NKEYS
};

/* The distinct rows with one hash: nearly always one. */
typedef struct SameHash
{
	DtNetter *netter;
	DtNetFunction receive;
	void *arg;
	MemoryContext context;
	int64 key_hash;
	int64 row_hash;
	List *changes;
} SameHash;

static void
put_in_sort(DtNetter *netter, const DtChange *change, uint64 row_hash)
{
	TupleTableSlot *slot = netter->sort->input;
	int64 tid = (int64) ItemPointerGetBlockNumberNoCheck(&change->tid) << 16 |
				ItemPointerGetOffsetNumberNoCheck(&change->tid);

	slot->tts_values[SORT_KEY_HASH] = UInt64GetDatum(change->key_hash);
	slot->tts_values[SORT_ROW_HASH] = UInt64GetDatum(row_hash);
	slot->tts_values[SORT_TID] = Int64GetDatum(tid);
	memcpy(slot->tts_values + SORT_NKEYS, change->values, netter->ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull + SORT_NKEYS, change->nulls, netter->ncolumns);
	slot->tts_values[SORT_NKEYS + netter->ncolumns] = Int64GetDatum(change->weight);
	dt_sorter_put(netter->sort);
	netter->nsorted++;

	/* Whether it will cancel, or has a new key, is not known. */
	promise(netter, WORK_SORT);
	dt_budget_charge(WORK_SORT);
}

static DtChange *
find_change(SameHash *same_hash, DtChange *wanted)
{
	ListCell *cell;

	foreach(cell, same_hash->changes)
		if (dt_change_same_row(same_hash->netter->types,
							   same_hash->netter->ncolumns,
							   lfirst(cell),
							   wanted))
			return lfirst(cell);
	return NULL;
}

static void
keep_change(SameHash *same_hash, DtChange *change, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(same_hash->context);
	TupleDesc sorted = slot->tts_tupleDescriptor;
	DtChange *copy = palloc(sizeof(DtChange));
	Datum *values = palloc(sorted->natts * sizeof(Datum));
	bool *nulls = palloc(sorted->natts);

	heap_deform_tuple(ExecCopySlotHeapTuple(slot), sorted, values, nulls);
	*copy = *change;
	copy->values = values + SORT_NKEYS;
	copy->nulls = nulls + SORT_NKEYS;
	same_hash->changes = lappend(same_hash->changes, copy);
	MemoryContextSwitchTo(caller);
}

static void
end_hash(SameHash *same_hash)
{
	foreach_ptr(DtChange, change, same_hash->changes)
	{
		change->values[same_hash->netter->ncolumns] = Int64GetDatum(change->weight);
		if (change->weight != 0)
			same_hash->receive(change, same_hash->arg);
	}
	same_hash->changes = NIL;
	MemoryContextReset(same_hash->context);
}

static void
net_row(SameHash *same_hash, TupleTableSlot *slot)
{
	DtChange change = {slot->tts_values + SORT_NKEYS, slot->tts_isnull + SORT_NKEYS};
	int64 key_hash = DatumGetInt64(slot->tts_values[SORT_KEY_HASH]);
	int64 row_hash = DatumGetInt64(slot->tts_values[SORT_ROW_HASH]);
	int64 tid = DatumGetInt64(slot->tts_values[SORT_TID]);
	DtChange *same;

	if (key_hash != same_hash->key_hash || row_hash != same_hash->row_hash)
		end_hash(same_hash);
	same_hash->key_hash = key_hash;
	same_hash->row_hash = row_hash;

	change.weight = DatumGetInt64(change.values[same_hash->netter->ncolumns]);
	change.key_hash = key_hash;
	same = find_change(same_hash, &change);
	if (tid != 0 && (same == NULL || same->weight == 0))
	{
		ItemPointerSet(&change.tid, tid >> 16, tid & PG_UINT16_MAX);
		same_hash->receive(&change, same_hash->arg);
	}
	else if (same == NULL)
		keep_change(same_hash, &change, slot);
	else
		dt_change_add_weight(same, change.weight);
}

static inline void
keep_pace(DtPace *pace, int64 ndone, double work)
{
	dt_budget_charge(work);
	if (dt_pace_is_due(pace))
		dt_pace_check(pace, (double) ndone);
}

static void
drain_sort(DtNetter *netter, DtNetFunction receive, void *arg)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "netted row", ALLOCSET_DEFAULT_SIZES);
	SameHash same_hash = {netter, receive, arg};
	DtPace pace = {(double) netter->nsorted, DT_TRIAL_LOOP};
	MemoryContext caller;

	same_hash.context =
		AllocSetContextCreate(CurrentMemoryContext, "netted hash", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(row_context);
	dt_pace_start(&pace, 0);
	for (int64 i = 1; dt_sorter_next(netter->sort); i++)
	{
		net_row(&same_hash, netter->sort->output);
		keep_pace(&pace, i, WORK_SORT);
		MemoryContextReset(row_context);
	}
	end_hash(&same_hash);
	MemoryContextSwitchTo(caller);

	MemoryContextDelete(row_context);
	MemoryContextDelete(same_hash.context);
	dt_sorter_end(netter->sort);
}

static void
spill(DtNetter *netter)
{
	MemoryContext caller = MemoryContextSwitchTo(MemoryContextGetParent(netter->context));
	DtChange change;

	netter->sort = dt_sorter_begin(SORT_NKEYS, INT8OID, netter->desc);
	MemoryContextSwitchTo(caller);
	for (Entry *entry = netter->first; entry != NULL; entry = entry->next)
		while (take_change(entry, &change))
			put_in_sort(netter, &change, entry->row_hash);
	MemoryContextDelete(netter->context);
}

/* The entry points, which choose between the two. */

static void
put(DtNetter *netter, DtChange *change)
{
	uint64 row_hash =
		dt_image_hash_row(netter->types, netter->ncolumns, change->values, change->nulls);
	Entry *entry;

	if (netter->sort != NULL)
	{
		change->key_hash = key_hash(netter, change, row_hash);
		put_in_sort(netter, change, row_hash);
		return;
	}

	entry = find_entry(netter, change, row_hash);
	if (ItemPointerIsValid(&change->tid))
	{
		Tid *subtracted = allocate(netter, sizeof(Tid));

		*subtracted = (Tid){change->tid, entry->subtracted};
		entry->subtracted = subtracted;
	}
	else
	{
		double before = later_work(netter, entry->change.weight);

		dt_change_add_weight(&entry->change, change->weight);
		promise(netter, later_work(netter, entry->change.weight) - before);
	}
	dt_budget_charge(WORK_FIND);

	if (MemoryContextMemAllocated(netter->context, false) > netter->memory_limit)
		spill(netter);
}

void
dt_netter_add(DtNetter *netter, Datum *values, bool *nulls, int64 weight)
{
	put(netter, &(DtChange){values, nulls, weight});
}

void
dt_netter_subtract(DtNetter *netter, Datum *values, bool *nulls, ItemPointer tid)
{
	put(netter, &(DtChange){values, nulls, -1, .tid = *tid});
}

static void
put_change(Datum *values, bool *nulls, void *arg)
{
	DtNetter *netter = arg;

	dt_netter_add(netter, values, nulls, DatumGetInt64(values[netter->ncolumns]));
}

static void
put_row(Datum *values, bool *nulls, void *netter)
{
	dt_netter_add(netter, values, nulls, 1);
}

DtSink
dt_netter_changes_sink(DtNetter *netter)
{
	return (DtSink){put_change, netter};
}

DtSink
dt_netter_rows_sink(DtNetter *netter)
{
	return (DtSink){put_row, netter};
}

int64
dt_netter_count(DtNetter *netter)
{
	int64 count = 0;

	if (netter->sort != NULL)
		return netter->nsorted;
	for (Entry *entry = netter->first; entry != NULL; entry = entry->next)
		count += entry->change.weight != 0 ? 1 : 0;
	return count;
}

bool
dt_netter_has_spilled(const DtNetter *netter)
{
	return netter->sort != NULL;
}

void
dt_netter_drain(DtNetter *netter, DtNetFunction receive, void *arg)
{
	MemoryContext row_context;
	MemoryContext caller;
	DtChange change;
	DtPace pace = {(double) netter->nentries, DT_TRIAL_LOOP};
	int64 ndone = 0;

	promise(netter, -netter->promised);
	if (netter->sort != NULL)
	{
		drain_sort(netter, receive, arg);
		return;
	}

	row_context = AllocSetContextCreate(netter->context, "netted row", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(row_context);
	dt_pace_start(&pace, 0);
	for (Entry *entry = netter->first; entry != NULL; entry = entry->next)
	{
		while (take_change(entry, &change))
		{
			CHECK_FOR_INTERRUPTS();
			change.values[netter->ncolumns] = Int64GetDatum(change.weight);
			receive(&change, arg);
			MemoryContextReset(row_context);
		}
		keep_pace(&pace, ++ndone, WORK_FIND);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(netter->context);
}

static void
store_change(DtChange *change, void *rows)
{
	dt_rows_add(rows, change->values, change->nulls);
}

DtRows *
dt_netter_store(DtNetter *netter)
{
	DtRows *rows = dt_rows_create(netter->desc);

	dt_netter_drain(netter, store_change, rows);
	return rows;
}

void
dt_netter_discard(DtNetter *netter)
{
	promise(netter, -netter->promised);
	if (netter->sort != NULL)
		dt_sorter_end(netter->sort);
	else
		MemoryContextDelete(netter->context);
}
