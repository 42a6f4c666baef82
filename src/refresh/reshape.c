/*
 * reshape.c
 *		Change the columns of a dynamic table under its consumers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/depend.h"
#include "base/lockers.h"
#include "base/locking.h"
#include "base/statement.h"
#include "base/widening.h"
#include "binding/binding.h"
#include "binding/coerce.h"
#include "binding/condition.h"
#include "binding/dependents.h"
#include "capture/capture.h"
#include "catalog/guard.h"
#include "catalog/state.h"
#include "catalog/streams.h"
#include "compat.h"
#include "policy/attachments.h"
#include "policy/bypasses.h"
#include "refresh/apply/locator.h"
#include "refresh/apply/target.h"
#include "refresh/filter/backfill.h"
#include "refresh/indexes.h"
#include "refresh/partitions/inherit.h"
#include "refresh/partitions/layout.h"
#include "refresh/partitions/ranges.h"
#include "refresh/reshape.h"

#define MAX_PARTITIONS_IN_MIGRATION 50

static void
truncate_table(Oid relid)
{
	TruncateStmt *stmt = makeNode(TruncateStmt);

	stmt->relations = list_make1(dt_statement_name(relid));
	stmt->behavior = DROP_RESTRICT;
	dt_guard_permit(relid);
	dt_statement_run((Node *) stmt);
}

/* A stream then shows only the rows that differ once the table is filled again. */
static void
truncate_for_streams(Oid relid, Oid part)
{
	if (dt_streams_on(relid) != NIL)
		dt_capture_truncate_by_rows(part, truncate_table);
	else
		truncate_table(part);
}

static void
remove_rows(Oid relid)
{
	LockRelationOid(relid, AccessExclusiveLock);
	foreach_oid(partition, dt_partitions_of(relid, AccessExclusiveLock))
		truncate_for_streams(relid, partition);
	dt_layout_drop_partitions(relid);

	/* With publish_via_partition_root, subscribers hear of this one alone. */
	truncate_for_streams(relid, relid);
}

void
dt_reshape_empty(Oid relid)
{
	DtState *state;

	remove_rows(relid);
	state = dt_state_load(relid);
	if (state != NULL)
	{
		state->initialized = false;
		state->data_timestamp = state->frozen_as_of = 0;
		CacheInvalidateRelcacheByRelid(relid);
		dt_state_store(state);
	}
}

static List *
sources_of(List *tables)
{
	List *sources = NIL;

	foreach_oid(table, tables)
		sources = list_concat_unique_oid(sources, dt_binding_sources(table));
	return sources;
}

/* Whatever we waited for may have changed who reads what. */
void
dt_reshape_lock_consumers(Oid relid)
{
	for (;;)
	{
		List *consumers = dt_dependents_find(DT_DEPENDS_DIRECTLY, RelationRelationId, relid, 0);
		List *sources = sources_of(consumers);

		dt_locking_acquire(DT_LOCK_REFRESH, consumers, sources);
		if (equal(consumers,
				  dt_dependents_find(DT_DEPENDS_DIRECTLY, RelationRelationId, relid, 0)) &&
			equal(sources, sources_of(consumers)))
			return;
		dt_locking_release(DT_LOCK_REFRESH, consumers, sources);
	}
}

static void
release_tables(List *tables, Oid source, int column, const char *reason)
{
	/* A running refresh has loaded the old tree already. */
	dt_locking_acquire(DT_LOCK_REFRESH, tables, NIL);
	foreach_oid(table, tables)
	{
		dt_binding_release(table, source, column);
		if (reason != NULL)
			dt_state_invalidate(table, reason);
	}
}

void
dt_reshape_release_column(Oid source, int column, const char *reason)
{
	release_tables(dt_dependents_find(DT_DEPENDS_DIRECTLY, RelationRelationId, source, column),
				   source,
				   column,
				   reason);
}

