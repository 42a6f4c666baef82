/*
 * freeze.c
 *		IMMUTABLE WHERE and BACKFILL FROM, in CREATE and ALTER.
 *
 * Frozen rows are the only copy, so no statement but UNSET thaws one.  A table that
 * is replaced is first filled under its former region, and then gets the new one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "base/attempt.h"
#include "binding/binding.h"
#include "binding/condition.h"
#include "binding/dependents.h"
#include "catalog/guard.h"
#include "catalog/settings.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/region.h"
#include "compiler/tree/expr.h"
#include "ddl/commands/columns.h"
#include "ddl/commands/freeze.h"
#include "history/activity.h"
#include "refresh/apply/target.h"
#include "refresh/filter/backfill.h"
#include "refresh/filter/identity.h"
#include "refresh/refresh.h"
#include "refresh/rows/execute.h"
#include "refresh/watermark.h"

#define UNSET_HINT                                                                                 \
	"To let the query decide them again, first use ALTER DYNAMIC TABLE ... UNSET IMMUTABLE WHERE."

/* What becomes of the frozen rows under another region, or under none. */
typedef struct Thaw
{
	DtDefinition *definition;
	DtRegion *before;
	DtRegion *after;
	DtNetter *netter;
	int64 nthawed;
	int64 ndiscarded;
	int64 nadded;
} Thaw;

/* The transaction's own snapshot could be older than some frozen rows. */
static void
enter(const DtDefinition *definition, DtSavedUser *user)
{
	dt_settings_enter(definition, user);
	PushCopiedSnapshot(GetLatestSnapshot());
}

static void
leave(const DtSavedUser *user)
{
	PopActiveSnapshot();
	dt_settings_leave(user);
}

static void
note_if_thawed(DtChange *row, void *arg)
{
	Thaw *thaw = arg;

	if (!dt_frozen_contains(thaw->before, row->values, row->nulls) ||
		dt_frozen_contains(thaw->after, row->values, row->nulls))
		return;
	thaw->nthawed++;
	if (thaw->netter != NULL)
		dt_netter_add(thaw->netter, row->values, row->nulls, -1);
}

static void
count_difference(DtChange *change, void *arg)
{
	Thaw *thaw = arg;

	if (change->weight < 0)
		thaw->ndiscarded -= change->weight;
	else
		thaw->nadded += change->weight;
}

static void
compare_with_query(void *arg)
{
	Thaw *thaw = arg;
	Oid relid = thaw->definition->relid;
	DtTarget *target;
	Query *query;

	thaw->before = dt_frozen_region(thaw->definition, dt_state_load(relid));
	if (thaw->before == NULL)
		return;
	query =
		dt_compile_table(thaw->definition, dt_binding_peek(thaw->definition), DT_MODE_FULL)->query;
	query = (Query *) dt_clock_bind((Node *) query,
									(DtInstant){GetCurrentTransactionStartTimestamp(),
												dt_watermark_value(dt_state_load(relid))});
	target = dt_target_open(relid);
	thaw->netter = dt_netter_create(target->changes_desc, NULL);
	dt_execute_whole(dt_select_from_query(query, list_make1(thaw->before->predicate))->query,
					 dt_netter_rows_sink(thaw->netter));
	dt_target_scan(relid, note_if_thawed, thaw);
	dt_netter_drain(thaw->netter, count_difference, thaw);
	dt_target_close(target);
}

/* This must work even if the query or the predicate no longer does. */
static void
unset_region(DtDefinition *definition, DtState *state)
{
	char *name = get_rel_name(definition->relid);
	Thaw thaw = {definition};
	DtSavedUser user;
	ErrorData *error;

	enter(definition, &user);
	error = dt_attempt_unless_transient(compare_with_query, &thaw);
	leave(&user);

	if (error != NULL)
		ereport(
			WARNING,
			errmsg(
				"the next refresh of dynamic table \"%s\" will discard the frozen rows that its query no longer gives",
				name),
			errdetail("They could not be counted: %s.", error->message));
	else
		ereport(
			thaw.ndiscarded > 0 ? WARNING : NOTICE,
			errmsg(
				"the next refresh of dynamic table \"%s\" will discard %lld of its %lld frozen rows",
				name,
				(long long) thaw.ndiscarded,
				(long long) thaw.nthawed),
			errdetail(
				"Those differ from what its query gives now. Rows that will be added instead: %lld.",
				(long long) thaw.nadded),
			thaw.ndiscarded > 0 ?
				errhint("To keep them, roll back, or set the region again before that refresh.") :
				0);

	definition->frozen = (DtCondition){0};
	definition->frozen_erased = false;
	definition->frozen_as_of = 0;
	state->rebuild_reason = "its frozen region was unset";

	/* Until that refresh, the instant tells that the table has rows which it would discard. */
	dt_frozen_set_instant(state,
						  (DtInstant){thaw.before != NULL || error != NULL ? GetCurrentTimestamp() :
																			 0,
									  DT_UNKNOWN_WATERMARK});
	dt_frozen_note_complete(definition->relid, false);
}

