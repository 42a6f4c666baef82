/*
 * retention.c
 *		Let a partition leave a dynamic table if all its rows are frozen.
 *
 * That comes to the same as the owner's DELETE of those rows.  A row that later needs the
 * partition gets a new one.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/snapmgr.h"

#include "catalog/settings.h"
#include "compiler/tree/expr.h"
#include "refresh/apply/target.h"
#include "refresh/filter/frozen.h"
#include "refresh/filter/retention.h"

typedef struct Removal
{
	Oid relid;
	Oid partition;
	DtRegion *region; /* may be NULL */
} Removal;

static bool
is_frozen_by_bounds(const Removal *removal)
{
	DtTarget *target = dt_target_open(removal->partition);
	Node *frozen = dt_expr_substitute((Node *) removal->region->predicate, target->columns);
	Node *bounds = (Node *) make_ands_explicit(RelationGetPartitionQual(target->rel));

	dt_target_close(target);
	return predicate_implied_by(list_make1(eval_const_expressions(NULL, frozen)),
								list_make1(eval_const_expressions(NULL, bounds)),
								false);
}

static void
refuse_unless_frozen(DtChange *row, void *arg)
{
	Removal *removal = arg;

	if (!dt_frozen_contains(removal->region, row->values, row->nulls))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot remove partition \"%s\" from dynamic table \"%s\"",
					   get_rel_name(removal->partition),
					   get_rel_name(removal->relid)),
				errdetail("It has rows that are not frozen."),
				errhint("Only a partition that is empty, or wholly within IMMUTABLE WHERE, "
						"can be detached or dropped."));
}

/* Or a rebuild could take the rows for ones that are yet to be computed. */
static void
note_erasure(Oid relid)
{
	DtDefinition *definition;

	dt_definition_lock(relid);
	definition = dt_definition_load(relid);
	definition->frozen_erased = true;
	dt_definition_store(definition);
	dt_frozen_note_complete(relid, false);
}

void
dt_retention_release(Oid relid, Oid partition)
{
	DtDefinition *definition = dt_definition_load(relid);
	Removal removal = {relid, partition};
	DtSavedUser user;

	LockRelationOid(partition, AccessShareLock);
	if (dt_frozen_has_no_rows(partition))
		return;

	/* The transaction's own snapshot could be older than some of the rows. */
	dt_settings_enter(definition, &user);
	PushCopiedSnapshot(GetLatestSnapshot());
	removal.region = dt_frozen_region(definition, dt_state_load(relid));
	if (removal.region == NULL || !is_frozen_by_bounds(&removal))
		dt_target_scan(partition, refuse_unless_frozen, &removal);
	PopActiveSnapshot();
	dt_settings_leave(&user);
	note_erasure(relid);
}
