/*
 * engine.c
 *		Run commands on the servers that hold the shards of a source.
 */
#include "postgres.h"

#include "base/attempt.h"
#include "compat.h"
#include "engine/citus.h"
#include "engine/engine.h"

static const DtEngine *const engines[] = {&dt_postgres_fdw_engine, &dt_citus_engine};

const DtEngine *
dt_engine_find(const char *name)
{
	for (int i = 0; i < lengthof(engines); i++)
		if (strcmp(engines[i]->name, name) == 0)
			return engines[i];
	return NULL;
}

bool
dt_shard_equal(const DtShard *a, const DtShard *b)
{
	return a->engine == b->engine && a->node == b->node && a->user == b->user;
}

void
dt_engine_run(List *calls)
{
	for (int i = 0; i < lengthof(engines); i++)
	{
		List *own = NIL;

		foreach_ptr(DtShardCall, call, calls)
			if (call->shard.engine == engines[i])
				own = lappend(own, call);
		if (own != NIL)
			engines[i]->run(own);
	}
}

long
dt_engine_close_idle(void)
{
	long next = -1;

	for (int i = 0; i < lengthof(engines); i++)
	{
		long own = engines[i]->close_idle != NULL ? engines[i]->close_idle() : -1;

		if (own >= 0 && (next < 0 || own < next))
			next = own;
	}
	return next;
}

bool
dt_engine_failure_may_pass(const DtShardCall *call)
{
	return ERRCODE_TO_CATEGORY(call->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION ||
		   dt_attempt_is_transient(&(ErrorData){.sqlerrcode = call->sqlerrcode});
}

void
dt_engine_raise(const DtShardCall *call)
{
	if (ERRCODE_TO_CATEGORY(call->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION)
		ereport(ERROR,
				errcode(call->sqlerrcode),
				errmsg("could not reach shard \"%s\"", call->shard.name),
				errdetail_internal("%s", call->message));

	/* It was not we who were cancelled. */
	ereport(ERROR,
			errcode(call->sqlerrcode == ERRCODE_QUERY_CANCELED ? ERRCODE_OPERATOR_INTERVENTION :
																 call->sqlerrcode),
			errmsg("could not read shard \"%s\": %s", call->shard.name, call->message));
}
