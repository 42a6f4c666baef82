/*
 * parts.h
 *		What a table reads from each shard, and how far it has read.
 *
 * A part is one of the queries whose rows together are a fragment's.  Its shard keeps it under a
 * name that the coordinator chose.  To change a table's parts, hold its refresh lock.
 */
#ifndef DT_SHARDS_PARTS_H
#define DT_SHARDS_PARTS_H

#include "lib/stringinfo.h"

#include "compiler/split/split.h"
#include "engine/engine.h"

typedef struct DtPart
{
	int64 key; /* a digest of what it computes, and where; its rows in the copy have it */
	DtShard shard;
	uint64 id; /* random, for its name; 0 until it is stored */

	/* These commit together with its rows. */
	Oid copy;		   /* InvalidOid until it is first fetched */
	char *position;	   /* likewise NULL */
	bool is_committed; /* and flushed, so that a crash cannot bring back an earlier one */

	/* Not stored.  NULL for a part that the table no longer reads. */
	const DtFragment *fragment;
	const char *sql;
} DtPart;

/* The parts of one shard, and a call for them. */
typedef struct DtShardParts
{
	DtShardCall call; /* must be first */
	List *parts;
} DtShardParts;

/* The stored parts. */
extern List *dt_parts_load(Oid relid);

/* Those of a split, with what is stored of each.  "former" gets the other stored ones. */
extern List *dt_parts_match(Oid relid, const DtSplit *split, List **former);

/* Makes these the stored parts.  Writes only what differs. */
extern void dt_parts_store(Oid relid, List *parts);

/* Gives it a new name, and so no position. */
extern void dt_part_rename(DtPart *part);

/* As its shard knows them. */
extern const char *dt_part_name(const DtPart *part);
extern const char *dt_part_position(const DtPart *part);

/* Returns DtShardParts, whose calls have only their shard. */
extern List *dt_parts_by_shard(List *parts);

/* Appends an SQL array with a text, which may be NULL, for each part. */
extern void dt_parts_append_array(StringInfo sql, List *parts,
								  const char *(*element)(const DtPart *part));

#endif
