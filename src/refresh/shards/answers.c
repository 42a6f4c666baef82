/*
 * answers.c
 *		Ask shards for the changes to the parts of all tables in a pipeline.
 *
 * A call has one snapshot.  So the first table to read a shard also asks for the later ones, whose
 * answers wait for them.  An answer that is never used does no harm, since only a position that
 * was stored lets the shard forget anything.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "compat.h"
#include "refresh/shards/answers.h"
#include "refresh/shards/lines.h"

/* What one shard says of one table.  It is stored, since the shard holds locks while it sends. */
struct DtAnswer
{
	DtShard shard;
	List *parts; /* only while it is being asked for */
	TupleDesc desc;
	Tuplestorestate *values; /* NULL once it is freed */
	bool is_complete;
};

typedef struct Request
{
	DtShardCall call; /* must be first */
	List *answers;
	int nanswers; /* that have begun */
	int nparts;	  /* of the last of those, that have yet to begin */
} Request;

DtShardReader *
dt_shards_begin_reading(DtShardReader *previous, Oid relid, const DtPlan *plan, bool force_full)
{
	DtShardReader *reader = palloc(sizeof(DtShardReader));

	*reader =
		(DtShardReader){relid, plan, force_full, NULL, CurrentMemoryContext, CurrentResourceOwner};
	if (previous != NULL)
		previous->next = reader;
	return reader;
}

static void
free_answer(DtAnswer *answer)
{
	if (answer->values != NULL)
		tuplestore_end(answer->values);
	answer->values = NULL;
	answer->is_complete = false;
}

void
dt_answers_discard(DtShardReader *reader)
{
	foreach_ptr(DtAnswer, answer, reader->answers)
		free_answer(answer);
}

void
dt_shards_end_reading(DtShardReader *first)
{
	for (DtShardReader *reader = first; reader != NULL; reader = reader->next)
		dt_answers_discard(reader);
}

static bool
has_shard(List *shards, const DtShard *wanted)
{
	foreach_ptr(DtShard, shard, shards)
		if (dt_shard_equal(shard, wanted))
			return true;
	return false;
}

List *
dt_answers_parts(const DtShardReader *reader, List *rebuilding, List **former)
{
	List *parts = dt_parts_match(reader->relid, reader->plan->split, former);

	foreach_ptr(DtPart, part, parts)
	{
		if (reader->force_full || has_shard(rebuilding, &part->shard))
			part->position = DT_POSITION_REBUILD;
		else if (part->copy != list_nth_oid(reader->plan->copies, part->fragment->number - 1))
			part->position = NULL;
	}
	return parts;
}

/* One of "nanswers", which share work_mem. */
static DtAnswer *
create_answer(DtShardReader *reader, const DtShardParts *shard, int nanswers)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	ResourceOwner owner = CurrentResourceOwner;
	DtAnswer *answer = palloc(sizeof(DtAnswer));

	*answer = (DtAnswer){shard->call.shard, shard->parts, CreateTemplateTupleDesc(1)};
	TupleDescInitEntry(answer->desc, 1, "lines", TEXTOID, -1, 0);
	CurrentResourceOwner = reader->owner;
	answer->values = tuplestore_begin_heap(false, false, Max(work_mem / nanswers, 64));
	CurrentResourceOwner = owner;
	reader->answers = lappend(reader->answers, answer);
	MemoryContextSwitchTo(caller);
	return answer;
}

static DtAnswer *
find_answer(const DtShardReader *reader, const DtShard *shard)
{
	foreach_ptr(DtAnswer, answer, reader->answers)
		if (answer->is_complete && dt_shard_equal(&answer->shard, shard))
			return answer;
	return NULL;
}

static void
store_lines(Request *request, const char *start, const char *end)
{
	DtAnswer *answer;
	Datum value;
	bool isnull = false;

	if (start == end)
		return;
	if (request->nanswers == 0)
		dt_line_reject();
	answer = list_nth(request->answers, request->nanswers - 1);
	value = PointerGetDatum(cstring_to_text_with_len(start, (int) (end - start)));
	tuplestore_putvalues(answer->values, answer->desc, &value, &isnull);
	pfree(DatumGetPointer(value));
}

/* Divides the lines among the tables, by counting those that begin a part. */
static void
receive(DtShardCall *call, const char *lines)
{
	Request *request = (Request *) call;
	const char *line = lines;

	while (*line != '\0')
	{
		if (*line != DT_LINE_ROW && request->nparts == 0)
		{
			store_lines(request, lines, line);
			lines = line;
			if (request->nanswers == list_length(request->answers))
				dt_line_reject();
			request->nparts = list_length(
				((DtAnswer *) list_nth(request->answers, request->nanswers++))->parts);
		}
		if (*line != DT_LINE_ROW)
			request->nparts--;
		line += strcspn(line, "\n");
		if (*line == '\n')
			line++;
	}
	store_lines(request, lines, line);
}

