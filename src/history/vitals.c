/*
 * vitals.c
 *		Running totals for each dynamic table and warehouse, since the server started.
 *
 * Being in shared memory, they cost no WAL and outlast a scheduler.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/shared.h"
#include "history/vitals.h"

typedef struct TableEntry
{
	DtSharedKey key;
	DtVitals vitals;
} TableEntry;

typedef struct WarehouseEntry
{
	DtSharedKey key;
	DtUsage usage;
} WarehouseEntry;

static DtSharedHash tables = {"dynamic_table vitals", sizeof(TableEntry)};
static DtSharedHash warehouses = {"dynamic_table warehouses", sizeof(WarehouseEntry)};

DtVitals
dt_vitals_get(Oid relid)
{
	TableEntry entry;

	dt_shared_copy(&tables, relid, &entry);
	return entry.vitals;
}

/* While the data timestamp stands still, the lag rises as fast as time passes. */
void
dt_vitals_extend(DtLagTotals *totals, TimestampTz data_timestamp, TimestampTz until, int64 target)
{
	int64 first;
	int64 last = until - data_timestamp;

	if (totals->target != target)
		*totals = (DtLagTotals){.target = target};
	first = Max(totals->until - data_timestamp, 0);
	if (data_timestamp == 0 || last <= first)
		return;

	totals->until = until;
	totals->observed += last - first;
	totals->above_target += Max(last - Max(first, target), 0);
	totals->maximum = Max(totals->maximum, last);
	totals->integral += (double) (last - first) * (double) (first + last) / 2;
}

void
dt_vitals_note_scheduled(Oid relid, TimestampTz data_timestamp, TimestampTz until, int64 target)
{
	TableEntry *entry = dt_shared_enter(&tables, relid);

	dt_vitals_extend(&entry->vitals.lag, data_timestamp, until, target);
	entry->vitals.failures = 0;
	dshash_release_lock(tables.table, entry);
}

int
dt_vitals_note_failure(Oid relid)
{
	TimestampTz now = GetCurrentTimestamp();
	TableEntry *entry = dt_shared_enter(&tables, relid);
	int failures = ++entry->vitals.failures;

	entry->vitals.failed_at = now;
	dshash_release_lock(tables.table, entry);
	return failures;
}

void
dt_vitals_clear_failures(Oid relid)
{
	TableEntry *entry = dt_shared_find(&tables, relid, true);

	if (entry == NULL)
		return;
	entry->vitals.failures = 0;
	dshash_release_lock(tables.table, entry);
}

void
dt_vitals_charge(Oid warehouse, int64 time)
{
	WarehouseEntry *entry = dt_shared_enter(&warehouses, warehouse);

	entry->usage.refreshes++;
	entry->usage.time += Max(time, 0);
	dshash_release_lock(warehouses.table, entry);
}

DtUsage
dt_vitals_usage(Oid warehouse)
{
	WarehouseEntry entry;

	dt_shared_copy(&warehouses, warehouse, &entry);
	return entry.usage;
}

void
dt_vitals_forget(Oid relid)
{
	TableEntry *entry = dt_shared_find(&tables, relid, true);

	if (entry != NULL)
		dshash_delete_entry(tables.table, entry);
}

void
dt_vitals_forget_database(Oid dbid)
{
	dt_shared_purge(&tables, dbid, NULL);
	dt_shared_purge(&warehouses, dbid, NULL);
}