bool
dt_reshape_is_widening(Oid relid, const char *column, Oid type, int32 typmod)
{
	HeapTuple tuple = SearchSysCacheCopyAttName(relid, column);
	Form_pg_attribute present = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;

	return present != NULL &&
		   dt_widening_keeps_values(present->atttypid, present->atttypmod, type, typmod);
}

void
dt_reshape_release_row_type(Oid relid)
{
	release_tables(dt_dependents_find(DT_DEPENDS_ON_CONTAINER,
									  TypeRelationId,
									  get_rel_type_id(relid),
									  0),
				   relid,
				   0,
				   psprintf("the row type of \"%s\" was altered", get_rel_name(relid)));
}

typedef struct Retyping
{
	Oid relid;
	List *columns; /* ColumnDefs */
	bool emptied;
} Retyping;

static Node *
make_cast(Node *value, TypeName *type)
{
	TypeCast *cast = makeNode(TypeCast);

	cast->arg = value;
	cast->typeName = type;
	cast->location = -1;
	return (Node *) cast;
}

/* The USING clause, or NULL for an assignment cast. */
static Node *
conversion(const Retyping *retyping, ColumnDef *column)
{
	Oid present = get_atttype(retyping->relid, get_attnum(retyping->relid, column->colname));
	ColumnRef *value = makeNode(ColumnRef);
	A_Const *null = makeNode(A_Const);

	null->isnull = true;
	null->location = value->location = -1;
	value->fields = list_make1(makeString(column->colname));
	if (retyping->emptied)
		return (Node *) null;
	if (!dt_coerce_is_via_text(present, column->typeName->typeOid))
		return NULL;
	return make_cast(make_cast((Node *) value, makeTypeNameFromOid(TEXTOID, -1)),
					 copyObject(column->typeName));
}

static void
alter_types(void *arg)
{
	Retyping *retyping = arg;
	List *commands = NIL;

	foreach_node(ColumnDef, column_def, retyping->columns)
	{
		ColumnDef *column = copyObject(column_def);

		column->raw_default = conversion(retyping, column);
		commands = lappend(commands,
						   dt_statement_command(AT_AlterColumnType, column->colname, column));
	}
	dt_statement_alter_columns(retyping->relid, commands);
}

/* Returns the definition, with conditions that suit the table's present columns. */
static DtDefinition *
retype_conditions(Oid relid)
{
	DtDefinition *definition;

	dt_definition_lock(relid);
	definition = dt_definition_load(relid);
	dt_condition_retype_all(definition);
	dt_definition_store(definition);
	dt_binding_store_conditions(relid);
	return definition;
}

static bool
is_indexed_by(Oid index, AttrNumber attnum)
{
	List *dependencies = dt_depend_rows_of(RelationRelationId, index);

	foreach_ptr(FormData_pg_depend, row, dependencies)
		if (row->refclassid == RelationRelationId && row->refobjsubid == attnum)
			return true;
	return false;
}

/* A wider column leaves the rows of the table and of its consumers as good as they were. */
static void
release_own_column(Oid relid, const ColumnDef *column)
{
	AttrNumber attnum = get_attnum(relid, column->colname);
	const TypeName *type = column->typeName;
	char *reason = NULL;
	DtState *state;

	ereport(NOTICE,
			errmsg("column \"%s\" of dynamic table \"%s\" changes to type %s",
				   column->colname,
				   get_rel_name(relid),
				   format_type_with_typemod(type->typeOid, type->typemod)));
	if (!dt_reshape_is_widening(relid, column->colname, type->typeOid, type->typemod))
	{
		reason = psprintf("the type of column \"%s\" of dynamic table \"%s\" changed",
						  column->colname,
						  get_rel_name(relid));
		dt_state_invalidate(relid, reason);
		foreach_oid(heap, dt_partitions_or_self(relid, AccessExclusiveLock))
			dt_capture_note_rewritten(heap, column->colname);
	}
	dt_reshape_release_column(relid, attnum, reason);

	state = dt_state_load(relid);
	if (reason != NULL || is_indexed_by(state->locator, attnum))
	{
		dt_locator_drop(state);
		dt_state_store(state);
	}
}

