/*
 * once_layout.h
 *		What the columns of a stage with values computed once stand for.
 */
#ifndef DT_DELTA_ONCE_LAYOUT_H
#define DT_DELTA_ONCE_LAYOUT_H

#include "compiler/tree/op.h"

/* The lists hold attribute numbers of the stage, in an order that only the query decides. */
typedef struct DtOnceLayout
{
	char *digest;  /* of how the values are computed; NULL if that is not known */
	List *outputs; /* the dynamic table's columns */
	List *inputs;  /* the outputs that are not computed once, and then what the others read */
	List *values;  /* the outputs that are */
} DtOnceLayout;

/* The tree must have such a stage. */
extern DtOnceLayout *dt_once_layout(DtTree *tree);

/* Is there an input that the dynamic table does not show? */
extern bool dt_once_layout_hides_inputs(const DtOnceLayout *layout);

/* May values that were computed under "digest", which may be NULL, be kept under this layout? */
extern bool dt_once_layout_accepts(const DtOnceLayout *layout, const char *digest);

/* Records the layout with the stage's table, so that it can be read whatever the query becomes. */
extern void dt_once_layout_store(DtTree *tree, Oid storage);

/*
 * The layout of "storage", the last stage of a dynamic table; NULL if it has no
 * values computed once.  Lock the stage first.  If "tree" is NULL, this may have
 * to compile the query.
 */
extern DtOnceLayout *dt_once_layout_load(Oid relid, Oid storage, DtTree *tree);

#endif
