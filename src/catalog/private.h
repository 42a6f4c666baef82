/*
 * private.h
 *		Durable facts about a dynamic table that its definition, being public, must not hold.
 *
 * They are pairs of strings, and a key may repeat.  ddl/dump.c carries them through a dump.
 * The writers leave it to their callers to increment the command counter.
 */
#ifndef DT_CATALOG_PRIVATE_H
#define DT_CATALOG_PRIVATE_H

typedef void (*DtPrivateFunction)(Oid relid, const char *key, const char *value, void *arg);

/* Gives the pairs of a table, or with InvalidOid of all, whose keys begin with "prefix". */
extern void dt_private_scan(Oid relid, const char *prefix, DtPrivateFunction receive, void *arg);

extern void dt_private_add(Oid relid, const char *key, const char *value);

/* Removes the table's pairs whose keys begin with "prefix". */
extern void dt_private_remove(Oid relid, const char *prefix);

#endif
