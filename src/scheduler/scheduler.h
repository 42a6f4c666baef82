/*
 * scheduler.h
 *		Background workers that keep each dynamic table within its target lag.
 */
#ifndef DT_SCHEDULER_SCHEDULER_H
#define DT_SCHEDULER_SCHEDULER_H

#include "commands/event_trigger.h"

extern void dt_scheduler_init(void);

/*
 * Has this database's scheduler read the definitions again when the current
 * transaction commits, starting it if need be.
 */
extern void dt_scheduler_notify(void);

/* Call one of these after storing or removing a table's definition.  They include the above. */
extern void dt_scheduler_note_change(Oid relid);
extern void dt_scheduler_note_restore(Oid relid);
extern void dt_scheduler_note_drop(Oid relid);

/* Called with each event of our event triggers. */
extern void dt_scheduler_on_ddl(const EventTriggerData *event);

/* Called with each utility statement before it runs, to make way for database DDL. */
extern void dt_scheduler_before_utility(Node *statement);

/* Why nothing in this database is refreshed on schedule, or NULL if it is or soon will be. */
extern const char *dt_scheduler_obstacle(void);

#endif
