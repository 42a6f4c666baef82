/*
 * stages.h
 *		The hidden tables of a dynamic table's stages.
 */
#ifndef DT_DELTA_STAGES_H
#define DT_DELTA_STAGES_H

#include "compiler/tree/op.h"

/* Returns false if dt_stages_attach() would have to wait for a rebuild. */
extern bool dt_stages_try_lock(Oid relid);

/* Finds each stage's table.  Returns false if one is missing or was emptied. */
extern bool dt_stages_attach(Oid relid, DtTree *tree);

/*
 * Replaces the tables with new ones, filled from the active snapshot.  Values
 * computed once are kept from "former_rows", if given; see dt_once_former_rows().
 */
extern void dt_stages_rebuild(Oid relid, DtTree *tree, Query *former_rows);

extern void dt_stages_drop(Oid relid);

/* See dt_hidden_release_types(). */
extern void dt_stages_release_types(Oid relid);

/*
 * Drops single tables, of any dynamic tables, because a type of their values is gone
 * or has another layout.  Nothing may read them first.  The next refreshes rebuild.
 */
extern void dt_stages_drop_unreadable(List *tables);

#endif