/* Without a key, a row that leaves the region cannot be told from a new one. */
static void
check_identity(const DtDefinition *definition, Expr *predicate)
{
	DtTarget *target;
	DtIdentity identity;

	if (dt_region_is_bounded(predicate) || dt_expr_columns((Node *) predicate) == NULL)
		return;
	target = dt_target_open(definition->relid);
	identity =
		dt_identity_find(target, dt_compile(dt_binding_peek(definition), DT_MODE_FULL), predicate);
	dt_target_close(target);
	if (identity.key == NIL)
		ereport(
			ERROR,
			errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("IMMUTABLE WHERE needs a key for the rows of dynamic table \"%s\"",
				   get_rel_name(definition->relid)),
			errdetail("An update could take a row out of the region, and it would be there twice."),
			errhint(
				"Select the primary key of the source, or give the dynamic table one before you set the region. "
				"A bound, as in day < '2020-01-01', needs no key."));
}

static DtCondition
define_region(const DtDefinition *definition, const char *text)
{
	DtCondition condition =
		dt_condition_define(definition->relid, text, definition->dialect, DT_FROZEN_CLAUSE);
	DtSavedUser user;
	Expr *predicate;

	dt_settings_enter(definition, &user);
	predicate = dt_condition_analyze(definition->relid, &condition, DT_FROZEN_CLAUSE);
	dt_region_check(predicate, dt_binding_stored(definition->relid));
	if (dt_clock_reads_watermark((Node *) predicate))
		dt_watermark_require(definition);
	if (!dt_condition_has_text(&definition->frozen, text, definition->dialect))
		check_identity(definition, predicate);
	dt_settings_leave(&user);
	return condition;
}

/* Was its region unset, with no refresh since? */
static bool
has_thawed_rows(const DtDefinition *definition, const DtState *state)
{
	return definition->frozen.text == NULL && state->frozen_as_of != 0;
}

/* The rows are as of the data timestamp, so that is what the predicate takes for the time. */
static void
set_region(DtDefinition *definition, DtState *state, const char *text)
{
	DtCondition condition = define_region(definition, text);
	DtInstant instant = {dt_activity_data_timestamp(state), dt_watermark_value(state)};
	bool was_unset = has_thawed_rows(definition, state);
	Thaw thaw = {definition};
	DtSavedUser user;

	enter(definition, &user);
	thaw.before = dt_frozen_region(definition, state);
	if (instant.now == 0 || (thaw.before != NULL && state->frozen_as_of > instant.now))
		instant.now = thaw.before != NULL ? thaw.before->instant.now : GetCurrentTimestamp();
	if (thaw.before != NULL)
		instant.watermark = Max(instant.watermark, thaw.before->instant.watermark);
	definition->frozen = condition;
	thaw.after = dt_frozen_region_at(definition, instant);

	/* Changes may have been ignored wherever the former region reached. */
	if (thaw.before != NULL && !dt_region_covers(thaw.after->predicate, thaw.before->predicate))
	{
		dt_target_scan(definition->relid, note_if_thawed, &thaw);
		state->rebuild_reason = "its frozen region was changed";
	}

	if (thaw.before != NULL || was_unset)
		dt_frozen_set_instant(state, instant);
	else if (state->initialized)
	{
		dt_frozen_enforce(state, instant);
		dt_frozen_note_complete(definition->relid, !thaw.after->is_bounded);
	}
	leave(&user);

	if (thaw.nthawed > 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot narrow the frozen region of dynamic table \"%s\"",
					   get_rel_name(definition->relid)),
				errdetail("Frozen rows that the new predicate leaves out: %lld.",
						  (long long) thaw.nthawed),
				errhint(UNSET_HINT));
}

static bool
restates(const DtCommand *command, const DtDefinition *definition)
{
	const char *text = dt_command_value(command, "immutable_where");

	return text != NULL && dt_condition_has_text(&definition->frozen, text, command->dialect);
}

