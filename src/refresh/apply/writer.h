/*
 * writer.h
 *		Write a dynamic table so that its indexes, constraints, triggers and
 *		publications all work.
 */
#ifndef DT_APPLY_WRITER_H
#define DT_APPLY_WRITER_H

#include "refresh/apply/overlay.h"
#include "refresh/apply/target.h"

typedef struct DtWriter DtWriter;

typedef struct DtRowCounts
{
	int64 inserted; /* an update is one of each */
	int64 deleted;
} DtRowCounts;

/* With an overlay, which may be NULL, the writes go there at once and not to the table. */
extern DtWriter *dt_writer_create(DtTarget *target, DtOverlay *overlay);

/* Lets an update take a unique value that a later one gives up. */
extern void dt_writer_allow_exchanges(DtWriter *writer);

/*
 * Has updates written as they come, while their pages are in the processor's cache, unless a
 * trigger could tell.  None may change a unique value.
 */
extern void dt_writer_update_at_once(DtWriter *writer);

/* Otherwise these only take note.  A row has its output columns, and a stored one its tid. */
extern void dt_writer_delete(DtWriter *writer, DtChange *row);
extern void dt_writer_update(DtWriter *writer, DtChange *row, Datum *values, bool *nulls);
extern void dt_writer_insert(DtWriter *writer, Datum *values, bool *nulls);

/*
 * Deletes, updates and inserts, in that order, as the current user, and ends the writer.
 * Takes RowExclusiveLock if there is anything to write.  With an overlay, counts nothing.
 * It first creates the partitions that are missing, so nothing else may have the table open.
 */
extern DtRowCounts dt_writer_finish(DtWriter *writer);

#endif
