/*
 * citus.h
 *		Find the shards of Citus's tables, and run commands on its nodes.
 */
#ifndef DT_ENGINE_CITUS_H
#define DT_ENGINE_CITUS_H

#include "access/attnum.h"

#include "engine/engine.h"

/* A DtShard's node is a group of Citus's, which stays the same through a failover. */
extern const DtEngine dt_citus_engine;

typedef struct DtCitusShard
{
	Oid group;
	const char *node;  /* host:port */
	const char *table; /* its qualified name there */
} DtCitusShard;

typedef struct DtCitusTable
{
	bool is_whole;			  /* it has one shard, and "shards" lists each copy of that */
	AttrNumber hashed_column; /* InvalidAttrNumber unless it is distributed by hash */
	uint32 colocation;		  /* 0 if it is in no such group */
	List *shards;			  /* DtCitusShard, in the order of their ranges */
} DtCitusTable;

/* As of now, whatever the transaction's snapshot.  NULL unless Citus has spread the table. */
extern DtCitusTable *dt_citus_table(Oid relid);

/* Has Citus created the type on all its nodes? */
extern bool dt_citus_distributes_type(Oid type);

#endif
