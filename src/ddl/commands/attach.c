/*
 * attach.c
 *		Put policies on a dynamic table, and take them off.
 *
 * A table keeps its grants when it is replaced, so it keeps its policies too.  None is ever
 * taken off but by a statement that says so.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "base/locking.h"
#include "base/relation.h"
#include "base/statement.h"
#include "compat.h"
#include "ddl/commands/attach.h"
#include "ddl/grammar/policy.h"
#include "policy/attachments.h"
#include "policy/bypasses.h"
#include "refresh/partitions/inherit.h"

/* Each read checks the mapping tables again.  This only spares the readers the error. */
static void
check_privileges(Oid relid, const DtPolicy *policy)
{
	Oid role = dt_policy_lookup_role(policy, dt_relation_owner(relid));
	List *entries = dt_statement_range_tables((Node *) dt_policy_body(policy));

	if (!dt_may_execute(policy->oid, GetUserId()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for %s %s",
					   dt_policy_kind_name(policy->kind),
					   policy->name));
	foreach_node(RangeTblEntry, rte, entries)
	{
		if (rte->rtekind == RTE_RELATION &&
			pg_attribute_aclcheck_all(rte->relid, role, ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK &&
			pg_class_aclcheck(rte->relid, role, ACL_SELECT) != ACLCHECK_OK)
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("role \"%s\" may not read table \"%s\", which %s \"%s\" reads",
						   GetUserNameFromId(role, false),
						   get_rel_name(rte->relid),
						   dt_policy_kind_name(policy->kind),
						   policy->name),
					role != policy->owner ?
						errhint("The policy's owner can grant APPLY on it to that role.") :
						0);
	}
}

/* Lists of attachments */

static bool
is_same(const DtAttachment *a, const DtAttachment *b)
{
	return a != NULL && b != NULL && a->policy != NULL && b->policy != NULL &&
		   a->policy->oid == b->policy->oid && equal(a->columns, b->columns);
}

/* The one of the list that stands where this one would. */
static DtAttachment *
find_rival(List *attachments, DtPolicyKind kind, List *columns)
{
	return dt_attachments_find(attachments,
							   kind == DT_POLICY_MASKING ? strVal(linitial(columns)) : NULL);
}

static bool
are_same(List *former, List *attachments)
{
	foreach_ptr(DtAttachment, attachment, attachments)
		if (!is_same(attachment, find_rival(former, attachment->kind, attachment->columns)))
			return false;
	return list_length(former) == list_length(attachments);
}

static List *
put_on(List *attachments, DtAttachment *attachment)
{
	DtAttachment *rival = find_rival(attachments, attachment->kind, attachment->columns);

	return lappend(list_delete_ptr(attachments, rival), attachment);
}

static List *
take_off(List *attachments, const DtPolicyChange *change, Oid relid)
{
	DtPolicy *named = change->policy != NULL ?
						  dt_policy_find(change->policy, change->kind, NoLock, false) :
						  NULL;
	DtAttachment *row_access = dt_attachments_find(attachments, NULL);
	ListCell *cell;

	if (named != NULL && (row_access == NULL ||
						  (row_access->policy != NULL && row_access->policy->oid != named->oid)))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("dynamic table \"%s\" does not have row access policy \"%s\"",
					   get_rel_name(relid),
					   named->name));
	if (change->columns != NIL)
	{
		(void) dt_attachments_column_type(relid, strVal(linitial(change->columns)));
		return list_delete_ptr(attachments, find_rival(attachments, change->kind, change->columns));
	}
	foreach(cell, attachments)
	{
		if (((DtAttachment *) lfirst(cell))->kind == change->kind)
			attachments = foreach_delete_current(attachments, cell);
	}
	return attachments;
}

static void
refuse_second(const DtAttachment *rival, Oid relid)
{
	if (rival->kind == DT_POLICY_MASKING)
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("column \"%s\" already has a masking policy", dt_attachment_column(rival)),
				errhint("To replace it, add FORCE."));
	ereport(ERROR,
			errcode(ERRCODE_DUPLICATE_OBJECT),
			errmsg("dynamic table \"%s\" already has a row access policy", get_rel_name(relid)),
			errhint("To replace it, drop it and add the other in one statement."));
}

