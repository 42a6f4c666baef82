/*
 * update.h
 *		Bring a fragment up to date, and answer its coordinator.
 */
#ifndef DT_FRAGMENT_UPDATE_H
#define DT_FRAGMENT_UPDATE_H

#include "compiler/tree/plan.h"
#include "fragment/registry.h"

/* The ways to get a fragment's rows.  One that raises an error gives way to the next. */
typedef enum DtFragmentMethod
{
	DT_FRAGMENT_BY_CHANGES,
	DT_FRAGMENT_BY_STAGES,
	DT_FRAGMENT_AS_WRITTEN
} DtFragmentMethod;

/* What a coordinator asks of one fragment. */
typedef struct DtFragmentRequest
{
	const char *name;
	const char *position; /* that of the rows which it has; or NULL */
	bool is_committed;	  /* so it will not ask for an earlier one */
	DtFragmentMethod method;

	/* Set by dt_fragment_prepare(). */
	DtKeptFragment *fragment;
	DtPlan *plan;
	DtFeed *feed;
} DtFragmentRequest;

/* Compiles a query for the current user.  Returns NULL, and a sentence, if it cannot be kept. */
extern DtPlan *dt_fragment_compile(const char *query, const char *time_zone, const char **obstacle);

/* Before the snapshot: locks the sources of a locked fragment, and sees to their capture. */
extern void dt_fragment_prepare(DtFragmentRequest *request, DtKeptFragment *fragment, DtPlan *plan);

/* Takes the fragment to the active snapshot, and sends lines, as refresh/shards/lines.h has it. */
extern void dt_fragment_update(const DtFragmentRequest *request,
							   void (*send)(const char *lines, void *arg), void *arg);

#endif
