/*
 * parts.c
 *		What a table reads from each shard, and how far it has read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "base/catalog.h"
#include "compat.h"
#include "compiler/passes/dependencies.h"
#include "refresh/shards/parts.h"

enum
{
	PARTS_RELID,
	PARTS_KEY,
	PARTS_ENGINE,
	PARTS_NODE,
	PARTS_ROLE,
	PARTS_SHARD,
	PARTS_ID,
	PARTS_COPY,
	PARTS_POSITION,
	PARTS_NCOLUMNS
};

static bool
is_durable(HeapTuple tuple)
{
	TransactionId writer = HeapTupleHeaderGetXmin(tuple->t_data);

	/* The hint is set only once the commit is flushed, and then its status may be gone. */
	return HeapTupleHeaderXminCommitted(tuple->t_data) ||
		   (!TransactionIdIsCurrentTransactionId(writer) &&
			!XLogNeedsFlush(TransactionIdGetCommitLSN(writer)));
}

static DtPart *
read_row(DtCatalogScan *scan)
{
	DtPart *part = palloc0(sizeof(DtPart));

	part->key = DatumGetInt64(scan->values[PARTS_KEY]);
	part->shard = (DtShard){dt_engine_find(TextDatumGetCString(scan->values[PARTS_ENGINE])),
							DatumGetObjectId(scan->values[PARTS_NODE]),
							DatumGetObjectId(scan->values[PARTS_ROLE]),
							TextDatumGetCString(scan->values[PARTS_SHARD])};
	part->id = DatumGetUInt64(scan->values[PARTS_ID]);
	part->copy = DatumGetObjectId(scan->values[PARTS_COPY]);
	if (!scan->nulls[PARTS_POSITION])
		part->position = TextDatumGetCString(scan->values[PARTS_POSITION]);
	part->is_committed = is_durable(scan->tuple);
	return part;
}

List *
dt_parts_load(Oid relid)
{
	DtCatalogScan *scan = dt_catalog_scan("parts", relid);
	List *parts = NIL;

	while (dt_catalog_next(scan))
		parts = lappend(parts, read_row(scan));
	dt_catalog_end(scan);
	return parts;
}

static DtPart *
find_key(List *parts, int64 key)
{
	foreach_ptr(DtPart, part, parts)
		if (part->key == key)
			return part;
	return NULL;
}

static DtPart *
make_part(const DtFragment *fragment, const DtShardQuery *query, List *others)
{
	DtPart *part = palloc0(sizeof(DtPart));
	const DtShard *shard = &query->shard;
	uint64 key = dt_digest_string(0,
								  psprintf("%d %s %u %u %s",
										   fragment->number,
										   shard->engine->name,
										   shard->node,
										   shard->user,
										   fragment->time_zone != NULL ? fragment->time_zone : ""));

	/* Two foreign tables can stand for one table of a shard, whose rows then count twice. */
	do
		key = dt_digest_string(key, query->sql);
	while (find_key(others, (int64) key) != NULL);

	part->key = (int64) key;
	part->shard = *shard;
	part->fragment = fragment;
	part->sql = query->sql;
	return part;
}

List *
dt_parts_match(Oid relid, const DtSplit *split, List **former)
{
	List *parts = NIL;

	*former = dt_parts_load(relid);
	foreach_ptr(DtFragment, fragment, split->fragments)
	{
		foreach_ptr(DtShardQuery, query, fragment->shards)
		{
			DtPart *part = make_part(fragment, query, parts);
			DtPart *stored = find_key(*former, part->key);

			CHECK_FOR_INTERRUPTS();
			parts = lappend(parts, part);
			if (stored == NULL)
				continue;
			part->id = stored->id;
			part->copy = stored->copy;
			part->position = stored->position;
			part->is_committed = stored->is_committed;
			*former = list_delete_ptr(*former, stored);
		}
	}
	return parts;
}

