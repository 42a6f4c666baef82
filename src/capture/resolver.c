/*
 * resolver.c
 *		Find the large values that a log only refers to.
 *
 * An update that leaves a large value alone logs a reference, and the change that takes the
 * value out of its table logs it in full.  The second cannot commit before the first, so a
 * reader who has yet to see the reference either finds the value in the table, as of its
 * snapshot, or in a change that it has yet to see too.  Nothing depends on dead rows.
 * If the table has been truncated or dropped, the file that was kept counts as a part of it.
 *
 * An inline value is looked for on the page where an update left it.  An update that takes
 * it to another page is logged even if it changes no captured column.  Only after VACUUM FULL
 * or CLUSTER must the table be scanned.
 *
 * A value is never taken on trust: one that is not found makes the reader start over.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/heap.h"
#include "capture/resolver.h"
#include "compat.h"

typedef struct Key
{
	Oid member;
	int column;
	DtValueId id;
} Key;

typedef enum Whereabouts
{
	UNKNOWN,
	IN_TABLE,
	IN_LOG,
	IN_MEMORY
} Whereabouts;

typedef struct Value
{
	Key key;
	Whereabouts whereabouts;
	const DtHeap *heap;	   /* if it is in the table */
	ItemPointerData place; /* of the table's row if the value is inline, or of the log's */
	int offset;			   /* in the batch of that row of the log */
	int size;
	struct varlena *copy;
} Value;

struct DtResolver
{
	Oid log;
	DtTurnover *turnover;
	const DtLayout *layout;

	MemoryContext context;
	MemoryContext scratch;
	HTAB *values;
	int64 ntoasted;
	int64 nunknown_inline;
	const DtLogEntry *offered;
	bool has_left; /* of the batch that is being added */

	bool are_too_many;
	bool are_ambiguous;
};

DtResolver *
dt_resolver_create(Oid log, DtTurnover *turnover, const DtLayout *layout)
{
	DtResolver *resolver = palloc(sizeof(DtResolver));
	HASHCTL control = {.keysize = sizeof(Key), .entrysize = sizeof(Value)};

	/* VACUUM FULL would move the rows of the log. */
	LockRelationOid(log, AccessShareLock);

	*resolver = (DtResolver){log, turnover, layout};
	resolver->context = control.hcxt =
		AllocSetContextCreate(CurrentMemoryContext, "large values", ALLOCSET_DEFAULT_SIZES);
	resolver->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "large value", ALLOCSET_DEFAULT_SIZES);
	resolver->values =
		hash_create("large values", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return resolver;
}

static Value *
look_up(DtResolver *resolver, const DtLargeValue *large, HASHACTION action, bool *found)
{
	Key key = {large->member, large->column, large->id};

	return hash_search(resolver->values, &key, action, found);
}

static bool
has_room(DtResolver *resolver)
{
	if (MemoryContextMemAllocated(resolver->context, true) > (Size) maintenance_work_mem * 1024)
		resolver->are_too_many = true;
	return !resolver->are_too_many;
}

static void
note_found(DtResolver *resolver, Value *value, Whereabouts whereabouts)
{
	value->whereabouts = whereabouts;
	if (value->key.id.inline_size != 0)
		resolver->nunknown_inline--;
}

static void
note_in_table(DtResolver *resolver, Value *value, const DtHeap *heap)
{
	value->heap = heap;
	note_found(resolver, value, IN_TABLE);
}

static Datum
add_reference(const DtLargeValue *reference, void *arg)
{
	DtResolver *resolver = arg;
	bool is_inline = reference->id.inline_size != 0;
	bool is_known;
	Value *value;

	if (!dt_turnover_wants_logged(resolver->turnover, reference->member, resolver->has_left) ||
		!has_room(resolver))
		return (Datum) 0;

	value = look_up(resolver, reference, HASH_ENTER, &is_known);
	if (!is_known)
	{
		value->whereabouts = UNKNOWN;
		*(is_inline ? &resolver->nunknown_inline : &resolver->ntoasted) += 1;
	}
	if (!is_inline || value->whereabouts != UNKNOWN)
		return (Datum) 0;

	foreach_ptr(DtHeap, heap, dt_turnover_heaps(resolver->turnover, reference->member))
	{
		value->place = reference->place;
		if (dt_value_find_inline(heap, reference->column, &reference->id, &value->place))
		{
			note_in_table(resolver, value, heap);
			break;
		}
	}
	return (Datum) 0;
}

static void
visit_batch(DtResolver *resolver, Datum batch, bool for_references, DtLargeValueFunction visit)
{
	MemoryContext caller = MemoryContextSwitchTo(resolver->scratch);

	dt_batch_visit_large(batch, resolver->layout, for_references, visit, resolver);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(resolver->scratch);
}

void
dt_resolver_add(const DtLogEntry *entry, void *arg)
{
	DtResolver *resolver = arg;
	DtBatchHeader header;

	if (entry->kind != DT_ENTRY_BATCH)
		return;
	header = dt_batch_read_header(entry->batch, resolver->layout);
	resolver->has_left = header.has_left;
	if (header.has_columns && header.may_have_references)
		visit_batch(resolver, entry->batch, true, add_reference);
}

bool
dt_resolver_wants_values(const DtResolver *resolver)
{
	return !resolver->are_too_many && resolver->ntoasted + resolver->nunknown_inline > 0;
}

