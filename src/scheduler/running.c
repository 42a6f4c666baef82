/*
 * running.c
 *		The assignments that are being carried out, in all databases.
 *
 * An assignment can outlast the scheduler that started it (see turns.c).  The next one
 * finds it here, and so keeps to the warehouses' limits and leaves its tables alone.
 *
 * A refresh cannot be set aside once it has begun.  So long ones leave a process free
 * for the short ones of all databases, and wait for one another by deadline.  But one
 * that takes seconds must not wait for those that take hours: beside them it is short.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/shared.h"
#include "scheduler/running.h"
#include "scheduler/slots.h"

/* Long work counts as short beside what has been running for this many times its cost. */
#define LONGER_FACTOR 4

typedef struct Entry
{
	dsa_pointer next;
	Oid dbid;
	DtProcessId scheduler;
	DtProcessId executor; /* the scheduler, or a worker */
	DtAssignment assignment;
} Entry;

/* The lock of the slots covers this, and the entries. */
typedef struct RunningShared
{
	uint64 last_serial;
	dsa_pointer first;
} RunningShared;

#define foreach_link(link)                                                                         \
	for (dsa_pointer *link = &shared->first; DsaPointerIsValid(*link); link = &entry_at(link)->next)

static RunningShared *shared;

static void
lock_entries(void)
{
	if (shared == NULL)
		shared = dt_shared_struct("dynamic_table assignments", sizeof(RunningShared), NULL);
	dt_slots_lock();
}

/* The static functions from here on need the lock. */
static Entry *
entry_at(const dsa_pointer *link)
{
	return dsa_get_address(dt_shared_area(), *link);
}

/* NULL if it is not listed. */
static dsa_pointer *
find_link(const DtAssignment *assignment)
{
	foreach_link(link)
	{
		if (entry_at(link)->assignment.serial == assignment->serial)
			return link;
	}
	return NULL;
}

/* The scheduler that started an assignment gets reports.  Any other must be told to look. */
static void
wake_successor(const Entry *entry)
{
	DtSlot *slot = dt_slots_find(entry->dbid);

	if (slot != NULL && slot->scheduler != entry->scheduler)
		dt_slots_wake(slot);
}

static bool
is_long(const Entry *entry, TimestampTz now)
{
	return entry->assignment.is_long || now > entry->assignment.started_at + DT_LONG_WORK;
}

static void
remove_entry(dsa_pointer *link)
{
	dsa_pointer pointer = *link;
	Entry *entry = entry_at(link);

	wake_successor(entry);
	if (is_long(entry, GetCurrentTimestamp()))
		dt_processes_call_launcher(0);
	*link = entry->next;
	dsa_free(dt_shared_area(), pointer);
}

/* One of the processes is the launcher. */
static int
long_limit(void)
{
	return Max(dt_processes_limit() - 2, 1);
}

/* The processes that long work has, with its parallel workers. */
static int
count_long(TimestampTz now)
{
	int count = 0;

	foreach_link(link)
	{
		if (is_long(entry_at(link), now))
			count += 1 + dt_processes_reserved(entry_at(link)->executor);
	}
	return count;
}

static bool
has_its_turn(Oid dbid, TimestampTz deadline, TimestampTz now)
{
	int ahead = count_long(now);

	foreach_slot(slot) ahead += slot->dbid != dbid && slot->long_deadline < deadline;
	return ahead < long_limit();
}

/* From when long work of that cost may have the process that is left for short work. */
static TimestampTz
time_to_pass(int64 cost, TimestampTz now)
{
	TimestampTz time = 0;

	if (cost == DT_UNKNOWN_COST || count_long(now) != long_limit())
		return DT_NOEND;
	foreach_link(link)
	{
		if (is_long(entry_at(link), now))
			time = Max(time, entry_at(link)->assignment.started_at + LONGER_FACTOR * cost);
	}
	return time;
}

