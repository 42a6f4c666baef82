/*
 * events.h
 *		What the event triggers do about each kind of statement.
 */
#ifndef DT_EVENTS_EVENTS_H
#define DT_EVENTS_EVENTS_H

#include "tcop/deparse_utility.h"

extern void dt_events_before_alter_table(AlterTableStmt *stmt);
extern void dt_events_after_alter_table(AlterTableStmt *stmt);
extern void dt_events_before_drop(const DropStmt *stmt);

/* Raises an error if any of a new table's parents (RangeVars) is a dynamic table. */
extern void dt_events_refuse_parents(List *parents);

extern void dt_events_after_create_trigger(const CreateTrigStmt *stmt, Oid trigger);

/* After an object of any kind got another name, schema or owner. */
extern void dt_events_after_rename(const CollectedCommand *command);

/* Calls dt_binding_follow() for each dynamic table whose text may name the object. */
extern void dt_events_follow(Oid catalog, Oid object, bool wait);

/* After any statement: has a relation taken a name that a source gave up in this transaction? */
extern void dt_events_fill_vacancies(void);

#endif
