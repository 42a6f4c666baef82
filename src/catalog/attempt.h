/*
 * attempt.h
 *		Run a function so that its failure undoes only its own work.
 */
#ifndef DT_CATALOG_ATTEMPT_H
#define DT_CATALOG_ATTEMPT_H

/* Runs it in a subtransaction and in the current memory context.  Returns its error, or NULL. */
extern ErrorData *dt_attempt(void (*function)(void *arg), void *arg);

#endif