bool
dt_running_add(DtAssignment *assignment, DtLongWork work)
{
	Size size = DT_ASSIGNMENT_SIZE(assignment->nitems);
	TimestampTz now = GetCurrentTimestamp();
	DtSlot *slot;
	bool in_turn;
	bool admitted;

	assignment->started_at = now;
	lock_entries();
	slot = dt_slots_find(MyDatabaseId);

	/* The deadline of a table that was never filled moves on, but its place is kept. */
	in_turn = assignment->is_long &&
			  has_its_turn(MyDatabaseId, Min(work.deadline, slot->long_deadline), now);
	if (in_turn)
		slot->long_deadline = DT_NOEND;
	admitted = !assignment->is_long || in_turn || time_to_pass(work.cost, now) <= now;
	if (admitted)
	{
		dsa_pointer pointer = dsa_allocate(dt_shared_area(), offsetof(Entry, assignment) + size);
		Entry *entry = entry_at(&pointer);

		assignment->serial = ++shared->last_serial;
		entry->next = shared->first;
		entry->dbid = MyDatabaseId;
		entry->scheduler = entry->executor = dt_processes_self();
		memcpy(&entry->assignment, assignment, size);
		shared->first = pointer;
	}
	dt_slots_unlock();
	return admitted;
}

void
dt_running_hand_over(const DtAssignment *assignment, DtProcessId worker)
{
	dsa_pointer *link;

	lock_entries();
	if ((link = find_link(assignment)) != NULL)
		entry_at(link)->executor = worker;
	dt_slots_unlock();
}

void
dt_running_advance(const DtAssignment *assignment, int ndone)
{
	dsa_pointer *link;

	lock_entries();
	if ((link = find_link(assignment)) != NULL)
	{
		entry_at(link)->assignment.ndone = ndone;
		wake_successor(entry_at(link));
	}
	dt_slots_unlock();
}

void
dt_running_remove(const DtAssignment *assignment)
{
	dsa_pointer *link;

	lock_entries();
	if ((link = find_link(assignment)) != NULL)
		remove_entry(link);
	dt_slots_unlock();
}

void
dt_running_await_long(DtLongWork work)
{
	DtSlot *slot;

	lock_entries();
	slot = dt_slots_find(MyDatabaseId);

	/* Others may be waiting behind us, or the way may have become free since we asked. */
	if ((work.deadline == DT_NOEND) != (slot->long_deadline == DT_NOEND) ||
		(work.deadline != DT_NOEND && work.cost < slot->long_cost))
		dt_processes_call_launcher(0);
	slot->long_deadline = work.deadline == DT_NOEND ? DT_NOEND :
													  Min(slot->long_deadline, work.deadline);
	slot->long_cost = work.cost;
	dt_slots_unlock();
}

List *
dt_running_inherited(void)
{
	List *assignments = NIL;

	lock_entries();
	foreach_link(link)
	{
		Entry *entry = entry_at(link);
		Size size = DT_ASSIGNMENT_SIZE(entry->assignment.nitems);

		if (entry->dbid == MyDatabaseId && entry->scheduler != dt_processes_self())
			assignments = lappend(assignments, memcpy(palloc(size), &entry->assignment, size));
	}
	dt_slots_unlock();
	return assignments;
}

TimestampTz
dt_running_review(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;

	lock_entries();
	for (dsa_pointer *link = &shared->first; DsaPointerIsValid(*link);)
	{
		if (dt_processes_exists(entry_at(link)->executor))
			link = &entry_at(link)->next;
		else
			remove_entry(link);
	}
	foreach_slot(slot)
	{
		TimestampTz time;

		if (slot->long_deadline == DT_NOEND || slot->woken)
			continue;
		time = has_its_turn(slot->dbid, slot->long_deadline, now) ?
				   now :
				   time_to_pass(slot->long_cost, now);
		if (time <= now)
			dt_slots_wake(slot);
		else
			next = Min(next, time);
	}
	dt_slots_unlock();
	return next;
}
