/*
 * by_key.c
 *		Go through the changes of a stage's input a key at a time.
 *
 * Changes with the same hash of their keys arrive together, so only one key is
 * open at a time, or a few if hashes collide.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "refresh/delta/by_key.h"

typedef struct Walk
{
	DtStageTable *table;
	DtKeyVisitor visitor;
	MemoryContext key_context;
	uint64 hash;
	List *open_keys; /* with that hash */
} Walk;

static void
close_keys(Walk *walk)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->key_context);
	ListCell *cell;

	foreach(cell, walk->open_keys)
		walk->visitor.close(lfirst(cell), walk->visitor.arg);
	walk->open_keys = NIL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(walk->key_context);
}

static DtOpenKey *
key_of(Walk *walk, DtChange *change)
{
	MemoryContext caller;
	DtOpenKey *key;
	ListCell *cell;

	if (change->key_hash != walk->hash)
		close_keys(walk);
	walk->hash = change->key_hash;

	foreach(cell, walk->open_keys)
	{
		key = lfirst(cell);
		if (dt_stage_table_same_key(walk->table, key->values, key->nulls, change))
			return key;
	}

	caller = MemoryContextSwitchTo(walk->key_context);
	key = walk->visitor.open(change, walk->visitor.arg);
	walk->open_keys = lappend(walk->open_keys, key);
	MemoryContextSwitchTo(caller);
	return key;
}

static void
visit_change(DtChange *change, void *arg)
{
	Walk *walk = arg;

	walk->visitor.add(key_of(walk, change), change, walk->visitor.arg);
}

void
dt_by_key_visit(DtStageTable *table, DtNetter *input, DtKeyVisitor visitor)
{
	Walk walk = {table, visitor};

	walk.key_context = AllocSetContextCreate(CurrentMemoryContext, "key", ALLOCSET_DEFAULT_SIZES);
	dt_netter_drain(input, visit_change, &walk);
	close_keys(&walk);
	MemoryContextDelete(walk.key_context);
}
