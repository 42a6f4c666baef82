/*
 * inherit.h
 *		What the partitions of a dynamic table take from it, where PostgreSQL passes nothing on.
 *
 * These do nothing for a plain table.
 */
#ifndef DT_PARTITIONS_INHERIT_H
#define DT_PARTITIONS_INHERIT_H

extern void dt_inherit_for_new_partition(Oid relid, Oid partition);

/* Row security, and statistics that a mask hides.  This keeps out no reader. */
extern void dt_inherit_protection(Oid relid);

/* The owner and the schema, and with "renamed" the name.  Call it as the statement's user. */
extern void dt_inherit_identity(Oid relid, bool renamed);

/* What sets a partition apart from its table, as a noun; or NULL. */
extern const char *dt_inherit_find_difference(Oid relid, Oid partition);

#endif
