/*
 * events.c
 *		Keep dynamic tables consistent through PostgreSQL's own DDL.
 *
 * These event triggers run for every DDL statement of every user, so they look
 * at the kind of statement first, and check no privilege that it did not need.
 *
 * Calls go one way: from here to the handlers of events.h, which do not call one
 * another, then to renames.c, and from there to swaps.c.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_rewrite.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "base/locking.h"
#include "base/statement.h"
#include "base/version.h"
#include "binding/anchor.h"
#include "binding/dependents.h"
#include "capture/capture.h"
#include "catalog/replication.h"
#include "catalog/search_path.h"
#include "catalog/state.h"
#include "catalog/triggers.h"
#include "compat.h"
#include "ddl/events/events.h"
#include "ddl/events/prelock.h"
#include "ddl/events/renames.h"
#include "ddl/events/swaps.h"
#include "ddl/matview/matview.h"
#include "refresh/refresh.h"
#include "refresh/restore.h"
#include "refresh/stages/storage.h"
#include "scheduler/on_ddl.h"
#include "stream/lifecycle.h"
#include "sync/registry.h"

static bool
has_rows(const char *catalog)
{
	DtCatalogScan *scan = dt_catalog_scan(catalog, InvalidOid);
	bool found = dt_catalog_next(scan);

	dt_catalog_end(scan);
	return found;
}

/* Is there any dynamic table or stream? */
static bool
have_consumers(void)
{
	return dt_catalog_exists() && (has_rows("states") || has_rows("streams"));
}

/* Runs a query on one of the event trigger functions.  The caller is connected to SPI. */
static SPITupleTable *
fetch_event(const char *query)
{
	int result = SPI_execute(query, false, 0);

	if (result != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute failed: %s", SPI_result_code_string(result));
	return SPI_tuptable;
}

static Datum
event_value(SPITupleTable *rows, uint64 row, int column)
{
	bool isnull;

	return SPI_getbinval(rows->vals[row], rows->tupdesc, column, &isnull);
}

static void
note_missing_schemas(void)
{
	List *relids = dt_dependents_find(DT_DEPENDS_ON_PATH, NamespaceRelationId, InvalidOid, 0);

	foreach_oid(relid, relids)
		dt_search_path_note_missing(relid);
}

static void
after_subcommand(const CollectedCommand *command)
{
	const ObjectAddress *object = &command->d.simple.address;

	if (command->type != SCT_Simple || !OidIsValid(object->objectId))
		return;
	switch (nodeTag(command->parsetree))
	{
		case T_CreateTrigStmt:
			dt_events_after_create_trigger((CreateTrigStmt *) command->parsetree, object->objectId);
			break;
		case T_CreateStmt:
		case T_CreateForeignTableStmt:
			dt_events_refuse_parents(((CreateStmt *) command->parsetree)->inhRelations);
			dt_capture_note_attached(object->objectId);

			/* It may be a part of CREATE SCHEMA. */
			dt_row_security_after_create_table(object->objectId);
			break;
		case T_RenameStmt:
		case T_AlterObjectSchemaStmt:
		case T_AlterEnumStmt:
		case T_AlterOwnerStmt:
			dt_renames_after_command(command);
			if (object->classId == RelationRelationId && object->objectSubId == 0)
				dt_partition_events_after_rename(object->objectId,
												 IsA(command->parsetree, AlterObjectSchemaStmt));
			break;
		default:
			break;
	}
}

/* Is it worth asking what the statement did? */
static bool
concerns_us(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_CreateTrigStmt:
			return dt_catalog_exists();
		case T_CreateSchemaStmt:
			return ((CreateSchemaStmt *) statement)->schemaElts != NIL && dt_catalog_exists();
		case T_CreateStmt:
		case T_CreateForeignTableStmt:
			return ((CreateStmt *) statement)->inhRelations != NIL && have_consumers();
		case T_AlterEnumStmt:
			return ((AlterEnumStmt *) statement)->oldVal != NULL && have_consumers();
		case T_AlterOwnerStmt:
			return ((AlterOwnerStmt *) statement)->objectType != OBJECT_SCHEMA && have_consumers();
		case T_RenameStmt:
		case T_AlterObjectSchemaStmt:
			return have_consumers();
		default:
			return false;
	}
}

