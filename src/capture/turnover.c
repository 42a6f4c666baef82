/*
 * turnover.c
 *		Find the rows that came or went with a member of a source, for one consumer.
 *
 * The log has an event for each such change, but not its rows.  A table is captured without a
 * break from when it joins until all consumers know that it has left, so its share of a
 * consumer's changes follows from whether it was a member at the position, and is at the snapshot:
 *
 *		was		is		changes
 *		no		no		none
 *		no		yes		+ its present rows
 *		yes		yes		its logged changes - the rows of each file that was kept
 *		yes		no		the same - its present rows, if it still exists
 *
 * In the last case, what was written to it after it left is in two of the terms, and cancels.
 * If the rows that came and went are none, or of no use to the consumer, that leaves what was
 * logged while it was a member.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/heap.h"
#include "capture/turnover.h"
#include "compat.h"

typedef enum Logged
{
	LOGGED_NONE,
	LOGGED_AS_MEMBER,
	LOGGED_ALL
} Logged;

/* A table that has events, or is otherwise not as the family has it, or whose heaps were needed. */
typedef struct Table
{
	Oid relid;
	Logged wanted;
	List *events; /* in order, once planned */
	List *heaps;
	bool has_heaps;
} Table;

struct DtTurnover
{
	MemoryContext context;
	const DtSource *source;
	Oid log;
	const DtFamily *family;
	const DtLayout *layout;
	bool only_insertions;

	HTAB *tables;  /* NULL until there is one */
	List *changed; /* those that have events */
	uint64 digest;

	List *added; /* DtHeaps */
	List *removed;
	int64 count;
};

DtTurnover *
dt_turnover_create(const DtSource *source, Oid log, const DtFamily *family, const DtLayout *layout,
				   bool only_insertions)
{
	DtTurnover *turnover = palloc(sizeof(DtTurnover));

	*turnover = (DtTurnover){CurrentMemoryContext, source, log, family, layout, only_insertions};
	return turnover;
}

/* Whoever reads only insertions keeps those of a table that has gone. */
static Logged
usually_wanted(const DtTurnover *turnover, Oid relid)
{
	return turnover->only_insertions || dt_members_lookup(turnover->family, relid) != NULL ?
			   LOGGED_AS_MEMBER :
			   LOGGED_NONE;
}

static Table *
enter_table(DtTurnover *turnover, Oid relid)
{
	HASHCTL control = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(Table),
					   .hcxt = turnover->context};
	Table *table;
	bool is_known;

	if (turnover->tables == NULL)
		turnover->tables =
			hash_create("changed members", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	table = hash_search(turnover->tables, &relid, HASH_ENTER, &is_known);
	if (!is_known)
		*table = (Table){relid, usually_wanted(turnover, relid)};
	return table;
}

void
dt_turnover_exclude(DtTurnover *turnover, Oid relid)
{
	if (!turnover->only_insertions)
		enter_table(turnover, relid)->wanted = LOGGED_NONE;
}

void
dt_turnover_include(DtTurnover *turnover, Oid relid)
{
	enter_table(turnover, relid)->wanted = LOGGED_AS_MEMBER;
}

void
dt_turnover_add(DtTurnover *turnover, DtMemberEvent *event)
{
	Table *table;

	if (event->change == DT_MEMBER_UNRELEASED)
		return;
	table = enter_table(turnover, event->relid);
	if (table->events == NIL)
		turnover->changed = lappend(turnover->changed, table);
	table->events = lappend(table->events, event);
	if (event->change == DT_MEMBER_JOINED)
		turnover->digest += event->digest;
	else if (event->change != DT_MEMBER_TRUNCATED && event->is_member)
		turnover->digest -= event->digest;
}

bool
dt_turnover_has_events(const DtTurnover *turnover)
{
	return turnover->changed != NIL;
}

uint64
dt_turnover_digest(const DtTurnover *turnover)
{
	return turnover->digest;
}

