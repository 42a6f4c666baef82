/*
 * citus.c
 *		Find the shards of Citus's tables, and run commands on its nodes.
 *
 * Commands go through master_run_on_worker(), the function behind run_command_on_shards() and its
 * kin.  So Citus makes the connections, as the current user and with its own credentials.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/settings.h"
#include "compat.h"
#include "engine/citus.h"
#include "engine/relay.h"

#define PRIMARY_NODES                                                                              \
	"(SELECT * FROM pg_dist_node WHERE noderole = 'primary' AND nodecluster = "                    \
	"current_setting('citus.cluster_name'))"

/*
 * One query, so that a split is seen either whole or not at all.  A table that Citus leaves on the
 * coordinator has no group.  Of a shard's copies, those on active workers come first.
 */
static const char *const list_shards =
	"SELECT t.partmethod = 'n', t.colocationid, CASE t.partmethod WHEN 'h' THEN "
	"column_to_column_name(t.logicalrelid, t.partkey) END, s.shardid, n.groupid, "
	"n.nodename || ':' || n.nodeport, shard_name(t.logicalrelid, s.shardid, false) "
	"FROM pg_dist_partition t JOIN pg_dist_shard s USING (logicalrelid) "
	"LEFT JOIN (pg_dist_placement p JOIN " PRIMARY_NODES " n USING (groupid)) "
	"ON p.shardid = s.shardid AND p.shardstate = 1 "
	"WHERE t.logicalrelid = $1 AND (t.partmethod <> 'n' OR t.repmodel = 't' OR t.colocationid <> 0) "
	"ORDER BY CASE t.partmethod WHEN 'h' THEN s.shardminvalue::int END, s.shardid, "
	"NOT n.isactive, n.groupid = 0, n.groupid";

enum
{
	SHARD_IS_WHOLE = 1,
	SHARD_COLOCATION,
	SHARD_HASHED_COLUMN,
	SHARD_ID,
	SHARD_GROUP,
	SHARD_NODE,
	SHARD_TABLE
};

/* A call under way. */
typedef struct Exchange
{
	DtShardCall *call;
	char *host;
	char *port;
	char *command; /* the next to send; NULL once the call is done */
} Exchange;

/* Citus runs nothing once a transaction has ended, so such a command waits for the next call. */
typedef struct Deferred
{
	slist_node link;
	Oid node;
	Oid user;
	char sql[FLEXIBLE_ARRAY_MEMBER];
} Deferred;

static slist_head deferred = SLIST_STATIC_INIT(deferred); /* in TopMemoryContext */

static bool
is_installed(void)
{
	return OidIsValid(get_extension_oid("citus", true));
}

/* Returns the rows as lists of strings, with NULL for NULL.  All parameters have one type. */
static List *
query(const char *sql, Oid type, int nparameters, Datum *parameters)
{
	MemoryContext caller = CurrentMemoryContext;
	Oid types[] = {type, type, type};
	List *rows = NIL;
	DtSavedUser saved;
	SPIPlanPtr plan;

	Assert(nparameters <= lengthof(types));
	dt_settings_enter_canonical(&saved);

	/* Citus reads an answer once in each such interval, which is 10 ms by default. */
	dt_settings_apply("citus.remote_task_check_interval", "1");
	SPI_connect();
	plan = SPI_prepare(sql, nparameters, types);
	if (plan == NULL ||
		SPI_execute_snapshot(plan, parameters, NULL, GetLatestSnapshot(), NULL, true, false, 0) !=
			SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		List *row = NIL;

		for (int column = 1; column <= SPI_tuptable->tupdesc->natts; column++)
			row = lappend(row, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, column));
		rows = lappend(rows, row);
	}
	SPI_finish();
	dt_settings_leave(&saved);
	return rows;
}

static char *
field(List *row, int column)
{
	return list_nth(row, column - 1);
}

