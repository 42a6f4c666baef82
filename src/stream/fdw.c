/*
 * fdw.c
 *		The foreign data wrapper that scans a stream.
 *
 * A scan gets all its rows as the executor starts.  So they do not depend on what the statement
 * goes on to write, and the rest of its plan can be parallel.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "common/sha2.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/digest.h"
#include "base/widening.h"
#include "capture/registry.h"
#include "capture/usage.h"
#include "compat.h"
#include "refresh/rows/image.h"
#include "stream/definition.h"
#include "stream/reader.h"
#include "stream/window.h"

/* As long as Snowflake's. */
#define ROW_ID_BYTES 20

/* What a column takes in the log, roughly. */
#define BYTES_PER_VALUE 8

/* Where a column of the stream comes from, if not from one of the reader's, which count from 1. */
enum
{
	FROM_NOWHERE = 0,
	FROM_ACTION = -1,
	FROM_ISUPDATE = -2,
	FROM_ROW_ID = -3
};

typedef struct StreamScan
{
	TupleDesc desc;
	int *origins;  /* for each of its columns */
	List *attnums; /* of the table, which the reader is asked for */
	List *key;	   /* the reader's columns that give the row id */
	DtImageType *key_types;

	MemoryContext row_context;
	Datum *values;
	bool *nulls;
	Tuplestorestate *rows;
	TupleTableSlot *row;
} StreamScan;

/* Planning */

/* The log's size is all that can be known at no cost.  It may hold more, for other consumers. */
static double
estimate_rows(const DtStreamState *state)
{
	DtLog *log = dt_registry_find_log(state->source, true);
	int64 bytes = log != NULL ? dt_usage_total(log->relid) : 0;
	double rows = (double) Max(bytes, BLCKSZ) / BYTES_PER_VALUE / (list_length(state->columns) + 1);
	Relation table = table_open(state->source, NoLock);

	if (state->has_initial_rows)
		rows = Max(rows, table->rd_rel->reltuples);
	table_close(table, NoLock);
	return rows;
}

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	AppendRelInfo *parent = root->append_rel_array ? root->append_rel_array[rel->relid] : NULL;

	if (parent != NULL && OidIsValid(parent->parent_reloid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("stream \"%s\" cannot take part in inheritance or partitioning",
					   get_rel_name(relid)));

	/* Any wait for the table thus comes before the statement's snapshot. */
	rel->tuples = estimate_rows(dt_changes_lock_table(relid));
	set_baserel_size_estimates(root, rel);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	add_path(rel,
			 dt_foreign_scan_path(root,
								  rel,
								  rel->tuples *
									  (cpu_tuple_cost + rel->baserestrictcost.per_tuple)));
}

/* The plan may also ask for a whole row to recheck, but needs only what the user named. */
static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *targets,
		  List *conditions, Plan *outer)
{
	Bitmapset *selected = dt_selected_columns(root->parse, planner_rt_fetch(rel->relid, root));
	List *attnums = NIL;

	for (int member = -1; (member = bms_next_member(selected, member)) >= 0;)
		attnums = lappend_int(attnums, member + FirstLowInvalidHeapAttributeNumber);
	return make_foreignscan(targets,
							extract_actual_clauses(conditions, false),
							rel->relid,
							NIL,
							list_make2(attnums, list_make1_oid(rel->userid)),
							NIL,
							NIL,
							outer);
}

/* Execution */

static int
ask_for(StreamScan *scan, AttrNumber attnum)
{
	scan->attnums = lappend_int(scan->attnums, attnum);
	return list_length(scan->attnums);
}

/* The id is a digest of the key as the role sees it, or it would let a hidden value be guessed. */
static void
ask_for_key(StreamScan *scan, const DtStreamState *state)
{
	DtStreamKey key = dt_window_open(state)->key;

	scan->key_types = palloc(list_length(state->columns) * sizeof(DtImageType));
	foreach_node(TargetEntry, column, state->columns)
	{
		if (key.exists && !bms_is_member(column->resno, key.attnums))
			continue;
		scan->key_types[list_length(scan->key)] = dt_image_type(
			castNode(Const, column->expr)->consttype);
		scan->key = lappend_int(scan->key, ask_for(scan, column->resno));
	}
}

static int
find_origin(StreamScan *scan, const DtStreamState *state, Form_pg_attribute column)
{
	const char *name = NameStr(column->attname);
	AttrNumber attnum = get_attnum(state->source, name);

	if (strcmp(name, DT_METADATA_ACTION) == 0 && column->atttypid == TEXTOID)
		return FROM_ACTION;
	if (strcmp(name, DT_METADATA_ISUPDATE) == 0 && column->atttypid == BOOLOID)
		return FROM_ISUPDATE;
	if (strcmp(name, DT_METADATA_ROW_ID) == 0 && column->atttypid == TEXTOID)
	{
		ask_for_key(scan, state);
		return FROM_ROW_ID;
	}
	if (attnum <= 0 ||
		dt_widening_type(get_atttype(state->source, attnum)) != dt_widening_type(column->atttypid))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of stream \"%s\" does not match any of table \"%s\"",
					   name,
					   get_rel_name(state->relid),
					   get_rel_name(state->source)),
				errhint("Drop the views that use the column, and then use CREATE OR REPLACE STREAM "
						"with AT (STREAM => ...), which keeps the position."));
	return ask_for(scan, attnum);
}