static void
after_command(void)
{
	SPITupleTable *rows;

	SPI_connect();
	rows = fetch_event("SELECT command FROM pg_catalog.pg_event_trigger_ddl_commands()");
	for (uint64 i = 0; i < rows->numvals; i++)
		after_subcommand((CollectedCommand *) DatumGetPointer(event_value(rows, i, 1)));
	SPI_finish();
}

static void
forget_if_unguarded(Oid relid)
{
	if (dt_state_load(relid) != NULL && !dt_events_is_dynamic(relid))
	{
		dt_refresh_forget(relid);
		dt_scheduler_note_drop(relid);
	}
}

static void
after_drop_trigger(Oid relid, const char *trigger, bool cascaded)
{
	forget_if_unguarded(relid);
	if (!cascaded || strcmp(trigger, DT_ANCHOR_NAME) != 0 || !dt_events_is_dynamic(relid) ||
		OidIsValid(dt_anchor_find(relid)))
		return;
	ereport(NOTICE,
			errmsg("dynamic table \"%s\" keeps its rows", get_rel_name(relid)),
			errdetail("It can be refreshed again once all that its query names exists."));
}

/* Only names are left to tell whose trigger or rule it was.  InvalidOid if that is gone too. */
static Oid
table_of_dropped(SPITupleTable *rows, uint64 row)
{
	char *schema = TextDatumGetCString(event_value(rows, row, 4));
	char *table = TextDatumGetCString(event_value(rows, row, 5));

	return get_relname_relid(table, get_namespace_oid(schema, true));
}

/* Any object that the statement dropped is gone by now, whatever its place in the list. */
static void
after_drop(void)
{
	SPITupleTable *rows;
	bool dropped_schema = false;

	dt_capture_note_drops();
	SPI_connect();
	rows = fetch_event(
		"SELECT classid, objid, objsubid, address_names[1], address_names[2], "
		"address_names[3], original FROM pg_catalog.pg_event_trigger_dropped_objects() WHERE NOT is_temporary");
	for (uint64 i = 0; i < rows->numvals; i++)
	{
		Oid catalog = DatumGetObjectId(event_value(rows, i, 1));
		Oid object = DatumGetObjectId(event_value(rows, i, 2));

		if (catalog == RelationRelationId && DatumGetInt32(event_value(rows, i, 3)) == 0)
		{
			forget_if_unguarded(object);
			dt_capture_forget_source(object);
		}
		else if (catalog == RelationRelationId && get_rel_name(object) != NULL)
		{
			dt_capture_note_column_dropped(object,
										   (AttrNumber) DatumGetInt32(event_value(rows, i, 3)));

			/* A list of column aliases in the text goes by position. */
			dt_renames_follow(catalog, object);
		}
		else if (catalog == NamespaceRelationId)
			dropped_schema = true;
		else if (catalog == TriggerRelationId)
			after_drop_trigger(table_of_dropped(rows, i),
							   TextDatumGetCString(event_value(rows, i, 6)),
							   !DatumGetBool(event_value(rows, i, 7)));
		else if (catalog == RewriteRelationId &&
				 get_rel_namespace(table_of_dropped(rows, i)) == dt_catalog_namespace())
		{
			/* A stage's rule goes with any type that it holds; see base/hidden.c. */
			dt_stages_drop_unreadable(list_make1_oid(table_of_dropped(rows, i)));
		}
	}
	SPI_finish();
	if (dropped_schema)
		note_missing_schemas();
}

/*
 * While the extension and the library differ, other DDL goes through unseen, and
 * the scheduler catches up afterwards.  It would not find a restored table.
 */