DtCitusTable *
dt_citus_table(Oid relid)
{
	Datum parameter = ObjectIdGetDatum(relid);
	List *rows = is_installed() ? query(list_shards, REGCLASSOID, 1, &parameter) : NIL;
	const char *last_shard = "";
	DtCitusTable *table;
	List *first;

	if (rows == NIL)
		return NULL;
	first = linitial(rows);
	table = palloc0(sizeof(DtCitusTable));
	table->is_whole = field(first, SHARD_IS_WHOLE)[0] == 't';
	table->colocation = atooid(field(first, SHARD_COLOCATION));
	if (field(first, SHARD_HASHED_COLUMN) != NULL)
		table->hashed_column = get_attnum(relid, field(first, SHARD_HASHED_COLUMN));
	foreach_ptr(List, row, rows)
	{
		DtCitusShard *shard;

		if (field(row, SHARD_GROUP) == NULL)
			return NULL;
		if (!table->is_whole && strcmp(field(row, SHARD_ID), last_shard) == 0)
			continue;
		last_shard = field(row, SHARD_ID);
		shard = palloc(sizeof(DtCitusShard));
		*shard = (DtCitusShard){atooid(field(row, SHARD_GROUP)),
								field(row, SHARD_NODE),
								field(row, SHARD_TABLE)};
		table->shards = lappend(table->shards, shard);
	}
	return table;
}

bool
dt_citus_distributes_type(Oid type)
{
	Datum parameter = ObjectIdGetDatum(type);

	return query("SELECT FROM pg_dist_object WHERE classid = 'pg_type'::regclass AND objid = $1",
				 OIDOID,
				 1,
				 &parameter) != NIL;
}

/* Running commands */

static void
fail(Exchange *exchange, int sqlerrcode, const char *message)
{
	exchange->call->sqlerrcode = sqlerrcode;
	exchange->call->message = MemoryContextStrdup(GetMemoryChunkContext(exchange), message);
	exchange->command = NULL;
}

static Exchange *
start(DtShardCall *call, List *nodes)
{
	Exchange *exchange = palloc0(sizeof(Exchange));

	exchange->call = call;
	exchange->command = dt_relay_first_command(call->sql);
	foreach_ptr(List, node, nodes)
	{
		if (atooid(field(node, 1)) != call->shard.node)
			continue;
		exchange->host = field(node, 2);
		exchange->port = field(node, 3);
	}
	if (exchange->host == NULL)
		fail(exchange, ERRCODE_CONNECTION_DOES_NOT_EXIST, "The node is no longer in the cluster.");
	return exchange;
}

static void
take_answer(Exchange *exchange, bool succeeded, char *text)
{
	DtRelayAnswer answer;

	/* The relay reports all other errors itself, with their codes.  Citus gives only a message. */
	if (!succeeded)
	{
		bool lacks_relay = strstr(text, "dynamic_table") != NULL &&
						   strstr(text, exchange->host) == NULL;

		fail(exchange, lacks_relay ? ERRCODE_UNDEFINED_SCHEMA : ERRCODE_CONNECTION_FAILURE, text);
		return;
	}
	answer = dt_relay_parse(text);
	if (answer.sqlerrcode != 0)
	{
		fail(exchange, answer.sqlerrcode, answer.text);
		return;
	}
	exchange->command = answer.next_command != NULL ?
							MemoryContextStrdup(GetMemoryChunkContext(exchange),
												answer.next_command) :
							NULL;
	if (answer.text[0] != '\0' && exchange->call->receive != NULL)
	{
		MemoryContext pages = MemoryContextSwitchTo(GetMemoryChunkContext(exchange));

		exchange->call->receive(exchange->call, answer.text);
		MemoryContextSwitchTo(pages);
	}
}

