/*
 * create.c
 *		CREATE TRIGGER of a guard, and CREATE OR REPLACE VIEW.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/dump_session.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "catalog/guard.h"
#include "catalog/search_path.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "compat.h"
#include "ddl/commands/rebind.h"
#include "ddl/events/events.h"
#include "refresh/apply/locator.h"
#include "refresh/partitions/inherit.h"
#include "refresh/partitions/layout.h"
#include "refresh/restore.h"
#include "scheduler/on_ddl.h"

/* Making a table dynamic again when a restore creates its guard trigger */

static void
check_adoption(Relation rel, const CreateTrigStmt *stmt)
{
	Oid relid = RelationGetRelid(rel);
	const char *problem = NULL;

	/* The TRIGGER privilege must not be enough to have a query run as the owner. */
	if (!dt_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, RelationGetRelationName(rel));

	if (!dt_relkind_is_table(rel->rd_rel->relkind) || !RelationIsPermanent(rel) ||
		OidIsValid(rel->rd_rel->reloftype) || has_superclass(relid) ||
		(!dt_is_partitioned(relid) && find_inheritance_children(relid, NoLock) != NIL))
		problem = "It is not a plain, permanent table.";
	else if (list_length(dt_trigger_find_all(relid, DT_GUARD)) > 1)
		problem = "It already has a guard trigger.";
	else if (stmt->timing != TRIGGER_TYPE_BEFORE || stmt->events != DT_GUARD_EVENTS || stmt->row ||
			 stmt->columns != NIL || stmt->whenClause != NULL)
		problem = "The guard trigger must fire before every INSERT, UPDATE, DELETE and TRUNCATE.";
	else if (!dt_layout_matches(rel, &dt_definition_load(relid)->partitioning))
		problem = "It is not partitioned as the guard trigger says.";

	if (problem != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("cannot make \"%s\" a dynamic table", RelationGetRelationName(rel)),
				errdetail_internal("%s", problem));
}

/* The dump may have had no private data, and so no time of creation. */
static void
note_time_of_restore(Oid relid)
{
	DtDefinition *definition;

	dt_definition_lock(relid);
	definition = dt_definition_load(relid);
	if (definition->created_on == 0)
		definition->created_on = GetCurrentTimestamp();
	dt_definition_store(definition);
}

/* The lock waits for a parallel restore that is loading a partition. */
static bool
has_pages(Oid relid)
{
	bool found = false;

	foreach_oid(heap, dt_partitions_or_self(relid, ShareRowExclusiveLock))
	{
		Relation rel = table_open(heap, NoLock);

		found |= RelationGetNumberOfBlocks(rel) > 0;
		table_close(rel, NoLock);
	}
	return found;
}

/* A guard trigger made by CREATE TRIGGER comes from a dump, after the table's rows. */
static void
adopt_table(Oid relid, const CreateTrigStmt *stmt)
{
	Relation rel = table_open(relid, NoLock);
	DtState *state = dt_state_load(relid);

	check_adoption(rel, stmt);

	/* The scheduler reads every definition, and must not meet a bad one. */
	(void) dt_definition_lag(dt_definition_load(relid));

	if (state == NULL)
	{
		state = palloc0(sizeof(DtState));
		state->relid = relid;
		state->initialized = has_pages(relid);
	}
	table_close(rel, NoLock);
	state->rebuild_reason = "the table was restored";
	dt_locator_recall(state);
	dt_state_store(state);

	note_time_of_restore(relid);
	dt_search_path_note_missing(relid);
	dt_guard_provide_erasure(dt_definition_load(relid));
	dt_guard_cover_partitions(relid);
	if (!dt_session_replays_dump())
		dt_inherit_protection(relid);

	/* What the query needs may be restored later; then the first refresh binds it. */
	dt_binding_forget(relid);
	dt_rebind_table(relid);
	dt_restore_note_guard();
	dt_scheduler_note_restore(relid);
}

void
dt_events_after_create_trigger(const CreateTrigStmt *stmt, Oid trigger)
{
	Oid relid = dt_trigger_table(trigger, DT_GUARD);

	if (OidIsValid(relid))
		adopt_table(relid, stmt);
	else if (stmt->replace)
	{
		relid = RangeVarGetRelid(stmt->relation, NoLock, true);
		if (dt_state_load(relid) != NULL && !dt_events_is_dynamic(relid))
			ereport(ERROR,
					errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot replace the guard trigger of dynamic table \"%s\"",
						   get_rel_name(relid)),
					errdetail("Its arguments hold the table's definition."));
	}
}

/*
 * Refusing a view that would make a dynamic table read itself
 *
 * A cycle that concurrent transactions close between them is left for a refresh
 * to report.
 */

void
dt_events_after_replace_view(const ViewStmt *stmt)
{
	Oid view = RangeVarGetRelid(stmt->view, NoLock, false);
	List *upstream = dt_anchor_through_views(list_make1_oid(view));

	for (int i = 0; i < list_length(upstream); i++)
	{
		Oid relid = list_nth_oid(upstream, i);
		List *sources = dt_state_load(relid) != NULL ? dt_binding_sources(relid) : NIL;

		CHECK_FOR_INTERRUPTS();
		if (list_member_oid(sources, view))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("dynamic table \"%s\" would depend on itself", get_rel_name(relid)),
					errdetail("It reads view \"%s\".", get_rel_name(view)));
		upstream = list_concat_unique_oid(upstream, sources);
	}
}
