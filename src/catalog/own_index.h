/*
 * own_index.h
 *		Name, recognize and drop the indexes that we give a dynamic table.
 */
#ifndef DT_CATALOG_OWN_INDEX_H
#define DT_CATALOG_OWN_INDEX_H

/* An unused name: the table's, the label, and perhaps a number. */
extern char *dt_own_index_name(Oid relid, const char *label);

/* Was it made with this label?  A restore brings back nothing but its name to tell by. */
extern bool dt_own_index_is(Oid index, const char *label);

/* This locks readers out of the table. */
extern void dt_own_index_drop(Oid index);

#endif
