/*
 * on_replace_view.c
 *		Refuse a view that would make a dynamic table read itself.
 *
 * A cycle that concurrent transactions close between them is left for a refresh
 * to report.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "binding/anchor.h"
#include "binding/binding.h"
#include "catalog/state.h"
#include "ddl/events/events.h"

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
