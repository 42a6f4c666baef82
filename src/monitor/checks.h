/*
 * checks.h
 *		The searches for each kind of problem.
 *
 * Those for one table need all that is upstream of it to have been checked.
 */
#ifndef DT_MONITOR_CHECKS_H
#define DT_MONITOR_CHECKS_H

#include "monitor/survey.h"

/* no_scheduler.c: whatever keeps all tables from being refreshed on schedule. */
extern void dt_check_scheduler(DtSurvey *survey);

/* stoppages.c: whatever keeps one from being refreshed until someone acts. */
extern void dt_check_stoppages(DtSurvey *survey, const DtTableFacts *facts);

/* Afterwards, for the DOWNSTREAM tables whose consumers have all stopped. */
extern void dt_check_demand(DtSurvey *survey);

/* overwork.c: refreshes that do far more than they need.  Returns such a problem, or NULL. */
extern DtProblem *dt_check_overwork(DtSurvey *survey, const DtTableFacts *facts);

/* One of those: capture that waits for a writer.  Unless the table is late, only if for long. */
extern DtProblem *dt_check_capture(DtSurvey *survey, const DtTableFacts *facts, bool is_late);

/* lateness.c: is it missing its lag, and why?  "overwork" is from the above. */
extern void dt_check_lateness(DtSurvey *survey, const DtTableFacts *facts, DtProblem *overwork);

/* large_logs.c: logs that keep growing.  All tables must have been checked. */
extern void dt_check_logs(DtSurvey *survey);

/* streams.c: streams that are stale, or soon will be. */
extern void dt_check_streams(DtSurvey *survey);

/* syncs.c: copies to Iceberg or from it that fail, or that nothing keeps up to date. */
extern void dt_check_export(DtSurvey *survey, const DtTableFacts *facts);
extern void dt_check_imports(DtSurvey *survey);

#endif
