/*
 * events.h
 *		What the event triggers do about each kind of statement.
 *
 * All run as the statement's user, and keep their locks.  A "before" function runs when
 * the statement has checked nothing, so it acts only for a user who owns the object; it
 * has the locks of prelock.c.  An "after" function has the statement's own locks too.
 */
#ifndef DT_EVENTS_EVENTS_H
#define DT_EVENTS_EVENTS_H

#include "catalog/pg_class.h"
#include "nodes/parsenodes.h"
#include "utils/lsyscache.h"

#include "catalog/partitions.h"
#include "catalog/triggers.h"

/* Unlike the state, the guard is there as soon as it is restored, and gone once it is dropped. */
static inline bool
dt_events_is_dynamic(Oid relid)
{
	return OidIsValid(relid) && dt_trigger_find(relid, DT_GUARD) != NULL;
}

static inline bool
dt_events_can_be_source(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return dt_relkind_is_table(kind) || kind == RELKIND_VIEW || kind == RELKIND_MATVIEW ||
		   kind == RELKIND_FOREIGN_TABLE;
}

/* alter_table.c */
extern void dt_events_before_alter_table(AlterTableStmt *stmt);
extern void dt_events_after_alter_table(AlterTableStmt *stmt);

/* The relations that the statement alters, and those whose rows it may store differently. */
extern List *dt_events_altered_relations(Oid relid, const AlterTableStmt *stmt);
extern List *dt_events_reshaped_relations(Oid relid, const AlterTableStmt *stmt);

/* The table to which any statement may add an index on expressions, or NULL. */
extern RangeVar *dt_events_indexed_table(const Node *statement);

/* A restore with --disable-triggers must still reach dt_sql_restore_private_data(). */
extern void dt_events_keep_restore_trigger(const AlterTableStmt *stmt);

/* Raises an error if any of a new table's parents (RangeVars) is a dynamic table. */
extern void dt_events_refuse_parents(List *parents);

/* create.c */
extern void dt_events_after_create_trigger(const CreateTrigStmt *stmt, Oid trigger);
extern void dt_events_after_replace_view(const ViewStmt *stmt);

/* own_relations.c: raises an error if the statement would empty or break one. */
extern void dt_events_protect_own_relations(Node *statement);

/* partitions.c */
extern void dt_partition_events_at_start(Node *statement);
extern void dt_partition_events_at_end(Node *statement);
extern void dt_partition_events_after_rename(Oid relid, bool moved);

/* row_security.c.  The first two are called for every statement. */
extern void dt_row_security_at_start(Node *statement);
extern void dt_row_security_at_end(Node *statement);
extern void dt_row_security_after_create_table(Oid relid);

/* types.c */
extern void dt_events_init(void);
extern void dt_events_before_alter_domain(AlterDomainStmt *stmt);
extern void dt_events_after_alter_domain(const AlterDomainStmt *stmt);
extern void dt_events_before_drop_type(const DropStmt *stmt);

#endif
