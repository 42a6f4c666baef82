/*
 * postgres_fdw.c
 *		Reach the foreign servers of postgres_fdw.
 *
 * postgres_fdw runs no command of ours, and ties its remote transaction to the local one.  So
 * these are connections of our own, made with its options and under its rules for passwords.
 * They are kept for the next refresh, and have no state between commands.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_table.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "libpq-fe.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/statement.h"
#include "compat.h"
#include "engine/engine.h"

/* So that a shard whose host is gone fails the refresh.  The server's own options come later. */
static const char *const defaults[][2] = {{"connect_timeout", "10"},
										  {"keepalives_idle", "10"},
										  {"keepalives_interval", "5"},
										  {"keepalives_count", "4"},
										  {"tcp_user_timeout", "30000"},
										  {"fallback_application_name", "dynamic_table"}};

/* In milliseconds.  DROP DATABASE on the shard waits five seconds for others to leave. */
#define MAX_IDLE_TIME 3000

typedef struct Connection
{
	Oid server;
	Oid user;
	PGconn *conn;	   /* NULL while it is closed */
	bool is_current;   /* the rest reflects the catalogs */
	bool is_held;	   /* its options outlast its user mapping, until this transaction ends */
	bool has_answered; /* under these options */
	TimestampTz last_used;

	MemoryContext context; /* of the two arrays, which have room for one more option */
	const char **keywords;
	const char **values;
	int noptions;
	int nhosts;
	int timeout; /* in seconds, for each host; none unless it is positive */
	bool has_password;
	bool needs_password;
	bool is_kept;
} Connection;

typedef enum Phase
{
	PHASE_CONNECTING,
	PHASE_RUNNING,
	PHASE_DONE
} Phase;

/* A call under way. */
typedef struct Exchange
{
	DtShardCall *call;
	Connection *connection;
	Phase phase;
	int events; /* that it waits for */
	TimestampTz deadline;
	bool may_reconnect; /* an old connection, which has yet to show that it works */
	int first_host;		/* in the list, of those that it is trying */
	bool is_impatient;	/* our transaction may hold a lock that the command needs */
	PGresult *result;	/* while the caller has its value */
} Exchange;

static List *connections = NIL; /* in TopMemoryContext */

static void
disconnect(Connection *connection)
{
	if (connection->conn == NULL)
		return;
	PQfinish(connection->conn);
	ReleaseExternalFD();
	connection->conn = NULL;
}

static void
forget_options(Datum arg, int cache, uint32 hash)
{
	foreach_ptr(Connection, connection, connections)
		connection->is_current = false;
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT)
		return;
	foreach_ptr(Connection, connection, connections)
	{
		/* One that is held has dropped fragments, and may never be needed again. */
		if (!connection->is_current || !connection->is_kept || connection->is_held)
			disconnect(connection);
		connection->is_held = false;
	}
}

static Connection *
find_connection(const DtShard *shard)
{
	foreach_ptr(Connection, connection, connections)
		if (connection->server == shard->node && connection->user == shard->user)
			return connection;
	return NULL;
}

static Connection *
add_connection(const DtShard *shard)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Connection *connection = palloc(sizeof(Connection));
	bool is_first = connections == NIL;

	*connection = (Connection){shard->node, shard->user};
	connection->context =
		AllocSetContextCreate(TopMemoryContext, "dynamic_table shard", ALLOCSET_SMALL_SIZES);
	connections = lappend(connections, connection);
	MemoryContextSwitchTo(caller);
	if (is_first)
	{
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, forget_options, 0);
		CacheRegisterSyscacheCallback(USERMAPPINGOID, forget_options, 0);
		CacheRegisterSyscacheCallback(AUTHOID, forget_options, 0);
		RegisterXactCallback(at_transaction_event, NULL);
	}
	return connection;
}

static Connection *
provide_connection(const DtShard *shard)
{
	Connection *connection = find_connection(shard);

	return connection != NULL ? connection : add_connection(shard);
}