static int
compare_events(const ListCell *a, const ListCell *b)
{
	uint64 left = ((DtMemberEvent *) lfirst(a))->order;
	uint64 right = ((DtMemberEvent *) lfirst(b))->order;

	return (left > right) - (left < right);
}

/* The table as it is now.  NULL unless it is captured as it was at the event, if that is given. */
static DtHeap *
present_heap(const DtTurnover *turnover, Oid relid, const DtMemberEvent *event, int64 *rows)
{
	Relation rel = try_table_open(relid, AccessShareLock);
	DtMember member;

	if (rel == NULL)
		return NULL;
	member = dt_members_load(rel, turnover->log);
	if (rows != NULL)
		*rows += dt_heap_estimate_rows(rel);
	table_close(rel, NoLock);
	if (member.row_trigger == NULL ||
		(event != NULL && dt_members_digest(&member) != event->digest))
		return NULL;
	return dt_heap_of_table(relid,
							&member.row_trigger->map,
							turnover->source->relid,
							turnover->layout);
}

static DtHeap *
kept_heap(const DtTurnover *turnover, const DtMemberEvent *event)
{
	return dt_heap_of_kept(&event->kept,
						   dt_member_event_details(event).heap,
						   turnover->source->relid,
						   turnover->layout);
}

static bool
removes_file(const DtMemberEvent *event)
{
	return (event->change == DT_MEMBER_TRUNCATED || event->change == DT_MEMBER_DROPPED) &&
		   event->rows > 0;
}

static bool
add_present_rows(DtTurnover *turnover, Table *table)
{
	DtHeap *heap = present_heap(turnover, table->relid, llast(table->events), &turnover->count);

	table->wanted = LOGGED_NONE;
	turnover->added = lappend(turnover->added, heap);
	return heap != NULL;
}

/* For a table that was a member at the position. */
static bool
subtract_rows(DtTurnover *turnover, Table *table, bool is_member)
{
	const DtMemberEvent *last = llast(table->events);

	table->wanted = LOGGED_ALL;
	foreach_ptr(DtMemberEvent, event, table->events)
	{
		if (event->digest != last->digest)
			return false;
		if (!removes_file(event))
			continue;
		turnover->removed = lappend(turnover->removed, kept_heap(turnover, event));
		turnover->count += event->rows;
		if (llast(turnover->removed) == NULL)
			return false;
	}
	if (is_member || last->change == DT_MEMBER_DROPPED)
		return true;
	turnover->removed = lappend(turnover->removed,
								present_heap(turnover, table->relid, last, &turnover->count));
	return llast(turnover->removed) != NULL;
}

static bool
moves_rows(const DtMemberEvent *event)
{
	return event->is_member && event->rows > 0;
}

static DtNeed
ask_consumer(const DtTurnover *turnover, const Table *table, bool was_member, DtNeedFunction need,
			 void *arg)
{
	DtMovedRows moved = {turnover->source};

	foreach_ptr(DtMemberEvent, event, table->events)
	{
		if (!moves_rows(event))
			continue;
		if (need == NULL)
			return DT_NEED_ROWS;
		moved.conditions = lappend(moved.conditions, dt_member_event_details(event).conditions);
		moved.came |= event->change == DT_MEMBER_JOINED;
	}
	if (moved.conditions == NIL)
		return DT_NEED_LOGGED;
	if (was_member)
		moved.bound = dt_member_event_details(linitial(table->events)).bound;
	return need(&moved, arg);
}

/* Its present rows are those that came with it and those inserted since, if none has gone. */
static bool
plan_insertions(DtTurnover *turnover, Table *table)
{
	foreach_ptr(DtMemberEvent, event, table->events)
	{
		if (event->change == DT_MEMBER_JOINED && event->rows > 0)
			return list_length(table->events) == 1 && add_present_rows(turnover, table);
	}
	return true;
}

