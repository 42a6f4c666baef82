/*
 * lifecycle.c
 *		Set up a stream's state, keep it right through DDL on its table, and remove it.
 *
 * DDL on a table never fails for the sake of a stream.  What the stream cannot follow makes it
 * stale.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "base/relation.h"
#include "base/widening.h"
#include "capture/stream_feed.h"
#include "compat.h"
#include "stream/changes.h"
#include "stream/columns.h"
#include "stream/definition.h"
#include "stream/key.h"
#include "stream/lifecycle.h"
#include "stream/window.h"

DtStreamState *
dt_stream_make_state(Oid source)
{
	DtStreamState *state = palloc0(sizeof(DtStreamState));
	Relation rel = table_open(source, NoLock);

	state->source = source;
	state->created_on = GetCurrentTimestamp();
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);
		Const *null;

		if (column->attisdropped || dt_column_is_virtual(column))
			continue;
		null = makeNullConst(column->atttypid, column->atttypmod, column->attcollation);
		state->columns = lappend(state->columns,
								 makeTargetEntry((Expr *) null,
												 column->attnum,
												 pstrdup(NameStr(column->attname)),
												 false));
	}
	table_close(rel, NoLock);
	return state;
}

static void
start_at(DtStreamState *state, Oid at)
{
	DtStreamState *other = dt_streams_load(at);

	dt_changes_check_state(at, other);
	if (other->source != state->source)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream \"%s\" is not on table \"%s\"",
					   get_rel_name(at),
					   get_rel_name(state->source)));
	dt_window_anticipate(other);
	state->columns = other->columns;
	dt_stream_feed_start_at(state, other);
}

void
dt_stream_start(DtStreamState *state, Oid at)
{
	DtStreamState *former;

	(void) dt_streams_lock(state->relid, true);
	former = dt_streams_load(state->relid);
	if (former != NULL && former->source != state->source)
		dt_capture_forget_consumer(state->relid);
	dt_stream_feed_subscribe(state);

	if (OidIsValid(at))
		start_at(state, at);
	else if (!dt_stream_feed_start(state))
		ereport(ERROR,
				errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not start capturing table \"%s\"", get_rel_name(state->source)),
				errdetail("Transactions that began writing it earlier have yet to end."),
				errhint("Try again. Outside a transaction block, CREATE STREAM needs no pause in "
						"the table's writes."));
	(void) dt_stream_find_key(state);
	dt_streams_store(state);
}

void
dt_stream_forget(Oid relid)
{
	(void) dt_streams_lock(relid, true);
	dt_streams_forget(relid);
	dt_capture_forget_consumer(relid);
}

/* Following DDL */

static void
give_up(DtStreamState *state, const char *reason)
{
	dt_streams_invalidate(state, reason);
	dt_capture_forget_consumer(state->relid);
}

static bool
has_values(Relation rel, AttrNumber attnum)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool found = false;

	while (!found && table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		found = !slot_attisnull(slot, attnum);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return found;
}

/* Did a child have the column before its parent?  Then its own children had it too. */
static bool
was_merged(const DtFamily *family, const char *column)
{
	foreach_oid(relid, family->tables)
	{
		HeapTuple tuple = SearchSysCacheCopyAttName(relid, column);
		Form_pg_attribute form = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;

		if (form != NULL && form->attinhcount + form->attislocal > 1)
			return true;
	}
	return false;
}

/* Sets the value that a new column has in all rows, or returns false if there is none such. */
static bool
find_initial_value(const DtStreamState *state, TargetEntry *column)
{
	DtFamily *family = dt_members_find(dt_stream_feed_source(state));
	Const *value = castNode(Const, column->expr);
	bool is_merged = was_merged(family, column->resname);
	bool is_uniform = true;

	for (int i = 0; i < family->nmembers && is_uniform; i++)
	{
		Relation rel = table_open(family->members[i].relid, NoLock);
		AttrNumber attnum = get_attnum(RelationGetRelid(rel), column->resname);
		Form_pg_attribute added = TupleDescAttr(RelationGetDescr(rel), attnum - 1);

		if (is_merged || (dt_relation_was_rewritten(rel) && !added->atthasmissing))
			is_uniform = !has_values(rel, attnum);
		else if (added->atthasmissing)
		{
			Datum missing = getmissingattr(RelationGetDescr(rel), attnum, &value->constisnull);

			value->constvalue = datumCopy(missing, value->constbyval, value->constlen);
		}
		table_close(rel, NoLock);
	}
	return is_uniform;
}

static bool
has_name(List *columns, const char *name)
{
	foreach_node(TargetEntry, column, columns)
	{
		if (strcmp(column->resname, name) == 0)
			return true;
	}
	return false;
}