static void
form_row(Oid relid, const DtPart *part, Datum *values, bool *nulls)
{
	memset(nulls, 0, PARTS_NCOLUMNS);
	values[PARTS_RELID] = ObjectIdGetDatum(relid);
	values[PARTS_KEY] = Int64GetDatum(part->key);
	values[PARTS_ENGINE] = CStringGetTextDatum(part->shard.engine->name);
	values[PARTS_NODE] = ObjectIdGetDatum(part->shard.node);
	values[PARTS_ROLE] = ObjectIdGetDatum(part->shard.user);
	values[PARTS_SHARD] = CStringGetTextDatum(part->shard.name);
	values[PARTS_ID] = UInt64GetDatum(part->id);
	values[PARTS_COPY] = ObjectIdGetDatum(part->copy);
	values[PARTS_POSITION] = part->position != NULL ? CStringGetTextDatum(part->position) :
													  (Datum) 0;
	nulls[PARTS_POSITION] = part->position == NULL;
}

static bool
is_stored_as(const DtPart *part, const DtPart *stored)
{
	return part->id == stored->id && part->copy == stored->copy &&
		   (part->position == NULL || stored->position == NULL ?
				part->position == stored->position :
				strcmp(part->position, stored->position) == 0);
}

void
dt_parts_store(Oid relid, List *parts)
{
	DtCatalogScan *scan = dt_catalog_scan("parts", relid);
	List *missing = list_copy(parts);
	Datum values[PARTS_NCOLUMNS];
	bool nulls[PARTS_NCOLUMNS];

	while (dt_catalog_next(scan))
	{
		DtPart *stored = read_row(scan);
		DtPart *part = find_key(missing, stored->key);

		missing = list_delete_ptr(missing, part);
		if (part == NULL)
			dt_catalog_delete(scan);
		else if (!is_stored_as(part, stored))
		{
			form_row(relid, part, values, nulls);
			dt_catalog_update(scan, values, nulls);
		}
	}
	dt_catalog_end(scan);
	foreach_ptr(DtPart, part, missing)
	{
		form_row(relid, part, values, nulls);
		dt_catalog_insert("parts", values, nulls);
	}
	CommandCounterIncrement();
}

void
dt_part_rename(DtPart *part)
{
	if (!pg_strong_random(&part->id, sizeof(part->id)))
		elog(ERROR, "could not generate a random number");
	part->id |= 1;
	part->position = NULL;
}

/* A database that was copied from this one has the same ids. */
const char *
dt_part_name(const DtPart *part)
{
	return psprintf(UINT64_FORMAT "_%u_" UINT64_FORMAT,
					GetSystemIdentifier(),
					MyDatabaseId,
					part->id);
}

const char *
dt_part_position(const DtPart *part)
{
	return part->position;
}

static DtShardParts *
find_shard(List *shards, const DtShard *wanted)
{
	foreach_ptr(DtShardParts, shard, shards)
		if (dt_shard_equal(&shard->call.shard, wanted))
			return shard;
	return NULL;
}

List *
dt_parts_by_shard(List *parts)
{
	List *shards = NIL;

	foreach_ptr(DtPart, part, parts)
	{
		DtShardParts *shard = find_shard(shards, &part->shard);

		if (shard == NULL)
		{
			shard = palloc0(sizeof(DtShardParts));
			shard->call.shard = part->shard;
			shards = lappend(shards, shard);
		}
		shard->parts = lappend(shard->parts, part);
	}
	return shards;
}

void
dt_parts_append_array(StringInfo sql, List *parts, const char *(*element)(const DtPart *part))
{
	appendStringInfoString(sql, "ARRAY[");
	foreach_ptr(DtPart, part, parts)
	{
		const char *text = element(part);

		appendStringInfo(sql,
						 "%s%s",
						 foreach_current_index(part) > 0 ? ", " : "",
						 text != NULL ? quote_literal_cstr(text) : "NULL");
	}
	appendStringInfoString(sql, "]::pg_catalog.text[]");
}
