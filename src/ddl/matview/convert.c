/*
 * convert.c
 *		Turn a materialized view into a dynamic table.
 *
 * A materialized view is stored as a table is, and differs by its relkind and its rule.
 * So we change those two, under AccessExclusiveLock, as CREATE RULE did in the other
 * direction until PostgreSQL 15.  The relation keeps its OID and its row type, and with
 * them all that is attached to it or depends on it.  A new table could not take the place
 * of a row type whose OID is in stored values.
 *
 * The rules, policies and functions that name the view have its former relkind in their
 * range tables.  AcquireRewriteLocks() corrects that whenever one of them is used.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_rewrite.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/contention.h"
#include "base/locking.h"
#include "base/relation.h"
#include "base/statement.h"
#include "binding/binding.h"
#include "binding/source_locks.h"
#include "capture/capture.h"
#include "catalog/custom_settings.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/compile.h"
#include "ddl/commands/options.h"
#include "ddl/matview/describe.h"
#include "ddl/matview/matview.h"
#include "ddl/matview/upstream.h"
#include "refresh/indexes.h"
#include "refresh/redact.h"
#include "refresh/refresh.h"
#include "scheduler/on_ddl.h"

static void
check_target(Oid relid)
{
	char *name = dt_relation_check_exists(relid);

	if (get_rel_relkind(relid) != RELKIND_MATVIEW)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a materialized view", name),
				dt_state_load(relid) != NULL ? errdetail("It is a dynamic table already.") : 0);
	if (!dt_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_MATVIEW, name);
}

/* To wait for a source while holding the view would keep its readers out, or deadlock with DDL. */
static List *
find_locks(void *arg)
{
	Oid relid = *(Oid *) arg;
	List *locks = dt_locking_add_relations(NIL, list_make1_oid(relid), AccessExclusiveLock);

	return dt_source_locks_add(dt_source_locks_add_for_view(locks, relid),
							   dt_state_consumers(relid));
}

/*
 * A refresh writes the difference to the rows that its snapshot sees.  Those of a transaction's
 * snapshot are not the view's if REFRESH MATERIALIZED VIEW CONCURRENTLY has run since.
 */
static void
check_rows_are_current(Relation view)
{
	Snapshot ours = RegisterSnapshot(GetTransactionSnapshot());
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *row = table_slot_create(view, NULL);
	TableScanDesc scan = table_beginscan(view, SnapshotAny, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		if (table_tuple_satisfies_snapshot(view, row, ours) !=
			table_tuple_satisfies_snapshot(view, row, latest))
			ereport(
				ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg(
					"could not serialize access due to a concurrent refresh of materialized view \"%s\"",
					RelationGetRelationName(view)),
				errhint("Retry the transaction."));
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	UnregisterSnapshot(latest);
	UnregisterSnapshot(ours);
}

static void
apply_options(DtDefinition *definition, const char *target_lag, const char *refresh_mode)
{
	DtCommand *command = dt_command_make(NULL);

	command->kind = DT_COMMAND_CREATE;
	if (target_lag != NULL)
		dt_command_add_option(command, "target_lag", target_lag, -1);
	dt_command_add_option(command, "refresh_mode", refresh_mode, -1);
	dt_options_apply(command, definition);
}

/* What is harmless for a materialized view, and not for a table. */
static void
warn_of_new_effects(Relation rel)
{
	const char *name = RelationGetRelationName(rel);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(RelationGetRelid(rel)));
	bool isnull;
	Datum datum = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &isnull);
	Acl *acl = isnull ? make_empty_acl() : DatumGetAclP(datum);
	PublicationDesc published;

	for (int i = 0; i < ACL_NUM(acl); i++)
	{
		const AclItem *grant = &ACL_DAT(acl)[i];

		if (!(ACLITEM_GET_PRIVS(*grant) & ACL_TRIGGER) ||
			has_privs_of_role(grant->ai_grantee, rel->rd_rel->relowner))
			continue;
		ereport(WARNING,
				errmsg("other roles can now create triggers on \"%s\"", name),
				errdetail("A trigger on a dynamic table runs as the table's owner."),
				errhint("Revoke TRIGGER from the roles that you do not trust."));
		break;
	}

	RelationBuildPublicationDesc(rel, &published);
	if (published.pubactions.pubinsert)
		ereport(WARNING,
				errmsg("\"%s\" is now part of a publication", name),
				errdetail("A subscriber stops at its changes until it has a table of that name."),
				errhint(
					"Convert the subscriber's materialized view too, or create the table there."));
}

static void
change_to_table(Oid relid)
{
	ObjectAddress rule = {RewriteRelationId, get_rewrite_oid(relid, ViewSelectRuleName, false), 0};
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	((Form_pg_class) GETSTRUCT(tuple))->relkind = RELKIND_RELATION;
	((Form_pg_class) GETSTRUCT(tuple))->relhasrules = false;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);

	/* As a part of the view, the rule could not be dropped by itself. */
	deleteDependencyRecordsForClass(rule.classId,
									rule.objectId,
									RelationRelationId,
									DEPENDENCY_INTERNAL);
	CommandCounterIncrement();
	performDeletion(&rule, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	InvokeObjectPostAlterHook(RelationRelationId, relid, 0);
	CommandCounterIncrement();
}

