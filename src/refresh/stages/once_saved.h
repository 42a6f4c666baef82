/*
 * once_saved.h
 *		Tie values computed once to their inputs, in forms that outlast a stage and its types.
 */
#ifndef DT_STAGES_ONCE_SAVED_H
#define DT_STAGES_ONCE_SAVED_H

#include "access/tupdesc.h"

#include "catalog/private.h"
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

/*
 * May the table have values computed once that no refresh has seen since a restore, a clone or an
 * upgrade?  Emptying it would lose them.
 */
extern bool dt_once_awaits_rebuild(Oid relid);

/* The digests are SHA-256 of printed columns, in hexadecimal. */
typedef struct DtOnceRecord
{
	char *row;	  /* digest of the outputs */
	char *inputs; /* digest of the inputs */
	char *values; /* an array of their texts, printed; NULL if the table's row must give them */
} DtOnceRecord;

/* The record lasts only for the call. */
typedef void (*DtOnceRecordFunction)(DtOnceRecord *record, void *arg);

/*
 * Describes a row whose columns are those of "desc", as numbered by the layout.  Call
 * these two inside dt_settings_enter_canonical().  They leak into the current context.
 */
extern DtOnceRecord dt_once_record_make(const DtOnceLayout *layout, TupleDesc desc, Datum *values,
										bool *nulls);

/* Fills in the row's values computed once, from those of a record. */
extern void dt_once_record_read_values(const char *printed, const DtOnceLayout *layout,
									   TupleDesc desc, Datum *values, bool *nulls);

/* Describes each row of a stage that the active snapshot sees.  The caller holds a lock. */
extern void dt_once_record_stage(Oid storage, const DtOnceLayout *layout,
								 DtOnceRecordFunction receive, void *arg);

/* The private keys of this module begin so.  Only dt_once_saved_dump() may give them out. */
#define DT_ONCE_KEYS "once."

/* What is saved of a table besides its records. */
typedef struct DtOnceSaved
{
	bool discarded; /* no earlier value may be kept, wherever it is found */
	char *digest;	/* as in a layout, or NULL */
	bool has_records;
} DtOnceSaved;

extern DtOnceSaved dt_once_saved_load(Oid relid);
extern void dt_once_saved_read(Oid relid, DtOnceRecordFunction receive, void *arg);

/* Call it when a stage has taken over, or the rows have been computed without one. */
extern void dt_once_saved_forget(Oid relid);

/* Has the next refresh compute all values again. */
extern void dt_once_saved_discard(Oid relid);

/* Saves the values in any hidden table that has some, which is about to be dropped. */
extern void dt_once_saved_rescue(Oid storage);

/* These two go with the rows that the active snapshot sees in "relid". */

/* Saves for a new clone what it needs to keep the values in those rows. */
extern void dt_once_saved_clone(Oid relid, Oid clone);

/* Gives the private pairs that a restore needs, unless the user may not see all inputs. */
extern void dt_once_saved_dump(Oid relid, DtPrivateFunction receive, void *arg);

#endif
