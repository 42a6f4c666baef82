/*
 * engine.h
 *		Run commands on the servers that hold the shards of a source.
 *
 * An engine is an extension that spreads tables over servers, such as postgres_fdw.  It knows how
 * to reach those, and as whom.
 */
#ifndef DT_ENGINE_ENGINE_H
#define DT_ENGINE_ENGINE_H

#include "nodes/pg_list.h"

/* A database of another server, as one of our roles reaches it.  It is read at one snapshot. */
typedef struct DtShard
{
	const struct DtEngine *engine;
	Oid node;		  /* the engine's number for it, such as the OID of a foreign server */
	Oid user;		  /* the local role whose privileges there apply */
	const char *name; /* for messages */
} DtShard;

/*
 * A command for a shard: a SELECT of one text column, which needs no settings.  It is a
 * transaction of its own, which commits whatever becomes of ours, and it is safe to repeat.
 */
typedef struct DtShardCall
{
	DtShard shard;
	const char *sql;
	int timeout; /* in seconds, for an engine that can give up on a shard that hangs; 0 for none */

	/* May it give up on a lock that our transaction could hold?  Alike in calls run together. */
	bool gives_way;

	/* Optional.  Takes each value that is not NULL.  Those of one call may come joined into one. */
	void (*receive)(struct DtShardCall *call, const char *value);
	void *arg;

	/* If it failed.  Class 08 says that the shard could not be reached. */
	int sqlerrcode;
	char *message;
	bool gave_way;
} DtShardCall;

typedef struct DtEngine
{
	const char *name; /* it is stored */

	/* Runs DtShardCalls all at once, no two for the same shard.  A failure is left in its call. */
	void (*run)(List *calls);

	/* Optional.  Keeps a shard within reach of this transaction, which may go on to remove it. */
	void (*hold)(const DtShard *shard);

	/*
	 * Optional.  Once a transaction has committed or aborted, tries to start a command on a shard
	 * that "run" has reached in it.  Must raise no error, read no catalog, and not wait for long.
	 */
	void (*send_at_end)(const DtShard *shard, const char *sql);

	/* Optional.  See dt_engine_close_idle(). */
	long (*close_idle)(void);
} DtEngine;

extern const DtEngine dt_postgres_fdw_engine;

/* NULL if there is none of that name. */
extern const DtEngine *dt_engine_find(const char *name);

extern bool dt_shard_equal(const DtShard *a, const DtShard *b);

/* Gives each engine its calls. */
extern void dt_engine_run(List *calls);

/*
 * For a process that nobody can tell to: closes the connections that have not been used of late.
 * Returns in how many milliseconds to call again, or -1.
 */
extern long dt_engine_close_idle(void);

/* Did a call fail for a reason that says nothing about its command? */
extern bool dt_engine_failure_may_pass(const DtShardCall *call);

/* Raises the error of a call that failed, with the name of its shard. */
extern void dt_engine_raise(const DtShardCall *call);

#endif