/* Gives "column" its value in earlier changes.  Returns why those cannot be read, or NULL. */
static const char *
carry_over(const DtStreamState *state, TargetEntry *column)
{
	TargetEntry *former = get_tle_by_resno(state->columns, column->resno);
	Const *value = castNode(Const, column->expr);
	const char *table = get_rel_name(state->source);
	Const *former_value;

	if (former == NULL && has_name(state->columns, column->resname))
		return psprintf("column \"%s\" of table \"%s\" was replaced", column->resname, table);
	if (former == NULL && !find_initial_value(state, column))
		return psprintf("column \"%s\" was added to table \"%s\" with a value for each row",
						column->resname,
						table);
	if (former == NULL)
		return NULL;

	former_value = castNode(Const, former->expr);
	if (!dt_widening_keeps_values(former_value->consttype,
								  former_value->consttypmod,
								  value->consttype,
								  value->consttypmod))
		return psprintf("the type of column \"%s\" of table \"%s\" was altered",
						column->resname,
						table);
	value->constvalue = former_value->constvalue;
	value->constisnull = former_value->constisnull;
	return NULL;
}

static void
subscribe(void *state)
{
	dt_stream_feed_subscribe(state);
}

/* Such a column would pass for the stream's own. */
static const char *
find_reserved_name(const DtStreamState *state, List *columns)
{
	static const char *const names[] = {DT_METADATA_ACTION,
										DT_METADATA_ISUPDATE,
										DT_METADATA_ROW_ID};

	for (int i = 0; i < lengthof(names); i++)
	{
		if (has_name(columns, names[i]))
			return psprintf("table \"%s\" was given a column named \"%s\"",
							get_rel_name(state->source),
							names[i]);
	}
	return NULL;
}

static void
follow_columns(DtStreamState *state)
{
	List *columns = dt_stream_make_state(state->source)->columns;
	Bitmapset *captured = dt_stream_feed_source(state)->columns;
	const char *reason = state->stale_reason;
	bool has_columns = !dt_streams_is_hidden(state->relid);
	const char *clash = has_columns ? find_reserved_name(state, columns) : NULL;
	ErrorData *error = NULL;

	if (clash != NULL)
	{
		give_up(state, clash);
		return;
	}

	foreach_node(TargetEntry, column, columns)
	{
		TargetEntry *former = get_tle_by_resno(state->columns, column->resno);

		if (has_columns && former != NULL && strcmp(former->resname, column->resname) != 0)
			dt_stream_rename_column(state->relid, former->resname, column->resname);
		if (reason == NULL)
			reason = carry_over(state, column);
	}
	if (has_columns)
		dt_stream_follow_columns(state->relid, state->source);
	if (equal(columns, state->columns) && reason == state->stale_reason)
		return;

	state->columns = columns;
	dt_streams_store(state);
	if (reason == NULL && !bms_equal(captured, dt_stream_feed_source(state)->columns))
		error = dt_attempt_unless_transient(subscribe, state);
	if (error != NULL)
		reason = psprintf("its new columns could not be captured: %s", error->message);
	if (reason != NULL)
		give_up(state, reason);
}

static void
follow_name(const DtStreamState *state)
{
	DtStreamOptions options = dt_stream_options(state->relid);
	char *name = dt_relation_qualified_name(state->source);

	if (name == NULL || dt_streams_is_hidden(state->relid) ||
		(options.table != NULL && strcmp(options.table, name) == 0))
		return;
	options.table = name;
	dt_stream_store_options(state->relid, options);
}

/* Another session that is dropping it has the lock. */
static void
forget_if_dropped(Oid relid)
{
	if (!dt_streams_is_stream(relid) && ConditionalLockRelationOid(relid, AccessExclusiveLock) &&
		!dt_streams_is_stream(relid))
		dt_stream_forget(relid);
}

static void
follow_table(Oid relid, Oid source)
{
	DtStreamState *state;

	/* It may be dropped or replaced until it is locked. */
	LockRelationOid(relid, AccessShareLock);
	(void) dt_streams_lock(relid, true);
	state = dt_streams_load(relid);
	if (state == NULL || !dt_streams_is_stream(relid) || state->source != source)
		return;

	if (get_rel_name(state->source) == NULL)
	{
		give_up(state, "its table was dropped");
		dt_stream_release_types(relid);
		return;
	}
	follow_name(state);
	follow_columns(state);
}

/* DDL that changes a table's columns or name, or drops it, keeps an exclusive lock on it. */
void
dt_stream_follow_ddl(bool renamed_schema)
{
	List *relids = dt_streams_all();

	if (relids == NIL)
		return;

	/* DETACH CONCURRENTLY ends without a snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach_oid(relid, relids)
	{
		DtStreamState *state;

		CHECK_FOR_INTERRUPTS();
		forget_if_dropped(relid);
		if (renamed_schema && (state = dt_streams_load(relid)) != NULL)
			follow_name(state);
	}
	foreach_oid(source, dt_streams_locked_tables())
	{
		foreach_oid(relid, dt_streams_on(source))
			follow_table(relid, source);
	}
	PopActiveSnapshot();
}