static const char *
committed_position_of(const DtPart *part)
{
	return part->is_committed ? part->position : NULL;
}

/* For answers of one shard. */
static Request *
make_request(List *answers)
{
	Request *request = palloc(sizeof(Request));
	StringInfo sql = makeStringInfo();
	List *parts = NIL;

	foreach_ptr(DtAnswer, answer, answers)
	{
		tuplestore_clear(answer->values);
		parts = list_concat(parts, answer->parts);
	}
	appendStringInfoString(sql, "SELECT * FROM dynamic_table.fetch_fragments(");
	dt_parts_append_array(sql, parts, dt_part_name);
	appendStringInfoString(sql, ", ");
	dt_parts_append_array(sql, parts, dt_part_position);
	appendStringInfoString(sql, ", ");
	dt_parts_append_array(sql, parts, committed_position_of);
	appendStringInfoChar(sql, ')');
	*request = (Request){{((DtAnswer *) linitial(answers))->shard, sql->data, .receive = receive},
						 answers};
	return request;
}

static Request *
ask(List *answers)
{
	Request *request = make_request(answers);

	dt_engine_run(list_make1(request));
	return request;
}

/* A later table's error must fail only its own refresh, which will ask again. */
static Request *
ask_without_failing_tables(const Request *failed)
{
	List *answers = list_make1(linitial(failed->answers));

	foreach_ptr(DtAnswer, answer, failed->answers)
		if (foreach_current_index(answer) > 0 && ask(list_make1(answer))->call.sqlerrcode == 0)
			answers = lappend(answers, answer);
	return ask(answers);
}

/* Adds a later table's answers to the lists of those for the same shard. */
static void
join(DtShardReader *reader, List *lists, int nanswers)
{
	List *former;
	List *shards = dt_parts_by_shard(dt_answers_parts(reader, NIL, &former));

	foreach_ptr(DtShardParts, shard, shards)
	{
		ListCell *cell;

		foreach(cell, lists)
		{
			DtAnswer *first = linitial(lfirst(cell));

			if (dt_shard_equal(&first->shard, &shard->call.shard) &&
				find_answer(reader, &first->shard) == NULL)
				lfirst(cell) = lappend(lfirst(cell), create_answer(reader, shard, nanswers));
		}
	}
}

List *
dt_answers_get(DtShardReader *reader, List *shards)
{
	int nanswers = 0;
	List *own = NIL;
	List *lists = NIL;
	List *requests = NIL;

	for (DtShardReader *other = reader; other != NULL; other = other->next)
		nanswers += list_length(shards);
	foreach_ptr(DtShardParts, shard, shards)
	{
		DtAnswer *answer = find_answer(reader, &shard->call.shard);

		if (answer == NULL)
		{
			answer = create_answer(reader, shard, nanswers);
			lists = lappend(lists, list_make1(answer));
		}
		own = lappend(own, answer);
	}
	for (DtShardReader *later = reader->next; later != NULL && lists != NIL; later = later->next)
		join(later, lists, nanswers);
	foreach_ptr(List, answers, lists)
		requests = lappend(requests, make_request(answers));

	/* A shard's new capture waits for its open writers, and this transaction may be one. */
	foreach_ptr(DtShardCall, call, requests)
		call->gives_way = true;
	dt_engine_run(requests);

	foreach_ptr(Request, first_try, requests)
	{
		const Request *request = first_try;

		if (request->call.gave_way)
			request = ask(request->answers);
		if (request->call.sqlerrcode != 0 && !dt_engine_failure_may_pass(&request->call) &&
			list_length(request->answers) > 1)
			request = ask_without_failing_tables(request);
		if (request->call.sqlerrcode != 0)
			dt_engine_raise(&request->call);
		foreach_ptr(DtAnswer, answer, request->answers)
			answer->is_complete = true;
	}
	return own;
}

void
dt_answer_read(DtAnswer *answer, void (*visit)(const char *lines, void *arg), void *arg)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(answer->desc, &TTSOpsMinimalTuple);

	while (tuplestore_gettupleslot(answer->values, true, false, slot))
	{
		bool isnull;
		char *lines = TextDatumGetCString(slot_getattr(slot, 1, &isnull));

		visit(lines, arg);
		pfree(lines);
	}
	ExecDropSingleTupleTableSlot(slot);
	free_answer(answer);
}