bool
dt_freeze_differs(const DtCommand *command, const DtDefinition *definition)
{
	if (dt_command_value(command, "immutable_where") != NULL)
		return !restates(command, definition);
	return dt_command_option(command, "immutable_where") != NULL && definition->frozen.text != NULL;
}

void
dt_freeze_catch_up(const DtCommand *command, Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	DtState *state = dt_state_load(relid);

	if (dt_command_value(command, "immutable_where") != NULL && !restates(command, definition) &&
		state->initialized && !has_thawed_rows(definition, state))
		(void) dt_refresh_run(list_make1_oid(relid), DT_TRIGGER_MANUAL, false);
}

void
dt_freeze_alter(const DtCommand *command, Oid relid)
{
	const char *text = dt_command_value(command, "immutable_where");
	DtDefinition *definition = dt_definition_load(relid);
	DtState *state = dt_state_load(relid);

	if (!dt_freeze_differs(command, definition))
		return;

	/* Waits for erasures. */
	LockRelationOid(relid, ShareRowExclusiveLock);
	if (text != NULL)
		set_region(definition, state, text);
	else
		unset_region(definition, state);
	dt_definition_store(definition);
	dt_binding_store_conditions(relid);
	dt_state_store(state);
	dt_guard_provide_erasure(definition);
}

void
dt_freeze_check_rename(Oid type)
{
	List *relids = dt_dependents_find(DT_DEPENDS_ON_NAME, TypeRelationId, type, 0);

	foreach_oid(relid, relids)
	{
		DtDefinition *definition = dt_definition_load(relid);
		Expr *predicate = definition != NULL && definition->frozen.text != NULL ?
							  linitial(dt_condition_bind_all(definition)) :
							  NULL;

		if (predicate != NULL && dt_region_prints(predicate, type))
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("this change to type %s could thaw frozen rows of dynamic table \"%s\"",
						   format_type_be(type),
						   get_rel_name(definition->relid)),
					errdetail("Its IMMUTABLE WHERE converts between that type and text."),
					errhint("First set a predicate that compares the values without converting."));
	}
}

void
dt_freeze_mention(const DtCommand *command, const DtDefinition *former)
{
	if (former->frozen.text != NULL && dt_command_value(command, "immutable_where") == NULL)
		ereport(NOTICE,
				errmsg("dynamic table \"%s\" keeps its frozen region", get_rel_name(former->relid)),
				errdetail("It is IMMUTABLE WHERE (%s).", former->frozen.text),
				errhint(UNSET_HINT));
}

static List *
column_names(List *columns, bool declared)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, columns)
		names = lappend(names,
						makeString(declared ? ((DtColumn *) lfirst(cell))->name :
											  lfirst_node(ColumnDef, cell)->colname));
	return names;
}

/* A column that goes while another comes may be one column under a new name. */
static void
check_lost_columns(const DtDefinition *former, List *columns)
{
	char *name = get_rel_name(former->relid);
	List *before = column_names(dt_columns_describe(former), true);
	List *after = column_names(columns, false);
	List *lost = list_difference(before, after);
	List *added = list_difference(after, before);
	ListCell *cell;

	if (lost != NIL && added != NIL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot replace column \"%s\" of dynamic table \"%s\" with \"%s\"",
					   strVal(linitial(lost)),
					   name,
					   strVal(linitial(added))),
				errdetail("Its frozen rows would lose their values."),
				errhint("Rename the column with ALTER TABLE first, or drop it and add the other in "
						"two statements."));
	foreach(cell, lost)
		ereport(NOTICE,
				errmsg("the frozen rows of dynamic table \"%s\" lose column \"%s\"",
					   name,
					   strVal(lfirst(cell))));
	foreach(cell, added)
		ereport(NOTICE,
				errmsg("column \"%s\" is null in the frozen rows of dynamic table \"%s\"",
					   strVal(lfirst(cell)),
					   name));
}

/* Without "columns", only counts them. */
static DtFrozenRows
keep_frozen_rows(const DtDefinition *former, const DtDefinition *definition, List *columns)
{
	bool stay_in_place = columns == NIL ||
						 (dt_columns_match(former->relid, columns) &&
						  dt_partitioning_equal(&former->partitioning, &definition->partitioning));
	DtFrozenRows kept = {0};
	DtSavedUser user;
	DtRegion *region;

	LockRelationOid(former->relid, stay_in_place ? ShareRowExclusiveLock : AccessExclusiveLock);
	enter(former, &user);
	region = dt_frozen_region(former, dt_state_load(former->relid));
	if (region != NULL)
	{
		kept.instant = region->instant;
		kept.nfrozen = dt_frozen_count(former->relid, region);
		if (!stay_in_place && kept.nfrozen > 0)
			check_lost_columns(former, columns);
		if (!stay_in_place)
			kept.rows = dt_backfill_save(former->relid, region, columns);
	}
	leave(&user);
	return kept;
}