/* The dynamic tables that read the view were recomputed, and can now follow its changes. */

typedef struct Consumer
{
	Oid relid;
	Oid forbidden; /* a source that its owner may not capture */
} Consumer;

static void
replan_consumer(void *arg)
{
	Consumer *consumer = arg;
	bool redacts = dt_redact_is_needed(consumer->relid, GetUserId());
	DtDefinition *definition = dt_definition_load(consumer->relid);
	DtSavedUser saved;
	DtPlan *plan;

	if (definition == NULL)
		return;
	dt_settings_enter(definition, &saved);
	if (redacts)
		dt_settings_silence();
	plan = dt_compile(dt_binding_peek(definition), definition->refresh_mode);
	foreach_ptr(DtSource, source, plan->sources)
	{
		if (!dt_capture_is_permitted(source))
			consumer->forbidden = source->relid;
	}

	/* Whoever has the lock may be waiting for the view.  The next refresh does the same. */
	if (!OidIsValid(consumer->forbidden) && dt_state_lock(consumer->relid, false))
		(void) dt_refresh_define(consumer->relid);
	dt_settings_leave(&saved);
}

static void
replan_consumers(Oid relid)
{
	List *consumers = dt_state_consumers(relid);

	foreach_oid(table, consumers)
	{
		Consumer consumer = {table};

		/* One that fails here was failing before. */
		(void) dt_attempt_unless_transient(replan_consumer, &consumer);
		if (OidIsValid(consumer.forbidden))
			ereport(
				ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot convert materialized view \"%s\"", get_rel_name(relid)),
				errdetail(
					"Dynamic table \"%s\" would become incremental, and its owner lacks the TRIGGER privilege on \"%s\".",
					get_rel_name(table),
					get_rel_name(consumer.forbidden)),
				errhint("Grant it to role \"%s\", or give that table REFRESH_MODE = FULL.",
						GetUserNameFromId(dt_relation_owner(table), false)));
	}
}

/* Would a refresh meet a materialized view that is not populated? */
static bool
reads_unpopulated(Oid table)
{
	List *upstream = dt_matview_upstream(table);

	foreach_oid(relid, upstream)
	{
		HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
		Form_pg_class form = tuple != NULL ? (Form_pg_class) GETSTRUCT(tuple) : NULL;

		if (form != NULL && form->relkind == RELKIND_MATVIEW && !form->relispopulated)
			return true;
	}
	return false;
}

static void
add_capture(void *relid)
{
	dt_refresh_prepare_capture(*(Oid *) relid);
}

static void
add_capture_and_refresh(void *relid)
{
	(void) dt_refresh_run(list_make1_oid(*(Oid *) relid), DT_TRIGGER_CREATION, false);
}

/*
 * We keep the table's readers out, and adding capture keeps its sources' writers out.
 * A later refresh can do this work without either, and until then the view's rows serve.
 */
static void
start_table(Oid relid, bool refreshes)
{
	if (!dt_contention_attempt(refreshes ? add_capture_and_refresh : add_capture, &relid) &&
		refreshes)
		ereport(NOTICE,
				errmsg("dynamic table \"%s\" keeps the view's rows until its first refresh",
					   get_rel_name(relid)),
				errdetail("Refreshing it now would have kept other sessions waiting."));
}

void
dt_matview_convert(Oid relid, const char *target_lag, const char *refresh_mode)
{
	DtState state = {relid, .rebuild_reason = "the table was converted from a materialized view"};
	DtDefinition *definition;
	Relation view;
	Query *query;
	DtPlan *plan;

	/* Check first too, so that a stranger cannot queue for the lock. */
	check_target(relid);
	(void) dt_locking_acquire_found(find_locks, &relid);
	check_target(relid);

	view = relation_open(relid, NoLock);
	CheckTableNotInUse(view, "convert");
	definition = dt_matview_describe(view, &query);
	apply_options(definition, target_lag, refresh_mode);
	if (IsolationUsesXactSnapshot())
		check_rows_are_current(view);
	state.initialized = RelationIsPopulated(view);

	change_to_table(relid);
	dt_definition_store(definition);
	dt_custom_settings_store(definition);
	dt_binding_store(relid, query);
	dt_state_store(&state);
	plan = dt_refresh_define(relid);
	replan_consumers(relid);
	warn_of_new_effects(view);
	relation_close(view, NoLock);

	/* This changes nothing, but fires the event triggers by which clients reload the schema. */
	dt_statement_alter_columns(relid, list_make1(dt_statement_command(AT_DropOids, NULL, NULL)));

	if (dt_indexes_are_cheap(relid))
		dt_indexes_provide(relid, plan);

	/* Without a lag, its rows are to change only on request. */
	start_table(relid, target_lag != NULL && state.initialized && !reads_unpopulated(relid));
	dt_scheduler_note_change(relid);
}
