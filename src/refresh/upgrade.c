/*
 * upgrade.c
 *		Catch up after pg_upgrade or ALTER EXTENSION UPDATE.
 *
 * pg_upgrade keeps our catalogs, but no internal trigger, so nothing is captured
 * or bound.  While the library and the extension differ, the event triggers stand
 * aside, so renames and drops go unseen.  Neither can be mended at the time: the
 * right library may not be running yet.
 */
#include "postgres.h"

#include "base/attempt.h"
#include "base/background.h"
#include "base/version.h"
#include "binding/binding.h"
#include "capture/capture.h"
#include "catalog/guard.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "refresh/delta/stages.h"
#include "refresh/refresh.h"
#include "refresh/upgrade.h"
#include "catalog/search_path.h"

static bool
is_outdated(const DtState *state)
{
	return state != NULL && state->origin != dt_version_origin();
}

void
dt_upgrade_table(const DtDefinition *definition)
{
	Oid relid = definition->relid;
	DtState *state = dt_state_load(relid);

	if (!is_outdated(state))
		return;
	state->origin = dt_version_origin();
	state->fingerprint = 0;
	dt_state_store(state);
	dt_capture_abandon(relid, "the server or the extension was upgraded");

	dt_stages_release_types(relid);
	dt_search_path_note_missing(relid);
	dt_guard_provide_erasure(definition);
	(void) dt_binding_bind(definition, true);
	dt_binding_follow(relid, true);
	dt_binding_renew(relid);
}

static void
upgrade_or_forget(void *arg)
{
	Oid relid = *(Oid *) arg;
	DtDefinition *definition;
	DtSavedUser user;

	/* Whoever has the lock is refreshing the table or dropping it. */
	if (!dt_state_lock(relid, false))
		return;
	definition = dt_definition_load(relid);
	if (definition == NULL)
	{
		dt_refresh_forget(relid);
		return;
	}
	dt_settings_enter(definition, &user);
	dt_upgrade_table(definition);
	dt_settings_leave(&user);
}

void
dt_upgrade_database(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *states = dt_background_begin() ? dt_state_load_all() : NIL;
	List *outdated = NIL;
	ListCell *cell;

	dt_version_check(WARNING);
	MemoryContextSwitchTo(caller);
	foreach(cell, states)
	{
		if (is_outdated(lfirst(cell)))
			outdated = lappend_oid(outdated, ((DtState *) lfirst(cell))->relid);
	}
	dt_background_commit();

	/* One transaction could run out of locks.  A table's refresh will meet its error again. */
	foreach(cell, outdated)
	{
		if (dt_background_begin())
			(void) dt_attempt(upgrade_or_forget, &lfirst_oid(cell));
		dt_background_commit();
	}
	MemoryContextSwitchTo(caller);
	list_free(outdated);
}
