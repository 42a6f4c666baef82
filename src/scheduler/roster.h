/*
 * roster.h
 *		Where backends, the launcher and the schedulers find one another.
 */
#ifndef DT_SCHEDULER_ROSTER_H
#define DT_SCHEDULER_ROSTER_H

#include "datatype/timestamp.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "utils/dsa.h"

/* A process that sleeps on its latch. */
typedef struct DtSleeper
{
	pid_t pid; /* 0 if it is not running */
	Latch *latch;
	bool woken; /* set with the latch, which any wait for a lock may reset */
} DtSleeper;

/* A slot lasts as long as its database, so whoever is connected may keep a pointer to it. */
typedef struct DtDatabaseSlot
{
	dsa_pointer next;
	Oid dbid;
	DtSleeper scheduler;
	bool probed;  /* a scheduler was asked to look since the database became connectable */
	bool wanted;  /* a scheduler should be running */
	bool starved; /* and its time has come, but no worker process was to be had */
	bool swept;	  /* of what a crash left behind; only the scheduler uses this, without the lock */
	int attempts; /* launches since one last got as far as reading the definitions */
	TimestampTz launched_at;
	TimestampTz launch_at; /* the next launch is not before this, and the earliest goes first */

	/* A prepared transaction older than this may have changed definitions. */
	TransactionId prepared_horizon;
} DtDatabaseSlot;

typedef struct DtRoster
{
	LWLock lock; /* covers all of this, and the slots */
	DtSleeper launcher;
	bool launcher_registered; /* on demand; the postmaster restarts it from then on */
	bool databases_changed;
	bool crowded; /* some slot is starved */
	dsa_pointer slots;
} DtRoster;

/* Was the library loaded by the postmaster? */
extern bool dt_preloaded;

extern DtRoster *dt_roster_lock(void);
extern void dt_roster_unlock(void);

/* These need the lock.  The slot after NULL is the first. */
extern DtDatabaseSlot *dt_roster_next(const DtDatabaseSlot *slot);
extern DtDatabaseSlot *dt_roster_find(Oid dbid);
extern DtDatabaseSlot *dt_roster_enter(Oid dbid);
extern void dt_roster_remove(DtDatabaseSlot *slot);
extern void dt_roster_wake(DtSleeper *sleeper);

/* Is some database waiting for a process?  Takes the lock. */
extern bool dt_roster_is_crowded(void);

/* Makes this process the sleeper until it exits, unless another is.  Needs the lock. */
extern bool dt_roster_claim(DtSleeper *sleeper);

/* Was the sleeper woken since this was last called with "reset"?  Takes the lock. */
extern bool dt_roster_woken(DtSleeper *sleeper, bool reset);

#endif
