/*
 * attempt.h
 *		Run a function so that its failure undoes only its own work.
 */
#ifndef DT_BASE_ATTEMPT_H
#define DT_BASE_ATTEMPT_H

/* Runs it in a subtransaction and in the current memory context.  Returns its error, or NULL. */
extern ErrorData *dt_attempt(void (*function)(void *arg), void *arg);

/* Might a second try not meet this error? */
extern bool dt_attempt_is_transient(ErrorData *error);

/* Like dt_attempt(), but raises a transient error. */
extern ErrorData *dt_attempt_unless_transient(void (*function)(void *arg), void *arg);

/* Runs a function for its result in memory, and gives up the locks that it took. */
extern void dt_attempt_and_undo(void (*function)(void *arg), void *arg);

/* Likewise, but returns its error, or NULL. */
extern ErrorData *dt_attempt_without_effect(void (*function)(void *arg), void *arg);

#endif
