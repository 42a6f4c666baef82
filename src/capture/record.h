/*
 * record.h
 *		Record a transaction's changes to a source, in page-sized batches.
 */
#ifndef DT_CAPTURE_RECORD_H
#define DT_CAPTURE_RECORD_H

#include "capture/log.h"

/* Writes what this transaction has buffered for the log, if anything. */
extern void dt_record_flush(Oid log);

/* Visits the entries that a flush would write. */
extern void dt_record_peek(Oid log, DtEntryFunction visit, void *arg);

#endif