/* Options */

/* The others are postgres_fdw's own.  Its validator has refused those that a role may not set. */
static bool
is_libpq_option(const char *keyword)
{
	static PQconninfoOption *known = NULL;

	if (known == NULL && (known = PQconndefaults()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	for (PQconninfoOption *option = known; option->keyword != NULL; option++)
		if (strcmp(option->keyword, keyword) == 0)
			return true;
	return false;
}

static bool
is_list_of_hosts(const char *keyword)
{
	return strcmp(keyword, "host") == 0 || strcmp(keyword, "hostaddr") == 0 ||
		   strcmp(keyword, "port") == 0;
}

static int
count_items(const char *list)
{
	int count = 1;

	for (; *list != '\0'; list++)
		count += *list == ',';
	return count;
}

/* The values of the options, with the first hosts moved to the end of their lists. */
static const char **
rotate_hosts(const Connection *connection, int first)
{
	const char **values = palloc0((connection->noptions + 1) * sizeof(char *));

	for (int i = 0; i < connection->noptions; i++)
	{
		const char *list = values[i] = connection->values[i];
		const char *rest = list;

		if (first == 0 || !is_list_of_hosts(connection->keywords[i]) || count_items(list) <= first)
			continue;
		for (int j = 0; j < first; j++)
			rest = strchr(rest, ',') + 1;
		values[i] = psprintf("%s,%s", rest, pnstrdup(list, rest - list - 1));
	}
	return values;
}

static void
add_option(Connection *connection, const char *keyword, const char *value)
{
	connection->keywords[connection->noptions] = MemoryContextStrdup(connection->context, keyword);
	connection->values[connection->noptions++] = MemoryContextStrdup(connection->context, value);
	if (strcmp(keyword, "connect_timeout") == 0)
		connection->timeout = (int) strtol(value, NULL, 10);
	if (is_list_of_hosts(keyword))
		connection->nhosts = Max(connection->nhosts, count_items(value));
	if (strcmp(keyword, "password") == 0)
		connection->has_password = value[0] != '\0';
}

static bool
boolean_option(List *options, const char *name, bool usual)
{
	DefElem *option = dt_statement_option(options, name);

	return option != NULL ? defGetBoolean(option) : usual;
}

static void
set_options(Connection *connection, const ForeignServer *server, const UserMapping *mapping)
{
	List *options = list_concat_copy(server->options, mapping->options);
	Size size = (lengthof(defaults) + list_length(options) + 3) * sizeof(char *);

	MemoryContextReset(connection->context);
	connection->noptions = 0;
	connection->nhosts = 1;
	connection->has_answered = connection->has_password = false;
	connection->keywords = MemoryContextAllocZero(connection->context, size);
	connection->values = MemoryContextAllocZero(connection->context, size);
	for (int i = 0; i < lengthof(defaults); i++)
		add_option(connection, defaults[i][0], defaults[i][1]);
	foreach_node(DefElem, option, options)
		if (is_libpq_option(option->defname))
			add_option(connection, option->defname, defGetString(option));
	add_option(connection, "client_encoding", GetDatabaseEncodingName());

	/* Otherwise a role could log in as the operating system's user, or with its password file. */
	connection->needs_password = !superuser_arg(connection->user) &&
								 boolean_option(mapping->options, "password_required", true);
	connection->is_kept = boolean_option(server->options, "keep_connections", true);
}

static void
fail(Exchange *exchange, int sqlerrcode, const char *message)
{
	if (exchange->call->sqlerrcode == 0)
	{
		exchange->call->sqlerrcode = sqlerrcode;
		exchange->call->message = pchomp(message);
	}
	exchange->phase = PHASE_DONE;
}

/* Returns false if there is no user mapping. */
static bool
load_options(Connection *connection)
{
	Datum server = ObjectIdGetDatum(connection->server);

	if (connection->is_current)
		return true;
	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(connection->user), server) &&
		!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid), server))
		return connection->is_held;
	disconnect(connection);
	connection->is_held = false;

	/* An invalidation may come while they are read. */
	connection->is_current = true;
	PG_TRY();
	{
		set_options(connection,
					GetForeignServer(connection->server),
					GetUserMapping(connection->user, connection->server));
	}
	PG_CATCH();
	{
		connection->is_current = false;
		PG_RE_THROW();
	}
	PG_END_TRY();
	return true;
}

