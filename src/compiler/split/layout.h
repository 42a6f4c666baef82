/*
 * layout.h
 *		Where the rows of a sharded relation are.  Private to this folder.
 */
#ifndef DT_SPLIT_LAYOUT_H
#define DT_SPLIT_LAYOUT_H

#include "nodes/parsenodes.h"

#include "engine/engine.h"

/* A table that holds rows of the relation. */
typedef struct DtPlacement
{
	DtShard shard;	   /* its engine is NULL for a partition or child on the coordinator */
	Oid member;		   /* the coordinator's relation that stands for it */
	const char *table; /* its qualified name on the shard */
} DtPlacement;

/* A column that decides, with the other such columns, which placement has a row. */
typedef struct DtShardKey
{
	AttrNumber attnum;
	Oid opfamily;
	int strategy; /* of that family's equality */
	Oid collation;
} DtShardKey;

typedef struct DtShardLayout
{
	const struct DtShardLayoutKind *kind;
	Oid relid;
	List *placements; /* DtPlacement */
	bool is_whole;	  /* each placement has all the rows */
	List *keys;		  /* DtShardKey; NIL if no other relation can be co-located with it */
	uint32 group;	  /* for the kind's own use */
} DtShardLayout;

/* What differs between engines. */
typedef struct DtShardLayoutKind
{
	/* NULL unless the engine has the relation's rows, and can read them there as that user. */
	DtShardLayout *(*find)(RangeTblEntry *rte, Oid user);

	/* Of two layouts with keys: do equal keys lead to the same place in their placements? */
	bool (*divides_alike)(const DtShardLayout *a, const DtShardLayout *b);

	/* Does a type, function, operator or collation mean the same on all the shards? */
	bool (*shares)(const DtShardLayout *layout, Oid catalog, Oid object);

	/* The name on a shard of a column of the layout's relation. */
	const char *(*column_name)(const DtPlacement *placement, const char *name);

	/* Optional, for an engine that moves rows while the relation is locked against DDL. */
	bool (*has_moved)(const DtShardLayout *layout);

	/* Optional, for an engine that takes a transaction's DDL to the shards. */
	bool (*is_locked_by_us)(const DtShardLayout *layout);
} DtShardLayoutKind;

extern const DtShardLayoutKind dt_shard_layout_foreign;
extern const DtShardLayoutKind dt_shard_layout_citus;

/* NULL unless the entry is a sharded relation.  Locks its partitions and children. */
extern DtShardLayout *dt_shard_layout_find(Query *query, RangeTblEntry *rte);

/* Are the rows with equal keys in placements with the same place in the list, and on one shard? */
extern bool dt_shard_layout_is_colocated(const DtShardLayout *a, const DtShardLayout *b);

/* The placement of a whole layout on that shard, or NULL. */
extern DtPlacement *dt_shard_layout_on_shard(const DtShardLayout *layout, const DtShard *shard);

/* Do conditions on the relation, which is "varno" in them, rule out the rows of a placement? */
extern bool dt_shard_layout_excludes(const DtShardLayout *layout, const DtPlacement *placement,
									 int varno, List *conditions);

#endif