/* Sends each its next command, all at once. */
static void
exchange_once(List *exchanges)
{
	ArrayBuildState *arrays[3] = {NULL};
	Datum parameters[lengthof(arrays)];
	List *answers;

	foreach_ptr(Exchange, exchange, exchanges)
	{
		const char *values[] = {exchange->host, exchange->port, exchange->command};

		for (int i = 0; i < lengthof(arrays); i++)
			arrays[i] = accumArrayResult(arrays[i],
										 CStringGetTextDatum(values[i]),
										 false,
										 TEXTOID,
										 CurrentMemoryContext);
	}
	for (int i = 0; i < lengthof(arrays); i++)
		parameters[i] = makeArrayResult(arrays[i], CurrentMemoryContext);
	answers = query("SELECT success, result FROM master_run_on_worker($1, $2::int[], $3, true)",
					TEXTARRAYOID,
					lengthof(parameters),
					parameters);
	foreach_ptr(List, answer, answers)
		take_answer(list_nth(exchanges, foreach_current_index(answer)),
					field(answer, 1)[0] == 't',
					field(answer, 2));
}

static List *
unfinished(List *exchanges)
{
	List *left = NIL;

	foreach_ptr(Exchange, exchange, exchanges)
		if (exchange->command != NULL)
			left = lappend(left, exchange);
	return left;
}

/* The calls are for one user. */
static void
run_as_current_user(List *calls)
{
	List *nodes = is_installed() ?
					  query("SELECT groupid, nodename, nodeport FROM " PRIMARY_NODES " n",
							InvalidOid,
							0,
							NULL) :
					  NIL;
	MemoryContext pages =
		AllocSetContextCreate(CurrentMemoryContext, "dynamic_table pages", ALLOCSET_DEFAULT_SIZES);
	List *exchanges = NIL;

	foreach_ptr(DtShardCall, call, calls)
		exchanges = lappend(exchanges, start(call, nodes));
	while ((exchanges = unfinished(exchanges)) != NIL)
	{
		MemoryContext caller = MemoryContextSwitchTo(pages);

		CHECK_FOR_INTERRUPTS();
		exchange_once(exchanges);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(pages);
	}
	MemoryContextDelete(pages);
}

static void
send_at_end(const DtShard *shard, const char *sql)
{
	Size size = strlen(sql) + 1;
	Deferred *command = MemoryContextAllocExtended(TopMemoryContext,
												   offsetof(Deferred, sql) + size,
												   MCXT_ALLOC_NO_OOM);

	if (command == NULL)
		return;
	command->node = shard->node;
	command->user = shard->user;
	memcpy(command->sql, sql, size);
	slist_push_head(&deferred, &command->link);
}

/* Those of the current user.  Each is tried once. */
static void
run_deferred(void)
{
	slist_mutable_iter iter;
	List *calls = NIL;

	slist_foreach_modify(iter, &deferred)
	{
		Deferred *command = slist_container(Deferred, link, iter.cur);
		DtShardCall *call;

		if (command->user != GetUserId())
			continue;
		call = palloc(sizeof(DtShardCall));
		*call = (DtShardCall){{.node = command->node}, pstrdup(command->sql)};
		calls = lappend(calls, call);
		slist_delete_current(&iter);
		pfree(command);
	}
	if (calls != NIL)
		run_as_current_user(calls);
}

/* An error leaves it to the abort to restore the user. */
static void
run(List *calls)
{
	Oid caller;
	int security_context;

	GetUserIdAndSecContext(&caller, &security_context);
	while (calls != NIL)
	{
		Oid user = ((DtShardCall *) linitial(calls))->shard.user;
		List *own = NIL;

		foreach_ptr(DtShardCall, call, calls)
			if (call->shard.user == user)
				own = lappend(own, call);
		calls = list_difference_ptr(calls, own);
		SetUserIdAndSecContext(user, security_context | SECURITY_RESTRICTED_OPERATION);
		run_deferred();
		run_as_current_user(own);
		SetUserIdAndSecContext(caller, security_context);
	}
}

const DtEngine dt_citus_engine = {"citus", run, .send_at_end = send_at_end};
