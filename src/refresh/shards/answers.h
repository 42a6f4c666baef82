/*
 * answers.h
 *		Ask shards for the changes to the parts of all tables in a pipeline.
 */
#ifndef DT_SHARDS_ANSWERS_H
#define DT_SHARDS_ANSWERS_H

#include "utils/resowner.h"
#include "utils/tuplestore.h"

#include "refresh/shards/parts.h"
#include "refresh/shards/shards.h"

struct DtShardReader
{
	Oid relid;
	const DtPlan *plan;
	bool force_full;
	DtShardReader *next; /* in the order of the refreshes */

	/* Its answers outlast the subtransaction of an earlier table's refresh. */
	MemoryContext context;
	ResourceOwner owner;
	List *answers;
};

typedef struct DtAnswer DtAnswer;

/*
 * The parts of a table, each with the position to ask for.  "rebuilding" are DtShards that are to
 * compute theirs anew.  "former" is as in dt_parts_match().
 */
extern List *dt_answers_parts(const DtShardReader *reader, List *rebuilding, List **former);

/* Returns a DtAnswer for each of the DtShardParts of those, or raises the error of a shard. */
extern List *dt_answers_get(DtShardReader *reader, List *shards);

/* Visits its lines, some at a time, and frees it. */
extern void dt_answer_read(DtAnswer *answer, void (*visit)(const char *lines, void *arg),
						   void *arg);

/* Has the shards asked again, for whatever they have answered. */
extern void dt_answers_discard(DtShardReader *reader);

#endif
