/*
 * choice.h
 *		Choose how to bring a dynamic table up to date, for a refresh or a fresh read.
 */
#ifndef DT_REFRESH_CHOICE_H
#define DT_REFRESH_CHOICE_H

#include "catalog/definition.h"
#include "catalog/state.h"
#include "compiler/compile.h"
#include "history/history.h"
#include "refresh/screen/screen.h"

typedef struct DtSituation
{
	const DtDefinition *definition;
	const DtState *state;
	DtPlan *plan;			  /* with its sources' changes counted */
	DtScreen *screen;		  /* may be NULL */
	const char *lost_changes; /* why those are not complete, or NULL */
	bool may_differ;		  /* even if there is none, as when time moves a bound */
	bool was_unguarded;
	bool force_full;
	bool must_not_wait;
} DtSituation;

typedef struct DtChoice
{
	DtRefreshAction action;
	const char *reason; /* to recompute */
} DtChoice;

/* If the action is DT_ACTION_INCREMENTAL, the plan's stages have been attached. */
extern DtChoice dt_choice_make(const DtSituation *situation);

#endif