static bool
plan_table(DtTurnover *turnover, Table *table, DtNeedFunction need, void *arg)
{
	const DtMemberEvent *first = linitial(table->events);
	const DtMemberEvent *last = llast(table->events);
	bool was_member = first->is_member && first->change != DT_MEMBER_JOINED;
	bool is_member = last->is_member &&
					 (last->change == DT_MEMBER_JOINED || last->change == DT_MEMBER_TRUNCATED);

	table->wanted = LOGGED_NONE;
	if (!was_member && !is_member)
		return true;
	switch (ask_consumer(turnover, table, was_member, need, arg))
	{
		case DT_NEED_LOGGED:
			table->wanted = LOGGED_AS_MEMBER;
			return true;
		case DT_NEED_PRESENT:
			turnover->count++;
			return !is_member || add_present_rows(turnover, table);
		case DT_NEED_ROWS:
			break;
	}
	return was_member ? subtract_rows(turnover, table, is_member) :
						add_present_rows(turnover, table);
}

const char *
dt_turnover_plan(DtTurnover *turnover, DtNeedFunction need, void *arg)
{
	foreach_ptr(Table, table, turnover->changed)
	{
		list_sort(table->events, compare_events);
		if (turnover->only_insertions ? !plan_insertions(turnover, table) :
										!plan_table(turnover, table, need, arg))
			return psprintf("the rows that came or went with a partition or child of table \"%s\" "
							"are no longer to be had",
							get_rel_name(turnover->source->relid));
	}
	return NULL;
}

bool
dt_turnover_wants_logged(const DtTurnover *turnover, Oid relid, bool had_left)
{
	Table *table = turnover->tables != NULL ?
					   hash_search(turnover->tables, &relid, HASH_FIND, NULL) :
					   NULL;
	Logged wanted = table != NULL ? table->wanted : usually_wanted(turnover, relid);

	return wanted == LOGGED_ALL || (wanted == LOGGED_AS_MEMBER && !had_left);
}

bool
dt_turnover_wants_rows_of_leavers(const DtTurnover *turnover)
{
	foreach_ptr(Table, table, turnover->changed)
	{
		if (table->wanted != LOGGED_ALL)
			continue;
		foreach_ptr(DtMemberEvent, event, table->events)
		{
			if (event->change == DT_MEMBER_LEFT)
				return true;
		}
	}
	return false;
}

List *
dt_turnover_heaps(DtTurnover *turnover, Oid relid)
{
	Table *table = enter_table(turnover, relid);
	MemoryContext caller;
	DtHeap *heap;

	if (table->has_heaps)
		return table->heaps;
	caller = MemoryContextSwitchTo(turnover->context);
	if ((heap = present_heap(turnover, relid, NULL, NULL)) != NULL)
		table->heaps = list_make1(heap);
	foreach_ptr(DtMemberEvent, event, table->events)
	{
		if (removes_file(event) && (heap = kept_heap(turnover, event)) != NULL)
			table->heaps = lappend(table->heaps, heap);
	}
	table->has_heaps = true;
	MemoryContextSwitchTo(caller);
	return table->heaps;
}

static List *
relids_of(List *heaps)
{
	List *relids = NIL;

	foreach_ptr(DtHeap, heap, heaps)
		relids = lappend_oid(relids, heap->relid);
	return relids;
}

List *
dt_turnover_scanned(const DtTurnover *turnover)
{
	return list_concat(relids_of(turnover->added), relids_of(turnover->removed));
}

List *
dt_turnover_newcomers(const DtTurnover *turnover)
{
	return relids_of(turnover->added);
}

int64
dt_turnover_count(const DtTurnover *turnover)
{
	return turnover->count;
}

void
dt_turnover_deliver(const DtTurnover *turnover, int weight, DtChangeFunction deliver, void *arg)
{
	foreach_ptr(DtHeap, heap, weight > 0 ? turnover->added : turnover->removed)
		dt_heap_scan(heap, weight, deliver, arg);
}
