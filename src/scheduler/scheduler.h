/*
 * scheduler.h
 *		Background workers that keep each dynamic table within its target lag.
 */
#ifndef DT_SCHEDULER_SCHEDULER_H
#define DT_SCHEDULER_SCHEDULER_H

#include "nodes/nodes.h"

extern void dt_scheduler_init(void);

/*
 * Has this database's scheduler read the definitions again when the current
 * transaction commits, starting it if need be.
 */
extern void dt_scheduler_notify(void);

/* Called with each utility statement before it runs, to make way for database DDL. */
extern void dt_scheduler_before_utility(Node *statement);

/* Why nothing in this database is refreshed on schedule, or NULL if it is or soon will be. */
extern const char *dt_scheduler_obstacle(void);

#endif