static Datum
row_id(const StreamScan *scan, TupleTableSlot *row)
{
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	char hex[2 * ROW_ID_BYTES];
	StringInfoData image;

	initStringInfo(&image);
	foreach_int(column, scan->key)
		dt_image_append(&image,
						scan->key_types[foreach_current_index(column)],
						row->tts_values[column - 1],
						row->tts_isnull[column - 1]);
	dt_digest(PG_SHA256, image.data, image.len, digest, sizeof(digest));
	(void) hex_encode((char *) digest, ROW_ID_BYTES, hex);
	return PointerGetDatum(cstring_to_text_with_len(hex, sizeof(hex)));
}

static void
store_row(TupleTableSlot *row, DtChangeKind kind, void *arg)
{
	StreamScan *scan = arg;
	MemoryContext caller = MemoryContextSwitchTo(scan->row_context);
	bool is_old = kind == DT_CHANGE_DELETE || kind == DT_CHANGE_UPDATE_OLD;

	slot_getallattrs(row);
	for (int i = 0; i < scan->desc->natts; i++)
	{
		int origin = scan->origins[i];

		scan->nulls[i] = origin > 0 ? row->tts_isnull[origin - 1] : origin == FROM_NOWHERE;
		if (origin > 0)
			scan->values[i] = row->tts_values[origin - 1];
		else if (origin == FROM_ACTION)
			scan->values[i] = CStringGetTextDatum(is_old ? "DELETE" : "INSERT");
		else if (origin == FROM_ISUPDATE)
			scan->values[i] = BoolGetDatum(kind == DT_CHANGE_UPDATE_OLD ||
										   kind == DT_CHANGE_UPDATE_NEW);
		else if (origin == FROM_ROW_ID)
			scan->values[i] = row_id(scan, row);
	}
	tuplestore_putvalues(scan->rows, scan->desc, scan->values, scan->nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->row_context);
}

static StreamScan *
create_scan(TupleDesc desc)
{
	StreamScan *scan = palloc0(sizeof(StreamScan));

	scan->desc = desc;
	scan->origins = palloc0(desc->natts * sizeof(int));
	scan->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stream row", ALLOCSET_DEFAULT_SIZES);
	scan->values = palloc(desc->natts * sizeof(Datum));
	scan->nulls = palloc(desc->natts);
	scan->rows = tuplestore_begin_heap(false, false, work_mem);
	scan->row = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	return scan;
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	List *private = ((ForeignScan *) node->ss.ps.plan)->fdw_private;
	List *selected = linitial(private);
	Oid role = linitial_oid(lsecond(private));
	Relation rel = node->ss.ss_currentRelation;
	DtStreamState *state;
	StreamScan *scan;

	dt_reader_check_privilege(RelationGetRelid(rel), OidIsValid(role) ? role : GetUserId());
	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) != 0)
		return;

	/* It shares no window with its leader, and could consume nothing. */
	if (IsParallelWorker())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot read stream \"%s\" in a parallel worker",
					   RelationGetRelationName(rel)),
				errhint("Mark the function that reads it PARALLEL UNSAFE."));

	PushActiveSnapshot(node->ss.ps.state->es_snapshot);
	state = dt_changes_lock_table(RelationGetRelid(rel));
	node->fdw_state = scan = create_scan(RelationGetDescr(rel));
	for (int i = 0; i < scan->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(scan->desc, i);

		if (!column->attisdropped &&
			(list_member_int(selected, column->attnum) || list_member_int(selected, 0)))
			scan->origins[i] = find_origin(scan, state, column);
	}
	(void) dt_reader_run(state, role, scan->attnums, store_row, scan);
	PopActiveSnapshot();
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	StreamScan *scan = node->fdw_state;
	MemoryContext caller = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
	bool found = tuplestore_gettupleslot(scan->rows, true, false, scan->row);

	MemoryContextSwitchTo(caller);
	if (!found)
		return ExecClearTuple(node->ss.ss_ScanTupleSlot);
	return ExecCopySlot(node->ss.ss_ScanTupleSlot, scan->row);
}

static void
rescan(ForeignScanState *node)
{
	tuplestore_rescan(((StreamScan *) node->fdw_state)->rows);
}

static void
end_scan(ForeignScanState *node)
{
	StreamScan *scan = node->fdw_state;

	if (scan == NULL)
		return;
	ExecDropSingleTupleTableSlot(scan->row);
	tuplestore_end(scan->rows);
}

PG_FUNCTION_INFO_V1(dt_sql_stream_handler);

Datum
dt_sql_stream_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = end_scan;
	PG_RETURN_POINTER(routine);
}
