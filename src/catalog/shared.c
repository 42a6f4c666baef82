/*
 * shared.c
 *		Shared memory that needs no preloading.
 *
 * The fixed structs take a few hundred bytes of the slack that the server
 * leaves in its main segment.
 */
#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "catalog/shared.h"

typedef struct Root
{
	int tranche;
	dsa_handle area;
} Root;

static Root *root;
static dsa_area *area;

static void *
find_struct(const char *name, Size size, void (*initialize)(void *))
{
	bool found;
	bool *initialized;
	void *contents;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	initialized = ShmemInitStruct(name, MAXALIGN(sizeof(bool)) + size, &found);
	contents = (char *) initialized + MAXALIGN(sizeof(bool));

	/* An earlier attempt may have failed halfway. */
	if (!found || !*initialized)
	{
		*initialized = false;
		memset(contents, 0, size);
		initialize(contents);
		*initialized = true;
	}
	LWLockRelease(AddinShmemInitLock);
	return contents;
}

static void
create_root(void *contents)
{
	Root *created = contents;
	dsa_area *new_area;

	created->tranche = LWLockNewTrancheId();
	new_area = dsa_create(created->tranche);
	dsa_pin(new_area);
	created->area = dsa_get_handle(new_area);
	dsa_detach(new_area);
}

dsa_area *
dt_shared_area(void)
{
	if (area == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		root = find_struct("dynamic_table", sizeof(Root), create_root);
		LWLockRegisterTranche(root->tranche, "DynamicTable");
		area = dsa_attach(root->area);
		dsa_pin_mapping(area);
		MemoryContextSwitchTo(caller);
	}
	return area;
}

int
dt_shared_tranche(void)
{
	dt_shared_area();
	return root->tranche;
}

void *
dt_shared_struct(const char *name, Size size, void (*initialize)(void *))
{
	dt_shared_area();
	return find_struct(name, size, initialize);
}
