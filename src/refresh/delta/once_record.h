/*
 * once_record.h
 *		Describe the rows that have values computed once, in a form that outlasts their types.
 */
#ifndef DT_DELTA_ONCE_RECORD_H
#define DT_DELTA_ONCE_RECORD_H

#include "access/tupdesc.h"

#include "refresh/delta/once_layout.h"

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

#endif