static List *
make_changes(const DtCommand *command, Oid relid, List *former)
{
	List *attachments = list_copy(former);

	foreach_ptr(DtPolicyChange, change, command->policy_changes)
	{
		DtAttachment *attachment;
		DtAttachment *rival;

		if (change->removes)
		{
			attachments = take_off(attachments, change, relid);
			continue;
		}
		attachment = palloc(sizeof(DtAttachment));
		*attachment =
			(DtAttachment){change->kind,
						   dt_policy_find(change->policy, change->kind, AccessShareLock, false),
						   change->columns};
		rival = find_rival(attachments, change->kind, change->columns);
		if (rival != NULL && rival->policy != NULL && !is_same(rival, attachment) &&
			(!change->replaces || !list_member_ptr(former, rival)))
			refuse_second(rival, relid);
		if (!is_same(rival, attachment))
			check_privileges(relid, attachment->policy);
		attachments = put_on(attachments, attachment);
	}
	return attachments;
}

/* The commands */

void
dt_attach_alter(const DtCommand *command, Oid relid)
{
	List *former = command->policy_changes != NIL ? dt_attachments_load(relid) : NIL;
	List *attachments = make_changes(command, relid, former);

	if (!are_same(former, attachments))
		dt_attach_store(relid, attachments, former == NIL);
}

bool
dt_attach_differs(const DtCommand *command, Oid relid)
{
	List *former = command->policy_changes != NIL ? dt_attachments_load(relid) : NIL;

	return !are_same(former, make_changes(command, relid, former));
}

static bool
has_columns(Oid relid, const DtAttachment *attachment)
{
	foreach_node(String, column, attachment->columns)
		if (get_attnum(relid, strVal(column)) <= 0)
			return false;
	return true;
}

/* A column that has gone may have been renamed, so its policy must have been stated for another. */
static void
check_moved(Oid relid, const DtAttachment *attachment, List *stated)
{
	foreach_ptr(DtAttachment, other, stated)
		if (attachment->policy != NULL && other->policy != NULL &&
			other->policy->oid == attachment->policy->oid)
			return;
	if (find_rival(stated, attachment->kind, attachment->columns) == NULL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("dynamic table \"%s\" would lose a column that its %s on \"%s\" reads",
					   get_rel_name(relid),
					   dt_policy_kind_name(attachment->kind),
					   dt_attachment_column(attachment)),
				errhint("State the policy on the new columns, or first take it off."));
}

List *
dt_attach_choose(const DtCommand *command, Oid relid, List *former, Oid copied)
{
	List *stated = list_concat(OidIsValid(copied) ? dt_attachments_load(copied) : NIL,
							   make_changes(command, relid, NIL));
	List *attachments = NIL;

	foreach_ptr(DtAttachment, attachment, former)
	{
		if (has_columns(relid, attachment))
			attachments = lappend(attachments, attachment);
		else
			check_moved(relid, attachment, stated);
	}
	foreach_ptr(DtAttachment, attachment, stated)
		attachments = put_on(attachments, attachment);
	foreach_ptr(DtAttachment, attachment, attachments)
		dt_attachments_check_arguments(relid, attachment);
	return attachments;
}

static void
check_partition_key(Oid relid, List *attachments)
{
	DtPartitioning partitioning = dt_definition_load(relid)->partitioning;

	if (partitioning.column != NULL &&
		dt_partitioning_strategy(&partitioning) != PARTITION_STRATEGY_HASH &&
		dt_attachments_find(attachments, partitioning.column) != NULL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot mask column \"%s\", by which dynamic table \"%s\" is partitioned",
					   partitioning.column,
					   get_rel_name(relid)),
				errdetail("Everyone can read the bounds of partitions."),
				errhint("Partition by HASH, or by another column."));
}

void
dt_attach_store(Oid relid, List *attachments, bool is_first)
{
	if (!are_same(dt_attachments_load(relid), attachments))
	{
		dt_locking_acquire_more(
			dt_locking_add_relations(NIL, list_make1_oid(relid), AccessExclusiveLock));
		dt_attachments_store(relid, attachments);
	}
	dt_inherit_protection(relid);
	if (attachments == NIL)
		return;
	check_partition_key(relid, attachments);
	dt_bypasses_check_table(relid, is_first);
	foreach_oid(partition, dt_partitions_of(relid, AccessShareLock))
		dt_bypasses_check_table(partition, is_first);
	dt_bypasses_hide_statistics(relid);
}
