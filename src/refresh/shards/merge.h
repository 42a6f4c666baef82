/*
 * merge.h
 *		Bring a part's rows in a copy to what its shard has sent.
 */
#ifndef DT_SHARDS_MERGE_H
#define DT_SHARDS_MERGE_H

#include "compiler/split/split.h"
#include "compiler/tree/op.h"
#include "refresh/rows/rows.h"

typedef struct DtMerge DtMerge;

typedef enum DtMergeKind
{
	DT_MERGE_CHANGES,
	DT_MERGE_WHOLE, /* the rows take the place of those that the part has */
	DT_MERGE_FIRST	/* likewise, and it has none */
} DtMergeKind;

/* For the changes to a copy: the fragment's columns, and a weight. */
extern DtRows *dt_merge_create_changes(Oid copy);

/* What is written is also added to "changes".  Call it on the refresh's snapshot. */
extern DtMerge *dt_merge_begin(Oid copy, int64 part, DtMergeKind kind, DtRows *changes);

/* Takes the rest of a DT_LINE_ROW. */
extern void dt_merge_add(DtMerge *merge, const DtFragment *fragment, const char **cursor);

/* Fails a dt_check() if a row that went is not there. */
extern void dt_merge_end(DtMerge *merge);

/* Gives a copy that has been filled its statistics, and the indexes that a plan looks it up by. */
extern void dt_merge_index(Oid copy, DtTree *tree);

#endif