static RangeVar *
backfill_source(const DtCommand *command)
{
	const char *name = dt_command_value(command, "backfill_from");

	if (name == NULL)
		return NULL;
	if (dt_command_value(command, "immutable_where") == NULL || command->original != NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("BACKFILL FROM needs IMMUTABLE WHERE and a query"),
				errdetail("The predicate says which rows to adopt, and the query gives the rest."));
	return makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(name)));
}

DtFrozenRows
dt_freeze_save_rows(const DtCommand *command, const DtDefinition *former, DtDefinition *definition,
					List *columns)
{
	RangeVar *source = backfill_source(command);
	bool is_stated = dt_command_value(command, "immutable_where") != NULL;
	DtFrozenRows kept = {0};
	bool has_past = false; /* that the query must not compute again */

	if (former != NULL && former->frozen.text != NULL)
	{
		kept = keep_frozen_rows(former, definition, command->original != NULL ? NIL : columns);
		has_past = kept.nfrozen > 0 || former->frozen_erased;
	}

	if (kept.nfrozen > 0 && command->original != NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot replace dynamic table \"%s\", which has frozen rows, with a clone",
					   get_rel_name(former->relid)),
				errhint(UNSET_HINT));
	if (has_past && source != NULL)
		ereport(NOTICE,
				errmsg("dynamic table \"%s\" already has a frozen region, skipping BACKFILL FROM",
					   get_rel_name(former->relid)));

	if (former != NULL && command->original == NULL &&
		(has_past || !is_stated || (source == NULL && restates(command, former))))
	{
		dt_freeze_mention(command, former);
		definition->frozen = former->frozen;
		definition->frozen_erased = former->frozen_erased;
		return kept;
	}
	dt_rows_end(kept.rows);
	if (source == NULL)
		return (DtFrozenRows){0};
	return (DtFrozenRows){{GetCurrentTimestamp(), DT_NO_WATERMARK},
						  true,
						  0,
						  dt_backfill_read(source, columns),
						  RangeVarGetRelid(source, AccessShareLock, false)};
}

/* The predicate chooses among an archive's rows before any refresh has found the watermark. */
static TimestampTz
watermark_to_backfill(const DtDefinition *definition)
{
	TimestampTz watermark = DT_NO_WATERMARK;
	DtSavedUser user;

	enter(definition, &user);
	if (dt_clock_reads_watermark((Node *) dt_condition_analyze(definition->relid,
															   &definition->frozen,
															   DT_FROZEN_CLAUSE)) &&
		(watermark = dt_watermark_measure(definition)) == DT_NO_WATERMARK)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot backfill dynamic table \"%s\", which has no watermark yet",
					   get_rel_name(definition->relid)),
				errdetail("Its IMMUTABLE WHERE would adopt no row."),
				errhint("First give each of the watermark's sources a row."));
	leave(&user);
	return watermark;
}

void
dt_freeze_restore_rows(const DtCommand *command, Oid relid, DtFrozenRows *kept)
{
	const char *text = dt_command_value(command, "immutable_where");
	DtDefinition *definition = dt_definition_load(relid);
	DtState *state = dt_state_load(relid);
	DtCondition stated = text != NULL ? define_region(definition, text) : (DtCondition){0};
	DtSavedUser user;
	DtRegion *region;

	if (kept->backfilled)
	{
		definition->frozen = stated;
		dt_definition_store(definition);
		dt_binding_store_conditions(relid);
		kept->instant.watermark = watermark_to_backfill(definition);
	}
	if (kept->backfilled || definition->frozen.text == NULL)
		dt_frozen_note_complete(relid, false);

	/* Otherwise the rows that the table has would put its region in force. */
	if (kept->instant.now != 0 || definition->frozen.text == NULL || !dt_frozen_is_deferred(state))
		dt_frozen_set_instant(state, kept->instant);
	dt_state_store(state);
	if (definition->frozen.text == NULL)
		return;

	dt_guard_provide_erasure(definition);
	enter(definition, &user);
	region = dt_frozen_region_at(definition, kept->instant);
	if (kept->rows != NULL)
		dt_backfill_insert(relid, region, kept->rows);
	if (kept->nfrozen > 0)
		dt_backfill_confirm(relid, region, kept->nfrozen);
	leave(&user);
}
