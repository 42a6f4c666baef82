/*
 * buffer.h
 *		Collect a transaction's changes into page-sized batches.
 */
#ifndef DT_CAPTURE_BUFFER_H
#define DT_CAPTURE_BUFFER_H

#include "capture/batch.h"
#include "capture/log.h"

typedef struct DtBuffer DtBuffer;

/* The buffer for rows of this layout.  It lasts until the transaction ends. */
extern DtBuffer *dt_buffer_get(Oid log, const DtLayout *layout);

extern void dt_buffer_add(DtBuffer *buffer, Oid member, const Datum *values, const bool *nulls,
						  int weight);

/* Writes what is buffered for the log, if anything. */
extern void dt_buffer_flush(Oid log);

/* Visits the entries that a flush would write. */
extern void dt_buffer_peek(Oid log, DtEntryFunction visit, void *arg);

#endif
