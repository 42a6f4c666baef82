/*
 * expectations.h
 *		Check rows against a dynamic table's expectations, and count those that fail.
 *
 * Call these inside dt_settings_enter().  As with a CHECK constraint, NULL passes.
 */
#ifndef DT_FILTER_EXPECTATIONS_H
#define DT_FILTER_EXPECTATIONS_H

#include "history/history.h"
#include "refresh/apply/writer.h"
#include "refresh/filter/frozen.h"

typedef struct DtValidator DtValidator;

/* Raises an error if the predicate does not suit the table or the action. */
extern void dt_expectation_check(Oid relid, const DtExpectation *expectation);

/* Conditions, as in binding/condition.h, that hold for exactly the rows that are not dropped. */
extern List *dt_expectations_kept(const DtDefinition *definition);

/* The entry gives the data timestamp, and takes what made the refresh fail. */
extern DtValidator *dt_validator_create(const DtDefinition *definition, DtHistoryEntry *entry);

/* Were the rows last checked against other predicates, or not at all? */
extern bool dt_validator_is_outdated(DtValidator *validator);
extern bool dt_validator_has_dropped_rows(DtValidator *validator);

/* Starts, or starts again.  "whole" says that every dropped row will come by, "empty" every row. */
extern void dt_validator_begin(DtValidator *validator, bool whole, bool empty);

/* Counts a netted change.  Returns false if its row is kept out of the table. */
extern bool dt_validator_admits(DtValidator *validator, const DtChange *change);

/* Raises an error if a row has come that fails the refresh. */
extern void dt_validator_enforce(DtValidator *validator);

/*
 * Checks and counts the stored rows anew.  Those in "region", which may be NULL, only
 * count.  Predicates that are not repeatable take part only if they are being "added".
 */
extern DtRowCounts dt_validator_check_stored(DtValidator *validator, DtRegion *region, bool added);

/* Stores the counts, and announces new violations.  Hold the refresh lock. */
extern void dt_validator_finish(DtValidator *validator);

/* Gives the name of each expectation that drops a row of the query, with that row as jsonb. */
extern void dt_expectations_find_dropped(const DtDefinition *definition, Query *query, DtSink sink);

#endif