/* So that a dump which follows the migration has the index, as one after a refresh would. */
static void
restore_locator(Oid relid, List *attnums, Bitmapset *key)
{
	DtState *state = dt_state_load(relid);

	if (attnums == NIL || OidIsValid(state->locator) || !dt_indexes_are_cheap(relid))
		return;
	state->locator = dt_locator_create(relid, attnums);
	state->key = key;
	dt_state_store(state);
}

/* The table's columns, with the types that they are about to get. */
static List *
future_columns(Oid relid, List *retyped)
{
	DtTarget *target = dt_target_open(relid);
	List *columns = NIL;

	foreach_ptr(Var, var, target->columns)
	{
		ColumnDef *column = makeColumnDef(get_attname(relid, var->varattno, false),
										  var->vartype,
										  var->vartypmod,
										  var->varcollid);

		foreach_node(ColumnDef, column_def, retyped)
			if (strcmp(column_def->colname, column->colname) == 0)
				column = column_def;
		columns = lappend(columns, column);
	}
	dt_target_close(target);
	return columns;
}

/* The one of these ColumnDefs that the table is partitioned by, or NULL. */
static ColumnDef *
find_partition_key(const DtPartitioning *partitioning, List *columns)
{
	foreach_node(ColumnDef, column, columns)
		if (partitioning->column != NULL && strcmp(column->colname, partitioning->column) == 0)
			return column;
	return NULL;
}

static void
alter_types_of_empty_table(Oid relid, List *columns)
{
	dt_layout_unpartition(relid);
	alter_types(&(Retyping){relid, columns, .emptied = true});
	dt_layout_partition(relid, &dt_definition_load(relid)->partitioning);
}

/* PostgreSQL cannot alter a partition key, and the rows may belong in other partitions after it. */
static void
alter_types_and_repartition(void *arg)
{
	Retyping *retyping = arg;
	Oid relid = retyping->relid;
	DtRows *rows;

	PushCopiedSnapshot(GetLatestSnapshot());
	rows = dt_backfill_save(relid, NULL, future_columns(relid, retyping->columns));
	remove_rows(relid);
	alter_types_of_empty_table(relid, retyping->columns);
	dt_backfill_insert(relid, NULL, rows);
	PopActiveSnapshot();
}

/* Returns whether it had to empty the table. */
static bool
retype_columns(Oid relid, List *columns)
{
	Retyping retyping = {relid, columns};
	DtState *before = dt_state_load(relid);
	List *located_by = dt_locator_columns(relid, before->locator);
	List *policies = dt_attachments_release(relid);
	bool has_key = find_partition_key(&dt_definition_load(relid)->partitioning, columns) != NULL;

	foreach_node(ColumnDef, column, columns)
		release_own_column(relid, column);

	/* The old rows stay readable until the rebuild, if they can be converted. */
	if (dt_attempt_unless_transient(has_key ? alter_types_and_repartition : alter_types,
									&retyping) != NULL)
	{
		retyping.emptied = true;
		dt_reshape_empty(relid);
		alter_types_of_empty_table(relid, columns);
	}
	if (policies != NIL)
	{
		dt_attachments_store(relid, policies);
		dt_bypasses_hide_statistics(relid);
		dt_inherit_protection(relid);
	}
	restore_locator(relid, located_by, before->key);
	return retyping.emptied;
}

static void
retype_around_frozen_rows(Oid relid, DtRegion *region, List *columns)
{
	DtRows *rows;
	int64 nfrozen;
	bool emptied;

	PushCopiedSnapshot(GetLatestSnapshot());
	rows = dt_backfill_save(relid, region, future_columns(relid, columns));
	nfrozen = rows->count;
	emptied = retype_columns(relid, columns);

	region = dt_frozen_region_at(retype_conditions(relid), region->instant);
	if (emptied)
		dt_backfill_insert(relid, region, rows);
	else
		dt_rows_end(rows);
	dt_backfill_confirm(relid, region, nfrozen);
	PopActiveSnapshot();
}

