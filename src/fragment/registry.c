/*
 * registry.c
 *		The fragments that this database keeps for coordinators.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/background.h"
#include "base/catalog.h"
#include "base/hidden.h"
#include "base/version.h"
#include "capture/capture.h"
#include "catalog/state.h"
#include "compat.h"
#include "fragment/outbox.h"
#include "fragment/registry.h"
#include "refresh/job.h"
#include "refresh/stages/storage.h"

/* A coordinator that comes back later gets all rows again. */
#define LIFETIME (7 * USECS_PER_DAY)

enum
{
	FRAGMENTS_RELID,
	FRAGMENTS_OWNER,
	FRAGMENTS_NAME,
	FRAGMENTS_QUERY,
	FRAGMENTS_TIME_ZONE,
	FRAGMENTS_ACKNOWLEDGED,
	FRAGMENTS_LAST_USED,
	FRAGMENTS_NCOLUMNS
};

static DtKeptFragment *
read_row(DtCatalogScan *scan)
{
	DtKeptFragment *fragment = palloc0(sizeof(DtKeptFragment));

	fragment->relid = DatumGetObjectId(scan->values[FRAGMENTS_RELID]);
	fragment->owner = DatumGetObjectId(scan->values[FRAGMENTS_OWNER]);
	fragment->name = pstrdup(NameStr(*DatumGetName(scan->values[FRAGMENTS_NAME])));
	fragment->query = TextDatumGetCString(scan->values[FRAGMENTS_QUERY]);
	if (!scan->nulls[FRAGMENTS_TIME_ZONE])
		fragment->time_zone = TextDatumGetCString(scan->values[FRAGMENTS_TIME_ZONE]);
	fragment->acknowledged = DatumGetInt64(scan->values[FRAGMENTS_ACKNOWLEDGED]);
	fragment->last_used = DatumGetTimestampTz(scan->values[FRAGMENTS_LAST_USED]);
	return fragment;
}

static DtKeptFragment *
load(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan_backward("fragments", relid);
	DtKeptFragment *fragment = dt_catalog_next(scan) ? read_row(scan) : NULL;

	dt_catalog_end(scan);
	return fragment;
}

static Oid
find(const char *name)
{
	DtCatalogScan *scan = dt_catalog_scan_index("fragments", "fragments_by_owner", GetUserId());
	Oid relid = InvalidOid;

	while (!OidIsValid(relid) && dt_catalog_next(scan))
		if (namestrcmp(DatumGetName(scan->values[FRAGMENTS_NAME]), name) == 0)
			relid = DatumGetObjectId(scan->values[FRAGMENTS_RELID]);
	dt_catalog_end(scan);
	return relid;
}

DtKeptFragment *
dt_fragments_lock(const char *name)
{
	Oid relid = find(name);

	return OidIsValid(relid) && dt_state_lock(relid, true) ? load(relid) : NULL;
}

DtKeptFragment *
dt_fragments_create(const char *name)
{
	DtKeptFragment *fragment = palloc0(sizeof(DtKeptFragment));
	TupleDesc columns = CreateTemplateTupleDesc(1);

	/* Those that are created side by side must not choose the same name for their relations. */
	Oid subject = hash_bytes((const unsigned char *) name, (int) strlen(name)) ^ GetUserId();

	TupleDescInitEntry(columns, 1, "nothing", INT4OID, -1, 0);
	fragment->relid = dt_hidden_create("fragment", subject, columns, NIL);
	fragment->owner = GetUserId();
	fragment->name = pstrdup(name);
	fragment->last_used = GetCurrentTimestamp();
	(void) dt_state_lock(fragment->relid, true);
	dt_state_store(&(DtState){fragment->relid});
	return fragment;
}

void
dt_fragments_store(const DtKeptFragment *fragment)
{
	Datum values[FRAGMENTS_NCOLUMNS] = {0};
	bool nulls[FRAGMENTS_NCOLUMNS] = {0};
	NameData name;

	namestrcpy(&name, fragment->name);
	values[FRAGMENTS_RELID] = ObjectIdGetDatum(fragment->relid);
	values[FRAGMENTS_OWNER] = ObjectIdGetDatum(fragment->owner);
	values[FRAGMENTS_NAME] = NameGetDatum(&name);
	values[FRAGMENTS_QUERY] = CStringGetTextDatum(fragment->query);
	nulls[FRAGMENTS_TIME_ZONE] = fragment->time_zone == NULL;
	if (fragment->time_zone != NULL)
		values[FRAGMENTS_TIME_ZONE] = CStringGetTextDatum(fragment->time_zone);
	values[FRAGMENTS_ACKNOWLEDGED] = Int64GetDatum(fragment->acknowledged);
	values[FRAGMENTS_LAST_USED] = TimestampTzGetDatum(fragment->last_used);
	dt_catalog_upsert("fragments", values, nulls);
	CommandCounterIncrement();
}

void
dt_fragments_note_use(DtKeptFragment *fragment)
{
	TimestampTz now = GetCurrentTimestamp();
	DtState *state = dt_state_load(fragment->relid);

	if (dt_job_is_outdated(state))
	{
		state->origin = dt_version_origin();
		dt_state_store(state);
		dt_capture_abandon(fragment->relid, "the server or the extension was upgraded");
	}
	if (now < fragment->last_used + USECS_PER_HOUR)
		return;
	fragment->last_used = now;
	dt_fragments_store(fragment);
}

void
dt_fragments_drop(List *fragments)
{
	foreach_ptr(DtKeptFragment, fragment, fragments)
	{
		dt_stages_drop(fragment->relid);
		dt_outbox_forget(fragment->relid);
		dt_catalog_delete_all("fragments", fragment->relid);
		dt_state_forget(fragment->relid);
		dt_hidden_drop(fragment->relid);
	}
	foreach_ptr(DtKeptFragment, fragment, fragments)
		dt_capture_forget_consumer(fragment->relid);
}

static bool
has_expired(Oid relid, TimestampTz last_used)
{
	return GetCurrentTimestamp() > last_used + LIFETIME || dt_job_is_outdated(dt_state_load(relid));
}

List *
dt_fragments_lock_expired(void)
{
	DtCatalogScan *scan = dt_catalog_scan("fragments", InvalidOid);
	List *relids = NIL;
	List *expired = NIL;

	while (dt_catalog_next(scan))
	{
		Oid relid = DatumGetObjectId(scan->values[FRAGMENTS_RELID]);

		if (has_expired(relid, DatumGetTimestampTz(scan->values[FRAGMENTS_LAST_USED])))
			relids = lappend_oid(relids, relid);
	}
	dt_catalog_end(scan);
	foreach_oid(relid, relids)
	{
		DtKeptFragment *fragment = dt_state_lock(relid, false) ? load(relid) : NULL;

		if (fragment != NULL && has_expired(relid, fragment->last_used))
			expired = lappend(expired, fragment);
	}
	return expired;
}

static void
drop_expired(void *unused)
{
	dt_fragments_drop(dt_fragments_lock_expired());
}

void
dt_fragments_sweep(void)
{
	if (dt_background_begin())
		(void) dt_attempt(drop_expired, NULL);
	dt_background_commit();
}
