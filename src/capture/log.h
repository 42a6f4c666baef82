/*
 * log.h
 *		The tables that hold captured changes.
 */
#ifndef DT_CAPTURE_LOG_H
#define DT_CAPTURE_LOG_H

#include "access/heaptoast.h"

#include "capture/position.h"

/* A batch of this size is stored inline, and fills a page. */
#define DT_LOG_BATCH_SIZE (TOAST_TUPLE_TARGET_MAIN - 64)

/* The tuple header, the line pointer and the other columns. */
#define DT_LOG_ENTRY_OVERHEAD 52

/*
 * Every kind but the first two and the last is a marker: changes were made that the log
 * does not hold.
 */
typedef enum DtEntryKind
{
	DT_ENTRY_BATCH = 'b',
	DT_ENTRY_BUNDLE = 'B', /* of batches, which a scan gives one by one; see bundle.c */
	DT_ENTRY_TRUNCATED = 't',
	DT_ENTRY_OVERSIZED = 'o',
	DT_ENTRY_OVERFLOWED = 'f',
	DT_ENTRY_DISABLED = 'd',
	DT_ENTRY_EMPTIED = 'e',
	DT_ENTRY_REWRITTEN = 'r', /* concerns only those who read one column */
	DT_ENTRY_LOGGED = 'l',
	DT_ENTRY_UNCAPTURED = 'u', /* concerns only those who read insertions; see continuity.c */
	DT_ENTRY_MEMBER = 'M'	   /* see member_event.h */
} DtEntryKind;

typedef struct DtLogEntry
{
	FullTransactionId xid;
	int64 sequence;
	DtEntryKind kind;
	int nrows;
	Datum batch;		 /* possibly toasted */
	ItemPointerData row; /* invalid unless it has one to itself */
	uint32 serial; /* any n entries have about one that is 1 modulo n; 0 if it is not written yet */
} DtLogEntry;

typedef void (*DtEntryFunction)(const DtLogEntry *entry, void *arg);

extern Oid dt_log_create(Oid source);

/* Does the log exist, and has REFRESH ... WITH NO DATA not emptied it? */
extern bool dt_log_exists(Oid log);
extern bool dt_log_is_intact(Oid log);

/* The bytes in its files, dead entries included and indexes not. */
extern int64 dt_log_file_size(Oid log);

/* The bytes that an entry takes in those files, roughly. */
extern int64 dt_log_entry_size(const DtLogEntry *entry);

/* Makes an emptied log usable again, and tells its readers. */
extern void dt_log_mend(Oid log);

/*
 * These do nothing if the log has been dropped.  If a transaction is about to commit, it can
 * give the size of the batch's header, and the batch may then be bundled.  Otherwise give 0.
 */
extern void dt_log_append_batch(Oid log, bytea *batch, int nrows, int header_size);
extern void dt_log_append_marker(Oid log, DtEntryKind kind);
extern void dt_log_append_rewrite(Oid log, AttrNumber column);
extern void dt_log_append_member(Oid log, bytea *event);

/* The column of an entry of kind DT_ENTRY_REWRITTEN. */
extern AttrNumber dt_log_rewritten_column(const DtLogEntry *entry);

/* The number of this transaction's latest entry in any log, or 0 if it has written none. */
extern int64 dt_log_sequence(void);

/* Visits the entries that "to", a position of the active snapshot, sees and "from" does not. */
extern void dt_log_scan(Oid log, const DtPosition *from, const DtPosition *to,
						DtEntryFunction visit, void *arg);

/* Copies some bytes of the batch in a row that a scan gave.  The log must have stayed locked. */
extern void *dt_log_read_part(Oid log, ItemPointer row, int offset, int size);

/* Between an entry and its row.  The entry's batch is not copied. */
extern HeapTuple dt_log_form_row(Relation log, const DtLogEntry *entry);
extern DtLogEntry dt_log_deform_row(Relation log, HeapTuple row);

/* One of the first entries that the active snapshot sees, without its batch; or false. */
extern bool dt_log_find_oldest(Oid log, DtLogEntry *entry);

/*
 * Deletes the entries that all the positions have seen, and returns whether
 * there were any.  The caller keeps other pruners out.  Each of kind DT_ENTRY_MEMBER
 * is first shown to "visit".
 */
extern bool dt_log_prune(Oid log, List *positions, DtEntryFunction visit, void *arg);

#endif
