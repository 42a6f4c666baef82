/*
 * locator.h
 *		The index by which an incremental refresh finds the rows to delete.
 *
 * Every row found is compared in full, so the choice of columns decides only
 * the speed.
 */
#ifndef DT_APPLY_LOCATOR_H
#define DT_APPLY_LOCATOR_H

#include "catalog/state.h"
#include "compiler/tree/op.h"

/* In the name of an index that was made to be a locator. */
#define DT_LOCATOR_LABEL "locator"

/* Is this still an index of the table that can be used? */
extern bool dt_locator_is_valid(Oid relid, Oid index);

/*
 * Sets the state's locator and key, unless it has both; the caller must store it.  Takes an
 * index that suits the tree, or builds one under ShareLock.  The key is a guess, as in
 * compiler/tree/keys.h, and is all columns if there is no better one.
 */
extern void dt_locator_provide(DtState *state, DtTree *tree);

/* These too change the state.  This one takes the index that a restore has brought, if any. */
extern void dt_locator_recall(DtState *state);

/* For a new query.  Both drop the former index, unless a user made it; that locks readers out. */
extern void dt_locator_replace(DtState *state, DtTree *tree);
extern void dt_locator_drop(DtState *state);

/* The attribute numbers from which an index of ours can be made again; NIL for any other. */
extern List *dt_locator_columns(Oid relid, Oid locator);
extern Oid dt_locator_create(Oid relid, List *attnums);

#endif
