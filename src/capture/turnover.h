/*
 * turnover.h
 *		Find the rows that came or went with a member of a source, for one consumer.
 */
#ifndef DT_CAPTURE_TURNOVER_H
#define DT_CAPTURE_TURNOVER_H

#include "capture/batch.h"
#include "capture/capture.h"
#include "capture/member_event.h"
#include "capture/members.h"

/* For the changes that one consumer reads from one log.  It lives in the current memory context. */
typedef struct DtTurnover DtTurnover;

extern DtTurnover *dt_turnover_create(const DtSource *source, Oid log, const DtFamily *family,
									  const DtLayout *layout, bool only_insertions);

/* Tells of a member that joined after the snapshot, and of a table that left after it. */
extern void dt_turnover_exclude(DtTurnover *turnover, Oid relid);
extern void dt_turnover_include(DtTurnover *turnover, Oid relid);

/* Takes the events among the changes, in any order. */
extern void dt_turnover_add(DtTurnover *turnover, DtMemberEvent *event);
extern bool dt_turnover_has_events(const DtTurnover *turnover);

/* What those add to the continuity. */
extern uint64 dt_turnover_digest(const DtTurnover *turnover);

/*
 * Once the continuity is known to hold: finds the rows.  Returns why some cannot be had, or NULL.
 * "need" may be NULL.
 */
extern const char *dt_turnover_plan(DtTurnover *turnover, DtNeedFunction need, void *arg);

/* The rest follow that. */

/* Is a logged row of this table among the consumer's changes? */
extern bool dt_turnover_wants_logged(const DtTurnover *turnover, Oid relid, bool had_left);

/* Is any that was logged after its table had left? */
extern bool dt_turnover_wants_rows_of_leavers(const DtTurnover *turnover);

/* The DtHeaps in which a large value that such a row refers to may be. */
extern List *dt_turnover_heaps(DtTurnover *turnover, Oid relid);

/* The OIDs of the relations to be scanned, and those of the members that are scanned as new. */
extern List *dt_turnover_scanned(const DtTurnover *turnover);
extern List *dt_turnover_newcomers(const DtTurnover *turnover);

/* About how many rows the scans give.  It is not 0 if the consumer is to forget rows itself. */
extern int64 dt_turnover_count(const DtTurnover *turnover);

/* Delivers the rows that came (weight 1), or those that went (-1). */
extern void dt_turnover_deliver(const DtTurnover *turnover, int weight, DtChangeFunction deliver,
								void *arg);

#endif