static void
check_version(Node *statement)
{
	if (IsA(statement, AlterExtensionStmt))
	{
		dt_version_announce_change();
		dt_launcher_wake_at_commit();
	}
	else if (IsA(statement, CreateTrigStmt) &&
			 strcmp(NameListToString(((CreateTrigStmt *) statement)->funcname),
					DT_SCHEMA ".guard") == 0 &&
			 !IsBinaryUpgrade)
		dt_version_check(ERROR);
}

static void
at_start(Node *statement)
{
	List *passing_locks;

	dt_events_protect_own_relations(statement);
	dt_row_security_at_start(statement);
	passing_locks = dt_prelock_may_concern(statement) && have_consumers() ?
						dt_prelock_statement(statement) :
						NIL;
	if (dt_catalog_exists())
		dt_partition_events_at_start(statement);
	if (IsA(statement, AlterTableStmt) && have_consumers())
		dt_events_before_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, AlterDomainStmt) && have_consumers())
		dt_events_before_alter_domain((AlterDomainStmt *) statement);
	else if (IsA(statement, DropStmt) && have_consumers())
	{
		DropStmt *drop = (DropStmt *) statement;

		if (drop->removeType == OBJECT_TYPE || drop->removeType == OBJECT_DOMAIN)
			dt_events_before_drop_type(drop);
	}
	else if (IsA(statement, RefreshMatViewStmt))
		dt_matview_refresh_on_load((RefreshMatViewStmt *) statement);
	dt_locking_release_all(passing_locks);
}

static void
at_end(Node *statement)
{
	dt_row_security_at_end(statement);
	if (dt_catalog_exists())
		dt_partition_events_at_end(statement);

	/* An update brings definitions that no one has been watching. */
	if ((IsA(statement, AlterExtensionStmt) ||
		 (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_SCHEMA)) &&
		have_consumers())
		note_missing_schemas();
	if (IsA(statement, AlterTableStmt) && dt_catalog_exists())
		dt_events_keep_restore_trigger((AlterTableStmt *) statement);
	if (IsA(statement, AlterTableStmt) && have_consumers())
		dt_events_after_alter_table((AlterTableStmt *) statement);
	else if ((IsA(statement, CreateSubscriptionStmt) || IsA(statement, AlterSubscriptionStmt)) &&
			 have_consumers())
		dt_replication_unsubscribe();
	else if ((IsA(statement, CreatePublicationStmt) || IsA(statement, AlterPublicationStmt)) &&
			 have_consumers())
		dt_replication_follow_publications();
	else if (IsA(statement, AlterDomainStmt) && have_consumers())
		dt_events_after_alter_domain((AlterDomainStmt *) statement);
	else if (IsA(statement, ViewStmt) && ((ViewStmt *) statement)->replace && have_consumers())
		dt_events_after_replace_view((ViewStmt *) statement);
	else if (concerns_us(statement))
		after_command();
	dt_swaps_apply();
	if (dt_catalog_exists())
		dt_stream_follow_ddl(IsA(statement, RenameStmt) &&
							 ((RenameStmt *) statement)->renameType == OBJECT_SCHEMA);
}

PG_FUNCTION_INFO_V1(dt_sql_on_ddl);

Datum
dt_sql_on_ddl(PG_FUNCTION_ARGS)
{
	EventTriggerData *event;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function \"%s\" was not called by event trigger manager", "on_ddl"));
	event = (EventTriggerData *) fcinfo->context;
	if (dt_statement_is_own(event->parsetree))
	{
		if (strcmp(event->event, "ddl_command_end") == 0)
			dt_stream_follow_ddl(false);
		PG_RETURN_VOID();
	}
	check_version(event->parsetree);
	dt_scheduler_on_ddl(event);
	dt_restore_note_work();

	if (strcmp(event->event, "ddl_command_start") == 0)
		at_start(event->parsetree);
	else if (strcmp(event->event, "ddl_command_end") == 0)
		at_end(event->parsetree);
	else if (dt_catalog_exists())
	{
		dt_sync_follow_drops();
		if (have_consumers())
			after_drop();
	}
	PG_RETURN_VOID();
}
