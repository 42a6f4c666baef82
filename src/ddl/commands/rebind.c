/*
 * rebind.c
 *		Bind a table's query again at once, where DDL has unbound it.
 *
 * Otherwise its sources would be unprotected until the next refresh.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/dump_session.h"
#include "binding/binding.h"
#include "binding/dependents.h"
#include "binding/event_time.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "ddl/commands/rebind.h"
#include "refresh/reshape.h"
#include "scheduler/on_ddl.h"

typedef struct Rebinding
{
	Oid relid;
	bool wait;
	bool retyped;
} Rebinding;

static void
bind_as_owner(void *arg)
{
	Rebinding *rebinding = arg;
	DtDefinition *definition = dt_definition_load(rebinding->relid);
	DtSavedUser saved;
	Query *query;

	/* A restore may have yet to load the partitions that a new type of key would replace. */
	bool keeps_types = dt_session_replays_dump() && dt_is_partitioned(rebinding->relid);

	if (definition == NULL)
		return;
	dt_settings_enter(definition, &saved);
	query = keeps_types ? dt_binding_bind(definition, rebinding->wait) :
						  dt_reshape_bind(definition, rebinding->wait, &rebinding->retyped);
	foreach_ptr(DtEventTime, time, query != NULL ? definition->event_times : NIL)
		(void) dt_event_time_bind(definition, time, query);
	dt_settings_leave(&saved);
}

/* Returns the error, if the query does not bind. */
static ErrorData *
try_to_bind(Oid relid, bool wait)
{
	Rebinding rebinding = {relid, wait};
	ErrorData *error;

	check_stack_depth();
	dt_state_lock(relid, true);
	error = dt_attempt_unless_transient(bind_as_owner, &rebinding);
	if (error != NULL || !rebinding.retyped)
		return error;

	/* If it had to be emptied, reads fail until it is filled. */
	if (!dt_state_load(relid)->initialized)
		dt_launcher_wake_at_commit();
	dt_rebind_dependents(relid);
	return NULL;
}

void
dt_rebind_table(Oid relid)
{
	(void) try_to_bind(relid, true);
}

/* We hold the source exclusively, so we must not wait for the others. */
void
dt_rebind_dependents(Oid source)
{
	List *dependents = dt_dependents_find(DT_DEPENDS_DIRECTLY, RelationRelationId, source, 0);

	foreach_oid(dependent, dependents)
	{
		ErrorData *error = dt_binding_is_valid(dependent) ? NULL : try_to_bind(dependent, false);

		if (error != NULL)
			ereport(WARNING,
					errmsg("dynamic table \"%s\" no longer fits table \"%s\"",
						   get_rel_name(dependent),
						   get_rel_name(source)),
					errdetail("It keeps its rows, but its refreshes will fail: %s.",
							  error->message),
					errhint(DT_REDEFINE_HINT));
	}
}