/* Exchanges */

static TimestampTz
deadline_after(int seconds)
{
	return seconds > 0 ? GetCurrentTimestamp() + seconds * USECS_PER_SEC : DT_NOEND;
}

static void
ignore_notice(void *arg, const char *message)
{
}

static void
refuse_without_password(Exchange *exchange)
{
	disconnect(exchange->connection);
	fail(exchange,
		 ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED,
		 "a role that is no superuser must log in with a password from its user mapping");
}

static void
start_connecting(Exchange *exchange)
{
	Connection *connection = exchange->connection;
	const char **values = rotate_hosts(connection, exchange->first_host);

	exchange->may_reconnect = false;
	if (connection->needs_password && !connection->has_password)
	{
		refuse_without_password(exchange);
		return;
	}
	if (!AcquireExternalFD())
	{
		fail(exchange, ERRCODE_INSUFFICIENT_RESOURCES, "there are too many open files");
		return;
	}
	connection->conn = PQconnectStartParams(connection->keywords, values, false);
	if (connection->conn == NULL)
	{
		ReleaseExternalFD();
		fail(exchange, ERRCODE_OUT_OF_MEMORY, "out of memory");
		return;
	}
	PQsetNoticeProcessor(connection->conn, ignore_notice, NULL);
	exchange->phase = PHASE_CONNECTING;
	exchange->events = WL_SOCKET_WRITEABLE;
	exchange->deadline = deadline_after(connection->timeout);
	if (PQstatus(connection->conn) == CONNECTION_BAD)
	{
		fail(exchange,
			 ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
			 PQerrorMessage(connection->conn));
		disconnect(connection);
	}
}

/* The shard may have restarted since an old connection was last used. */
static void
lose_connection(Exchange *exchange)
{
	char *message = pstrdup(PQerrorMessage(exchange->connection->conn));

	disconnect(exchange->connection);
	exchange->call->sqlerrcode = 0;
	if (exchange->may_reconnect)
		start_connecting(exchange);
	else
		fail(exchange,
			 exchange->phase == PHASE_CONNECTING ?
				 ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION :
				 ERRCODE_CONNECTION_FAILURE,
			 message);
}

