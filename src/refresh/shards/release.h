/*
 * release.h
 *		Remove from the shards what no table here needs any more.
 */
#ifndef DT_SHARDS_RELEASE_H
#define DT_SHARDS_RELEASE_H

#include "refresh/shards/parts.h"

/* For parts that are being deleted.  Their shards drop them as we commit, unless that is undone. */
extern void dt_release_at_commit(Oid relid, List *parts);

/* For parts with new names, before their shards hear of those.  An abort drops them too. */
extern void dt_release_unless_kept(Oid relid, List *parts);

/* Tries again to drop what these DtShardParts' shards, which have just answered, once could not. */
extern void dt_release_leftovers(List *shards);

#endif
