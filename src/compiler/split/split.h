/*
 * split.h
 *		Divide a query between the shards that hold its rows and the coordinator.
 *
 * Nothing here connects to a shard: all is decided from the coordinator's catalogs.
 */
#ifndef DT_SPLIT_SPLIT_H
#define DT_SPLIT_SPLIT_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"
#include "nodes/parsenodes.h"

#include "engine/engine.h"

/* One of the queries whose rows together are a fragment's.  A server can have several. */
typedef struct DtShardQuery
{
	DtShard shard;

	/*
	 * A SELECT over the server's own tables, with columns c1, c2 and so on.  Analyze it under
	 * dt_settings_enter_canonical(), and run it in the fragment's time zone.
	 */
	const char *sql;
} DtShardQuery;

/* A part of a query that each shard computes alone. */
typedef struct DtFragment
{
	int number;			   /* from 1 */
	List *relids;		   /* the coordinator's relations that it reads */
	const char *time_zone; /* NULL if its rows do not depend on one */
	bool is_aggregated;

	/* A shard may have another type for an enum or a row, so values must cross as text. */
	TupleDesc columns;
	List *domains;	/* for each, the OID of the one that its values must be in; or InvalidOid */
	bool is_joined; /* so a NULL may come from an outer join, which no domain forbids */
	List *shards;	/* DtShardQuery, without those that the conditions exclude; may be NIL */
} DtFragment;

typedef struct DtSplit
{
	Query *query;	 /* the coordinator's; see dt_split_bind() */
	List *fragments; /* DtFragment */
	List *layouts;	 /* that those were made for */
} DtSplit;

/*
 * Splits a rewritten query, whose privileges have been checked, and leaves it as it is.  Returns
 * NULL if it reads no sharded relation.  One that cannot be split off stays in the coordinator's
 * query.  With "keeps_rows", shards compute nothing that can fail and no aggregate, so the
 * coordinator sees each row that could be dropped.  Call it under the table's settings.
 */
extern DtSplit *dt_split(Query *query, bool keeps_rows);

/*
 * The coordinator's query, reading each fragment from the table with that place in "relids".  Such
 * a table starts with the fragment's columns, and the query needs no privilege on it.
 */
extern Query *dt_split_bind(const DtSplit *split, List *relids);

/*
 * Has the engine moved or split a shard since?  The former one may still be there, without the
 * latest writes.  Ask between taking the data timestamp and fetching.
 */
extern bool dt_split_has_moved(const DtSplit *split);

/* Might this transaction have locked a shard's table through DDL?  A fetch would wait for ever. */
extern bool dt_split_is_locked_by_us(const DtSplit *split);

/* Describes the fragments to a user, in whole lines. */
extern void dt_split_explain(StringInfo out, const DtSplit *split);

#endif