/* After the OID counter has wrapped around, a new value can get the pointer of one that left. */
static bool
is_pointer_reused(DtResolver *resolver, const Value *value, const struct varlena *departed)
{
	foreach_ptr(DtHeap, heap, dt_turnover_heaps(resolver->turnover, value->key.member))
	{
		struct varlena *present = dt_value_fetch_toasted(heap, &value->key.id);

		if (present != NULL &&
			!datumIsEqual(PointerGetDatum(present), PointerGetDatum(departed), false, -1))
			return true;
	}
	return value->whereabouts != UNKNOWN;
}

static Datum
offer_departed(const DtLargeValue *departed, void *arg)
{
	DtResolver *resolver = arg;
	DtLargeValue large = *departed;
	bool is_inline = large.id.inline_size != 0;
	Value *value;

	if (is_inline && resolver->nunknown_inline == 0)
		return (Datum) 0;
	if (is_inline)
		large.id = dt_value_identify(large.contents);
	value = look_up(resolver, &large, HASH_FIND, NULL);
	if (value == NULL || (is_inline && value->whereabouts != UNKNOWN))
		return (Datum) 0;
	if (!is_inline && is_pointer_reused(resolver, value, large.contents))
		resolver->are_ambiguous = true;

	value->place = resolver->offered->row;
	value->offset = large.offset;
	value->size = (int) VARSIZE_ANY(large.contents);
	if (ItemPointerIsValid(&value->place))
		note_found(resolver, value, IN_LOG);
	else if (has_room(resolver))
	{
		value->copy = MemoryContextAlloc(resolver->context, value->size);
		memcpy(value->copy, large.contents, value->size);
		note_found(resolver, value, IN_MEMORY);
	}
	return (Datum) 0;
}

void
dt_resolver_offer(const DtLogEntry *entry, void *arg)
{
	DtResolver *resolver = arg;

	resolver->offered = entry;
	if (entry->kind == DT_ENTRY_BATCH &&
		dt_batch_read_header(entry->batch, resolver->layout).has_columns)
		visit_batch(resolver, entry->batch, false, offer_departed);
}

/* Finds the inline values of one column of one member. */
static void
scan_table(DtResolver *resolver, const DtHeap *heap, const Key *key)
{
	Relation rel = table_open(heap->relid, NoLock);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	DtLargeValue large = {key->member, key->column};
	HeapTuple row;

	while (resolver->nunknown_inline > 0 &&
		   (row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		struct varlena *contents = dt_value_inline_in(row, heap, key->column);
		Value *value;

		CHECK_FOR_INTERRUPTS();
		if (contents == NULL)
			continue;
		large.id = dt_value_identify(contents);
		value = look_up(resolver, &large, HASH_FIND, NULL);
		if (value != NULL && value->whereabouts == UNKNOWN)
		{
			value->place = row->t_self;
			note_in_table(resolver, value, heap);
		}
	}
	table_endscan(scan);
	table_close(rel, NoLock);
}

/* For a value that has not left its table.  Returns whether it is there. */
static bool
search_table(DtResolver *resolver, Value *value)
{
	MemoryContext caller = MemoryContextSwitchTo(resolver->scratch);

	foreach_ptr(DtHeap, heap, dt_turnover_heaps(resolver->turnover, value->key.member))
	{
		if (value->key.id.inline_size != 0)
			scan_table(resolver, heap, &value->key);
		else if (dt_value_has_toasted(heap, &value->key.id))
		{
			resolver->are_ambiguous |= value->whereabouts != UNKNOWN;
			note_in_table(resolver, value, heap);
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(resolver->scratch);
	return value->whereabouts != UNKNOWN && !resolver->are_ambiguous;
}

const char *
dt_resolver_finish(DtResolver *resolver, Oid source)
{
	bool complete = !resolver->are_ambiguous;
	HASH_SEQ_STATUS scan;
	Value *value;

	if (resolver->are_too_many)
		return psprintf("the large values among the changes to table \"%s\" were too many for "
						"maintenance_work_mem",
						get_rel_name(source));

	hash_seq_init(&scan, resolver->values);
	while ((value = hash_seq_search(&scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (complete && value->whereabouts == UNKNOWN)
			complete = search_table(resolver, value);
	}
	return complete ?
			   NULL :
			   psprintf("the large values of table \"%s\" were rewritten", get_rel_name(source));
}

Datum
dt_resolver_fetch(const DtLargeValue *reference, void *arg)
{
	DtResolver *resolver = arg;
	Value *value = look_up(resolver, reference, HASH_FIND, NULL);
	struct varlena *contents;

	/* The rows of other tables are read, but not delivered. */
	if (value == NULL)
		return (Datum) 0;
	if (value->whereabouts == IN_MEMORY)
		return PointerGetDatum(value->copy);
	if (value->whereabouts == IN_LOG)
		return PointerGetDatum(
			dt_log_read_part(resolver->log, &value->place, value->offset, value->size));

	if (reference->id.inline_size != 0)
		contents = dt_value_fetch_inline(value->heap, reference->column, &value->place);
	else
		contents = dt_value_fetch_toasted(value->heap, &reference->id);
	if (contents == NULL)
		elog(ERROR, "could not fetch a value of relation %u again", reference->member);
	return PointerGetDatum(contents);
}
