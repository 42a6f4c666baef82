/*
 * definition.h
 *		What the user declared about a dynamic table.
 *
 * The definition is the only durable fact besides the rows.  It is kept in the
 * arguments of the table's guard trigger, so it is dumped with the table and
 * restored after the rows.  For the few members that are not, see definition_past.h.
 */
#ifndef DT_CATALOG_DEFINITION_H
#define DT_CATALOG_DEFINITION_H

#include "datatype/timestamp.h"
#include "nodes/primnodes.h"
#include "utils/relcache.h"

#include "base/dialect.h"
#include "catalog/partitions.h"

#define DT_LAG_DOWNSTREAM "DOWNSTREAM"
#define DT_SUSPENDED_AS_CLONE "suspended because it is a new clone"
#define DT_ON_ERROR "ON_ERROR" /* stands for that option among the names of expectations */
#define DT_REDEFINE_HINT "Use CREATE OR ALTER DYNAMIC TABLE to define it anew."

typedef enum DtRefreshMode
{
	DT_MODE_AUTO,
	DT_MODE_ADAPTIVE,
	DT_MODE_INCREMENTAL,
	DT_MODE_FULL
} DtRefreshMode;

typedef struct DtFormerName
{
	int position; /* of the source among those that the query names, from 1 */
	RangeVar *name;
} DtFormerName;

/* A predicate over the table's columns; see condition.h. */
typedef struct DtCondition
{
	char *text;		   /* as typed; NULL if there is no condition */
	char *sql;		   /* with every name qualified */
	List *owners;	   /* Strings: whose objects it may be bound to by name */
	DtDialect dialect; /* of the text; the table may have been replaced by one in another */
} DtCondition;

/* An item of the WATERMARK clause; see binding/event_time.h. */
typedef struct DtEventTime
{
	int source; /* its position among those that the query names, from 1 */
	char *column;
	char *delay; /* an interval, as typed; or NULL */
} DtEventTime;

typedef enum DtViolationAction
{
	DT_ON_VIOLATION_WARN,
	DT_ON_VIOLATION_DROP,
	DT_ON_VIOLATION_FAIL
} DtViolationAction;

typedef struct DtExpectation
{
	char *name;
	DtViolationAction action;
	DtCondition check;
} DtExpectation;

typedef struct DtDefinition
{
	Oid relid;
	DtDialect dialect;		/* of "text" and "cluster_by", and of conditions that are added */
	char *text;				/* the query as typed */
	char *query;			/* the query with every name qualified and "*" expanded */
	char *column_types;		/* a digest of the columns that it was printed for; may be NULL */
	List *settings;			/* DefElems: the settings that refreshes run under */
	List *private_settings; /* DefElems, loaded without their values; see custom_settings.h */
	List *vacated_schemas;	/* Strings; see search_path.c */
	List *typed_columns;	/* positions, from 1, of the columns declared with a type */
	List *former_names;		/* DtFormerNames, the latest first */
	List *source_owners;	/* Strings: whose objects the query may be bound to by name */
	TimestampTz created_on;

	char *target_lag; /* as typed, or DT_LAG_DOWNSTREAM; NULL if the scheduler is disabled */
	DtRefreshMode refresh_mode;
	bool initialize_on_schedule;
	bool drops_rows; /* ON_ERROR = DROP_ROW */
	bool suspended;
	char *warehouse;		 /* this and the rest may be NULL */
	char *suspension_reason; /* unless a user suspended it */
	char *schedule;			 /* for pg_cron */
	char *initialization_warehouse;
	char *cluster_by;
	DtPartitioning partitioning;
	char *max_staleness; /* an interval, as typed */
	char *catalog;		 /* of Iceberg, to which the table is exported */
	char *base_location;

	char *watermark;   /* the clause as typed, or NULL */
	List *event_times; /* DtEventTimes */

	DtCondition frozen;
	TimestampTz frozen_as_of; /* from a guard of version 0.1, or 0 */
	bool frozen_erased;		  /* the owner has deleted all frozen rows, once */
	List *expectations;		  /* DtExpectations */
} DtDefinition;

/* Is this a dynamic table?  Cheap, and safe where the extension is not installed. */
extern bool dt_definition_exists(Relation rel);

/* That option of a dynamic table, or NULL.  As cheap, but the text belongs to the relcache. */
extern const char *dt_definition_max_staleness(Relation rel);

/* NULL if there is no such dynamic table.  Takes no lock on it. */
extern DtDefinition *dt_definition_load(Oid relid);

/*
 * Keeps others from changing the definition and the binding, or dropping the
 * table, until the end of the transaction.  Readers and refreshes pass.
 */
extern void dt_definition_lock(Oid relid);

/*
 * Creates the guard trigger, or changes its arguments.  Returns false if they were
 * the same.  Lock before loading what you store.
 */
extern bool dt_definition_store(const DtDefinition *definition);

/* The lag in microseconds; 0 for DOWNSTREAM and when the scheduler is disabled. */
extern int64 dt_definition_lag(const DtDefinition *definition);

/* An interval in microseconds.  Raises an error unless it can be a target lag. */
extern int64 dt_definition_parse_lag(const char *lag);

/* Ignores case.  Returns false if there is no such mode. */
extern bool dt_definition_parse_mode(const char *name, DtRefreshMode *mode);
extern const char *dt_definition_mode_name(DtRefreshMode mode);
extern const char *dt_definition_action_name(DtViolationAction action);

/* Raises an error unless "relid" is a dynamic table. */
extern void dt_definition_check(Oid relid);

#endif