/* A type that the conditions name may have been replaced while the table was unbound. */
static void
retype_table(Oid relid, List *columns)
{
	DtRegion *region = dt_frozen_region(retype_conditions(relid), dt_state_load(relid));

	if (region != NULL)
		retype_around_frozen_rows(relid, region, columns);
	else
	{
		(void) retype_columns(relid, columns);
		(void) retype_conditions(relid);
	}
}

/*
 * The table, and the others of this refresh that may be retyped as well.  Locked one by one, they
 * could deadlock with a transaction that reads them in another order.
 */
static List *
retyped_together(Oid relid)
{
	List *tables = list_make1_oid(relid);

	foreach_ptr(DtState, state, dt_state_load_all())
	{
		if (dt_locking_is_held(DT_LOCK_REFRESH, state->relid) && state->rebuild_reason != NULL)
			tables = list_append_unique_oid(tables, state->relid);
	}
	for (int i = 0; i < list_length(tables); i++)
	{
		Oid table = list_nth_oid(tables, i);

		foreach_oid(consumer, dt_dependents_find(DT_DEPENDS_DIRECTLY, RelationRelationId, table, 0))
			if (dt_locking_is_held(DT_LOCK_REFRESH, consumer))
				tables = list_append_unique_oid(tables, consumer);
	}
	return tables;
}

static bool
exclude_readers(Oid relid, bool wait)
{
	if (!wait)
		return dt_locking_try_briefly(
			dt_locking_add_relations(NIL, list_make1_oid(relid), AccessExclusiveLock));
	if (MyBackendType == B_BG_WORKER)
		dt_lockers_exclude_readers(relid);
	else
		dt_locking_acquire_more(
			dt_locking_add_relations(NIL, retyped_together(relid), AccessExclusiveLock));
	return true;
}

/*
 * A new type of key means making all partitions anew.  A source's migration must not wait long for
 * that.  Raises an error if the type does not suit the clause.
 */
static bool
leaves_key_to_refresh(const DtDefinition *definition, List *changed, bool wait)
{
	ColumnDef *key = find_partition_key(&definition->partitioning, changed);
	FormData_pg_attribute column = {0};

	if (key == NULL)
		return false;
	namestrcpy(&column.attname, key->colname);
	column.atttypid = key->typeName->typeOid;
	column.atttypmod = key->typeName->typemod;
	if (dt_partitioning_strategy(&definition->partitioning) == PARTITION_STRATEGY_RANGE)
		(void) dt_ranges_make(&column, definition->partitioning.size);

	return !wait && (list_length(dt_partitions_of(definition->relid, NoLock)) >
						 MAX_PARTITIONS_IN_MIGRATION ||
					 !dt_indexes_are_cheap(definition->relid));
}

Query *
dt_reshape_bind(const DtDefinition *definition, bool wait, bool *retyped)
{
	Query *query = dt_binding_bind(definition, wait);
	List *changed = query != NULL ? dt_coerce_changed_columns(definition, query) : NIL;
	bool leaves_key = leaves_key_to_refresh(definition, changed, wait);

	if (leaves_key || (changed != NIL && !exclude_readers(definition->relid, wait)))
	{
		ereport(NOTICE,
				errmsg("the columns of dynamic table \"%s\" will change at its next refresh",
					   get_rel_name(definition->relid)),
				leaves_key ? errdetail("Its partitions must be made anew.") :
							 errdetail("Other transactions are reading it."));
		*retyped = false;
		return NULL;
	}
	if (changed != NIL)
		retype_table(definition->relid, changed);
	*retyped = changed != NIL;
	return query != NULL ? dt_coerce_query(definition, query, false) : NULL;
}
