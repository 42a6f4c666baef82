/*
 * obstacle.h
 *		What a backend can tell of its database's scheduler.
 */
#ifndef DT_SCHEDULER_OBSTACLE_H
#define DT_SCHEDULER_OBSTACLE_H

/* Why nothing in this database is refreshed on schedule, or NULL if it is or soon will be. */
extern const char *dt_scheduler_obstacle(void);

#endif