/* postgres_fdw's own connections then keep the locks that they took for that. */
static bool
may_have_written_foreign_tables(void)
{
	Relation rel = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	bool found = false;
	HeapTuple tuple;

	while (!found && (tuple = systable_getnext(scan)) != NULL)
	{
		Oid relid = ((Form_pg_foreign_table) GETSTRUCT(tuple))->ftrelid;

		found = CheckRelationOidLockedByMe(relid, RowExclusiveLock, false) ||
				CheckRelationOidLockedByMe(relid, AccessExclusiveLock, false);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return found;
}

static bool
leads_to_this_database(PGconn *conn)
{
	PGPROC *process = BackendPidGetProc(PQbackendPID(conn));

	return process != NULL && process->databaseId == MyDatabaseId;
}

static void
start_command(Exchange *exchange)
{
	PGconn *conn = exchange->connection->conn;
	const char *sql = exchange->call->sql;

	/* No server could detect that deadlock, since we would be waiting on a socket. */
	exchange->is_impatient |= exchange->call->gives_way && leads_to_this_database(conn);
	if (exchange->is_impatient)
		sql = psprintf("SET LOCAL lock_timeout = %d; %s", DeadlockTimeout, sql);
	exchange->phase = PHASE_RUNNING;
	exchange->deadline = deadline_after(exchange->call->timeout);
	if (PQsetnonblocking(conn, true) != 0 || !PQsendQuery(conn, sql) || !PQsetSingleRowMode(conn))
		lose_connection(exchange);
	else
		exchange->events = WL_SOCKET_READABLE | (PQflush(conn) != 0 ? WL_SOCKET_WRITEABLE : 0);
}

static void
continue_connecting(Exchange *exchange)
{
	Connection *connection = exchange->connection;
	PostgresPollingStatusType status = PQconnectPoll(connection->conn);

	if (status == PGRES_POLLING_FAILED)
		lose_connection(exchange);
	else if (status != PGRES_POLLING_OK)
		exchange->events = status == PGRES_POLLING_READING ? WL_SOCKET_READABLE :
															 WL_SOCKET_WRITEABLE;
	else if (connection->needs_password && !PQconnectionUsedPassword(connection->conn))
		refuse_without_password(exchange);
	else
		start_command(exchange);
}

/* Returns false for an error that ends the session. */
static bool
take_result(Exchange *exchange)
{
	DtShardCall *call = exchange->call;
	PGresult *result = exchange->result;
	const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	if (PQresultStatus(result) == PGRES_FATAL_ERROR)
	{
		if (state == NULL || strlen(state) != 5 || message == NULL ||
			(severity != NULL && strcmp(severity, "ERROR") != 0))
			return false;
		call->sqlerrcode = MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4]);
		call->message = pstrdup(message);
		call->gave_way = exchange->is_impatient && call->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;
	}
	exchange->may_reconnect = false;
	exchange->connection->has_answered = true;
	if (call->receive != NULL && PQntuples(result) == 1 && PQnfields(result) == 1 &&
		!PQgetisnull(result, 0, 0))
		call->receive(call, PQgetvalue(result, 0, 0));
	return true;
}

static void
continue_running(Exchange *exchange)
{
	PGconn *conn = exchange->connection->conn;
	int unsent = PQflush(conn);
	bool is_alive = unsent >= 0 && PQconsumeInput(conn);

	exchange->events = WL_SOCKET_READABLE | (unsent > 0 ? WL_SOCKET_WRITEABLE : 0);
	while (is_alive && !PQisBusy(conn))
	{
		if ((exchange->result = PQgetResult(conn)) == NULL)
		{
			exchange->phase = PHASE_DONE;
			exchange->connection->last_used = GetCurrentTimestamp();
			return;
		}
		is_alive = take_result(exchange);
		PQclear(exchange->result);
		exchange->result = NULL;
	}
	if (!is_alive)
		lose_connection(exchange);
}

static void
start(Exchange *exchange)
{
	exchange->may_reconnect = true;
	if (!load_options(exchange->connection))
		fail(exchange, ERRCODE_UNDEFINED_OBJECT, "user mapping not found");
	else if (exchange->connection->conn != NULL)
		start_command(exchange);
	else
		start_connecting(exchange);
}

/* libpq goes on to the next host after a timeout only if it does the waiting. */
static void
time_out(Exchange *exchange)
{
	disconnect(exchange->connection);
	if (exchange->phase == PHASE_CONNECTING &&
		++exchange->first_host < exchange->connection->nhosts)
		start_connecting(exchange);
	else
		fail(exchange, ERRCODE_CONNECTION_FAILURE, "it did not answer in time");
}

/* Sees to the calls that have taken too long.  Returns how long to wait, or -1. */
static long
check_deadlines(List *exchanges)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;

	foreach_ptr(Exchange, exchange, exchanges)
	{
		if (exchange->phase != PHASE_DONE && exchange->deadline <= now)
			time_out(exchange);
		if (exchange->phase != PHASE_DONE)
			next = Min(next, exchange->deadline);
	}
	return next != DT_NOEND ? TimestampDifferenceMilliseconds(now, next) : -1;
}

