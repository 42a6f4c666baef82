/*
 * triggers.h
 *		Rows of pg_trigger, and the triggers of a dynamic table.
 */
#ifndef DT_CATALOG_TRIGGERS_H
#define DT_CATALOG_TRIGGERS_H

#include "access/htup.h"
#include "access/htup_details.h"
#include "catalog/pg_trigger.h"
#include "nodes/pg_list.h"

#define DT_ANCHOR_NAME "dynamic_table_query"
#define DT_GUARD_EVENTS                                                                            \
	(TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE | TRIGGER_TYPE_TRUNCATE)

typedef enum DtTriggerKind
{
	DT_GUARD,	/* refuses writes, and holds the definition */
	DT_ANCHOR,	/* does nothing, and holds the query's dependencies */
	DT_ERASURE, /* holds the owner's writes to the frozen rows */

	/* On each partition. */
	DT_PARTITION_GUARD,
	DT_PARTITION_ERASURE /* also sees insertions, which is how an updated row arrives */
} DtTriggerKind;

typedef struct DtTriggerSpec
{
	const char *name;
	const char *schema; /* of the function */
	const char *function;
	int16 type;	   /* as tgtype */
	char firing;   /* as tgenabled */
	bool internal; /* so neither shown nor dumped */
} DtTriggerSpec;

static inline Form_pg_trigger
dt_trigger_form(HeapTuple trigger)
{
	return (Form_pg_trigger) GETSTRUCT(trigger);
}

/* How many triggers are running, one inside the other. */
extern int dt_trigger_depth(void);

/* Does "function" make a trigger of this kind?  Safe where the extension is not installed. */
extern bool dt_trigger_is(Oid function, DtTriggerKind kind);

/* Copies of the rows of a table's triggers.  Takes no lock on the table. */
extern List *dt_trigger_list(Oid relid);

/* Likewise those of one kind. */
extern List *dt_trigger_find_all(Oid relid, DtTriggerKind kind);

/* Likewise the only one, or NULL. */
extern HeapTuple dt_trigger_find(Oid relid, DtTriggerKind kind);

/* The table of a trigger of this kind; InvalidOid for any other trigger. */
extern Oid dt_trigger_table(Oid trigger, DtTriggerKind kind);

/* "arguments" are String nodes. */
extern Oid dt_trigger_create(Oid relid, DtTriggerKind kind, List *arguments);
extern Oid dt_trigger_install(Oid relid, const DtTriggerSpec *spec, List *arguments);

/* Has an object go when the table stops being dynamic, or the extension is dropped. */
extern void dt_trigger_tie_to_guard(Oid relid, Oid catalog, Oid object);

/* A copy of any trigger's row, or NULL. */
extern HeapTuple dt_trigger_fetch(Oid trigger);

extern List *dt_trigger_arguments(HeapTuple trigger);

/* These change a row that was found under a lock that keeps others from changing it. */
extern void dt_trigger_set_arguments(HeapTuple trigger, List *arguments);
extern void dt_trigger_update(HeapTuple trigger);

#endif
