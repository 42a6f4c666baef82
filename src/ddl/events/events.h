/*
 * events.h
 *		What the event triggers do about each kind of statement.
 */
#ifndef DT_EVENTS_EVENTS_H
#define DT_EVENTS_EVENTS_H

#include "tcop/deparse_utility.h"

#include "catalog/triggers.h"

/* Unlike the state, the guard is there as soon as it is restored, and gone once it is dropped. */
static inline bool
dt_events_is_dynamic(Oid relid)
{
	return OidIsValid(relid) && dt_trigger_find(relid, DT_GUARD) != NULL;
}

/* on_alter_domain.c */
extern void dt_events_before_alter_domain(AlterDomainStmt *stmt);
extern void dt_events_after_alter_domain(const AlterDomainStmt *stmt);

/* on_alter_table.c */
extern void dt_events_before_alter_table(AlterTableStmt *stmt);
extern void dt_events_after_alter_table(AlterTableStmt *stmt);

/* Raises an error if any of a new table's parents (RangeVars) is a dynamic table. */
extern void dt_events_refuse_parents(List *parents);

/* on_create_trigger.c */
extern void dt_events_after_create_trigger(const CreateTrigStmt *stmt, Oid trigger);

/* on_drop.c */
extern void dt_events_before_drop(const DropStmt *stmt);

/* A stranger's statement is about to fail, and must not get any lock.  False for InvalidOid. */
extern bool dt_events_owns_type(Oid type);

/* on_rename.c: after an object of any kind got another name, schema or owner. */
extern void dt_events_after_rename(const CollectedCommand *command);

/* Calls dt_binding_follow() for each dynamic table whose text may name the object. */
extern void dt_events_follow(Oid catalog, Oid object, bool wait);

/* on_replace_view.c */
extern void dt_events_after_replace_view(const ViewStmt *stmt);

/* own_relations.c: raises an error if the statement would empty or break one. */
extern void dt_events_protect_own_relations(Node *statement);

#endif