/* Returns the number of events, or -1 if all are done.  A socket can change while connecting. */
static int
wait_for_any(List *exchanges, WaitEvent *events, int capacity)
{
	long timeout = check_deadlines(exchanges);
	WaitEventSet *set = dt_create_wait_event_set(capacity);
	volatile int count = -1;

	PG_TRY();
	{
		bool is_waiting = false;

		AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
		foreach_ptr(Exchange, exchange, exchanges)
		{
			if (exchange->phase == PHASE_DONE)
				continue;
			AddWaitEventToSet(set,
							  exchange->events,
							  PQsocket(exchange->connection->conn),
							  NULL,
							  exchange);
			is_waiting = true;
		}
		if (is_waiting)
			count = WaitEventSetWait(set, timeout, events, capacity, PG_WAIT_EXTENSION);
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(set);
	}
	PG_END_TRY();
	return count;
}

static void
complete(List *exchanges)
{
	int capacity = list_length(exchanges) + 2;
	WaitEvent *events = palloc(capacity * sizeof(WaitEvent));
	int count;

	foreach_ptr(Exchange, exchange, exchanges)
		start(exchange);
	while ((count = wait_for_any(exchanges, events, capacity)) >= 0)
	{
		for (int i = 0; i < count; i++)
		{
			Exchange *exchange = events[i].user_data;

			if (exchange == NULL)
				ResetLatch(MyLatch);
			else if (exchange->phase == PHASE_CONNECTING)
				continue_connecting(exchange);
			else
				continue_running(exchange);
		}
		CHECK_FOR_INTERRUPTS();
	}
}

static void
run(List *calls)
{
	List *volatile exchanges = NIL;
	bool has_written = ((DtShardCall *) linitial(calls))->gives_way &&
					   may_have_written_foreign_tables();

	foreach_ptr(DtShardCall, call, calls)
	{
		Exchange *exchange = palloc0(sizeof(Exchange));

		exchange->call = call;
		exchange->is_impatient = has_written;
		exchange->connection = provide_connection(&call->shard);
		exchanges = lappend(exchanges, exchange);
	}

	PG_TRY();
	{
		complete(exchanges);
	}
	PG_CATCH();
	{
		/* A cancel request would wait for the shard.  Our functions there notice that we left. */
		foreach_ptr(Exchange, exchange, exchanges)
		{
			PQclear(exchange->result);
			if (exchange->phase != PHASE_DONE)
				disconnect(exchange->connection);
		}
		PG_RE_THROW();
	}
	PG_END_TRY();
}

static void
hold(const DtShard *shard)
{
	Connection *connection = provide_connection(shard);

	connection->is_held = load_options(connection);
}

/* The shard runs a command that it has been sent, even if nobody is left to read the answer. */
static void
send_at_end(const DtShard *shard, const char *sql)
{
	Connection *connection = find_connection(shard);
	PGconn *conn;

	if (connection == NULL || !connection->has_answered)
		return;
	if (connection->conn != NULL)
	{
		(void) PQsendQuery(connection->conn, sql);
		disconnect(connection);
		return;
	}

	connection->keywords[connection->noptions] = "connect_timeout";
	connection->values[connection->noptions] = "2";
	conn = PQconnectdbParams(connection->keywords, connection->values, false);
	connection->keywords[connection->noptions] = NULL;
	if (PQstatus(conn) == CONNECTION_OK &&
		(!connection->needs_password || PQconnectionUsedPassword(conn)))
		(void) PQsendQuery(conn, sql);
	PQfinish(conn);
}

static long
close_idle(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;

	foreach_ptr(Connection, connection, connections)
	{
		TimestampTz expiry = TimestampTzPlusMilliseconds(connection->last_used, MAX_IDLE_TIME);

		if (expiry <= now)
			disconnect(connection);
		if (connection->conn != NULL)
			next = Min(next, expiry);
	}
	return next != DT_NOEND ? TimestampDifferenceMilliseconds(now, next) : -1;
}

const DtEngine dt_postgres_fdw_engine = {"postgres_fdw", run, hold, send_at_end, close_idle};
