/*
 * prelock.c
 *		Take the locks of a DDL statement before it starts, together with those that we add.
 *
 * DDL on a source makes us lock the dynamic tables that read it.  If those locks were
 * taken as they came up, the statement would hold the source while it waited for a
 * table, or the reverse, and deadlock with an application that uses both.  So all are
 * found first, and taken as one set (base/locking.c).
 *
 * A statement that concerns no dynamic table is left alone.  So is that of a user who
 * does not own the object: it is about to fail, and meanwhile must not get any lock.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/depend.h"
#include "base/locking.h"
#include "binding/dependents.h"
#include "binding/source_locks.h"
#include "catalog/privileges.h"
#include "catalog/streams.h"
#include "compat.h"
#include "ddl/events/events.h"
#include "ddl/events/prelock.h"

typedef struct Needs
{
	Node *statement;
	List *objects; /* the ObjectAddresses that it names, unless those are relations */
	List *held;	   /* the tables with streams that were locked exclusively before the statement */

	List *exclusive; /* relations, in AccessExclusiveLock */
	List *scanned;	 /* relations, in ShareLock */
	List *anchors;	 /* triggers that it drops */
	List *redefined; /* dynamic tables whose definitions change */
	List *unbound;	 /* likewise, and no refresh may be running */
	List *printed;	 /* those whose queries are printed */

	List *passing; /* the locks for the last of those */
} Needs;

static ObjectAddress *
make_address(Oid catalog, Oid object, int part)
{
	ObjectAddress *address = palloc(sizeof(ObjectAddress));

	ObjectAddressSubSet(*address, catalog, object, part);
	return address;
}

/* InvalidOid unless the user owns it. */
static Oid
find_owned(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	return dt_privilege_held(relid, GetUserId(), DT_PRIVILEGE_OWNERSHIP) ? relid : InvalidOid;
}

static List *
readers_of(Oid relid, int column)
{
	return dt_dependents_find(DT_DEPENDS_DIRECTLY, RelationRelationId, relid, column);
}

static List *
readers_of_column(List *relids, const char *column)
{
	List *tables = NIL;

	foreach_oid(relid, relids)
	{
		AttrNumber attnum = get_attnum(relid, column);

		if (attnum > 0)
			tables = list_concat_unique_oid(tables, readers_of(relid, attnum));
	}
	return tables;
}

/* The relations that have the type within a column. */
static List *
holders_of(Oid type)
{
	List *relids = NIL;

	foreach_oid(container, dt_depend_containing_types(type))
	{
		if (OidIsValid(get_typ_typrelid(container)))
			relids = lappend_oid(relids, get_typ_typrelid(container));
	}
	return relids;
}

static List *
only_dynamic(List *relids)
{
	List *tables = NIL;

	foreach_oid(relid, relids)
		if (dt_events_is_dynamic(relid))
			tables = lappend_oid(tables, relid);
	return tables;
}

/*
 * A stream has the columns of its table.  If we held that already, a reader of the stream may be
 * waiting for it.  In a set it is we who would back off, so the lock is then left for later.
 */
static List *
streams_on(const Needs *needs, List *relids)
{
	List *streams = NIL;

	foreach_oid(relid, list_difference_oid(relids, needs->held))
		streams = list_concat(streams, dt_streams_on(relid));
	return streams;
}

/* DROP */

/* PostgreSQL locks a table exclusively to drop its trigger, and so for an anchor. */
static void
note_dropped(Needs *needs, const ObjectAddress *object)
{
	Oid oid = object->objectId;
	Oid table = object->classId == TriggerRelationId ? dt_trigger_table(oid, DT_ANCHOR) :
													   InvalidOid;

	if (OidIsValid(table))
	{
		needs->anchors = lappend_oid(needs->anchors, oid);
		needs->exclusive = lappend_oid(needs->exclusive, table);
	}
	else if (object->classId == RelationRelationId && dt_events_can_be_source(oid))
		needs->exclusive = lappend_oid(needs->exclusive, oid);
}

static List *
add_new(List *objects, ObjectAddresses *seen, ObjectAddress *object)
{
	if (object_address_present(object, seen))
		return objects;
	add_exact_object_address(object, seen);
	return lappend(objects, object);
}

/* Notes the objects, and all that would go with them. */
static void
note_cascade(Needs *needs, List *objects)
{
	ObjectAddresses *seen = new_object_addresses();

	objects = list_copy(objects);
	for (int i = 0; i < list_length(objects); i++)
	{
		ObjectAddress *object = list_nth(objects, i);
		List *dependents = dt_depend_rows_on(object->classId, object->objectId);
		List *parents = dt_depend_rows_of(object->classId, object->objectId);

		CHECK_FOR_INTERRUPTS();
		note_dropped(needs, object);
		foreach_ptr(FormData_pg_depend, row, dependents)
			if (object->objectSubId == 0 || row->refobjsubid == object->objectSubId)
				objects =
					add_new(objects, seen, make_address(row->classid, row->objid, row->objsubid));

		/* A view goes with its rule. */
		foreach_ptr(FormData_pg_depend, row, parents)
			if (row->deptype == DEPENDENCY_INTERNAL && row->objsubid == object->objectSubId)
				objects = add_new(objects,
								  seen,
								  make_address(row->refclassid, row->refobjid, row->refobjsubid));
	}
	free_object_addresses(seen);
}

static bool
is_relation_kind(ObjectType kind)
{
	return kind == OBJECT_TABLE || kind == OBJECT_VIEW || kind == OBJECT_MATVIEW ||
		   kind == OBJECT_FOREIGN_TABLE;
}

static bool
need_for_dropping_relations(Needs *needs, const DropStmt *stmt)
{
	List *objects = NIL;
	List *streams;

	foreach_ptr(List, name, stmt->objects)
	{
		Oid relid = find_owned(makeRangeVarFromNameList(name));

		if (!OidIsValid(relid))
			continue;
		objects = lappend(objects, make_address(RelationRelationId, relid, 0));
		needs->exclusive = lappend_oid(needs->exclusive, relid);
		if (get_rel_relispartition(relid))
			needs->exclusive = list_concat(needs->exclusive,
										   list_truncate(get_partition_ancestors(relid), 1));
	}
	streams = streams_on(needs, needs->exclusive);
	needs->exclusive = list_concat(needs->exclusive, streams);
	if (stmt->behavior != DROP_CASCADE)
		return streams != NIL || only_dynamic(needs->exclusive) != NIL;

	/* A query that is being bound to them has no anchor yet. */
	note_cascade(needs, objects);
	return true;
}

/* A table that holds a dropped type may have yet to follow its query to another. */
static bool
need_for_dropping_objects(Needs *needs, const DropStmt *stmt)
{
	foreach_ptr(ObjectAddress, object, needs->objects)
		if (object->classId == TypeRelationId)
			needs->unbound = list_concat(needs->unbound,
										 only_dynamic(holders_of(object->objectId)));
	needs->exclusive = list_copy(needs->unbound);
	needs->printed = needs->unbound;
	if (stmt->behavior == DROP_CASCADE)
		note_cascade(needs, needs->objects);
	return needs->unbound != NIL || needs->anchors != NIL;
}

/* ALTER TABLE */

/*
 * A table's readers are locked out only if its column turns out to change, and if they are in the
 * way that is left to a refresh.  But a migration that replaces a type goes on to drop the old one.
 */
static void
need_for_replacing_type(Needs *needs, Oid type, List *tables)
{
	if (OidIsValid(get_element_type(type)))
		type = get_element_type(type);
	if (OidIsValid(type) && get_typtype(type) != TYPTYPE_BASE)
		needs->exclusive =
			list_concat(needs->exclusive,
						list_difference_oid(tables, list_difference_oid(tables, holders_of(type))));
}

/* A new type can pass from one dynamic table to the next. */
static void
need_for_retyping(Needs *needs, List *relids, const char *column)
{
	Oid relid = linitial_oid(relids);
	List *tables = readers_of_column(relids, column);

	needs->printed = list_concat(needs->printed, tables);
	for (int i = 0; i < list_length(tables); i++)
		tables = list_concat_unique_oid(tables, readers_of(list_nth_oid(tables, i), 0));
	needs->unbound = list_concat(needs->unbound, tables);
	if (tables != NIL)
		need_for_replacing_type(needs, get_atttype(relid, get_attnum(relid, column)), tables);
}

static void
need_for_dropping_column(Needs *needs, List *relids, const char *column)
{
	List *objects = NIL;

	foreach_oid(relid, relids)
		if (get_attnum(relid, column) > 0)
			objects = lappend(objects,
							  make_address(RelationRelationId, relid, get_attnum(relid, column)));
	note_cascade(needs, objects);
}

static bool
need_for_altering_table(Needs *needs, const AlterTableStmt *stmt)
{
	Oid relid = find_owned(stmt->relation);
	List *streams = NIL;

	if (!OidIsValid(relid))
		return false;
	foreach_node(AlterTableCmd, command, stmt->cmds)
	{
		if (command->subtype == AT_AlterColumnType)
			need_for_retyping(needs, dt_events_altered_relations(relid, stmt), command->name);
		else if (command->subtype == AT_DropColumn && command->behavior == DROP_CASCADE)
			need_for_dropping_column(needs,
									 dt_events_altered_relations(relid, stmt),
									 command->name);
	}
	foreach_oid(reshaped, dt_events_reshaped_relations(relid, stmt))
	{
		List *tables = dt_dependents_find(DT_DEPENDS_ON_CONTAINER,
										  TypeRelationId,
										  get_rel_type_id(reshaped),
										  0);

		needs->unbound = list_concat(needs->unbound, tables);
		needs->printed = list_concat(needs->printed, tables);
	}

	/* Whatever this statement does, a later one of the migration may change the columns. */
	if (AlterTableGetLockLevel(stmt->cmds) == AccessExclusiveLock)
		streams = streams_on(needs, list_make1_oid(relid));
	if (needs->unbound != NIL || needs->anchors != NIL)
		needs->exclusive = list_concat(dt_events_altered_relations(relid, stmt), needs->exclusive);
	else if (streams != NIL)
		needs->exclusive = list_make1_oid(relid);
	else
		return false;
	needs->exclusive = list_concat(needs->exclusive, streams);
	return true;
}

/* Renames */

static bool
need_for_renaming(Needs *needs, const RangeVar *name, const char *column)
{
	Oid relid = find_owned(name);
	List *streams;

	if (!dt_events_can_be_source(relid))
		return false;
	if (column == NULL)
	{
		needs->exclusive = list_make1_oid(relid);
		needs->redefined = dt_dependents_find(DT_DEPENDS_AS_SOURCE, RelationRelationId, relid, 0);
		return needs->redefined != NIL;
	}
	needs->exclusive = dt_dependents_inheritors(relid);
	needs->redefined = readers_of_column(needs->exclusive, column);
	needs->printed = dt_dependents_find(DT_DEPENDS_ON_NAME, RelationRelationId, relid, 0);
	streams = streams_on(needs, needs->exclusive);
	needs->exclusive = list_concat(needs->exclusive, streams);
	return needs->printed != NIL || streams != NIL;
}

/* ALTER DOMAIN */

static bool
checks_stored_values(const AlterDomainStmt *stmt)
{
	return stmt->subtype == 'O' || stmt->subtype == 'V' ||
		   (stmt->subtype == 'C' && !castNode(Constraint, stmt->def)->skip_validation);
}

static bool
need_for_checking_domain(Needs *needs)
{
	foreach_ptr(ObjectAddress, domain, needs->objects)
	{
		foreach_oid(holder, holders_of(domain->objectId))
			if (get_rel_relkind(holder) == RELKIND_RELATION)
				needs->scanned = lappend_oid(needs->scanned, holder);
		needs->redefined =
			dt_dependents_find(DT_DEPENDS_ON_CONTAINER, TypeRelationId, domain->objectId, 0);
	}
	return needs->redefined != NIL || only_dynamic(needs->scanned) != NIL;
}

/* Any statement */

bool
dt_prelock_may_concern(const Node *statement)
{
	return IsA(statement, DropStmt) || IsA(statement, AlterTableStmt) ||
		   IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt) ||
		   IsA(statement, AlterDomainStmt);
}

/* Returns false if the statement is to be left alone. */
static bool
find_needs(Needs *needs)
{
	Node *statement = needs->statement;
	RenameStmt *rename = (RenameStmt *) statement;
	AlterObjectSchemaStmt *move = (AlterObjectSchemaStmt *) statement;
	DropStmt *drop = (DropStmt *) statement;

	switch (nodeTag(statement))
	{
		case T_DropStmt:
			return is_relation_kind(drop->removeType) ? need_for_dropping_relations(needs, drop) :
														need_for_dropping_objects(needs, drop);
		case T_AlterTableStmt:
			return need_for_altering_table(needs, (AlterTableStmt *) statement);
		case T_RenameStmt:
			return (is_relation_kind(rename->renameType) || rename->renameType == OBJECT_COLUMN) &&
				   need_for_renaming(needs, rename->relation, rename->subname);
		case T_AlterObjectSchemaStmt:
			return is_relation_kind(move->objectType) &&
				   need_for_renaming(needs, move->relation, NULL);
		case T_AlterDomainStmt:
			return need_for_checking_domain(needs);
		default:
			return false;
	}
}

static List *
find_locks(void *arg)
{
	Needs *needs = arg;
	List *locks;

	*needs = (Needs){needs->statement, needs->objects, needs->held};
	if (!find_needs(needs))
		return NIL;

	/* Those that the statement takes anyway come first, so that it queues as it would. */
	locks = dt_locking_add_relations(NIL, needs->exclusive, AccessExclusiveLock);
	locks = dt_locking_add_relations(locks, needs->scanned, ShareLock);
	foreach_oid(anchor, needs->anchors)
		locks = dt_locking_add_object(locks, TriggerRelationId, anchor, 0, AccessExclusiveLock);
	locks = dt_locking_add_tables(locks, DT_LOCK_REFRESH, needs->unbound);
	locks = dt_locking_add_tables(locks,
								  DT_LOCK_DEFINITION,
								  list_concat_copy(needs->unbound, needs->redefined));
	needs->passing = dt_source_locks_add(NIL, needs->printed);
	return list_concat(locks, needs->passing);
}

typedef struct Lookup
{
	ObjectType kind;
	Node *name;
	ObjectAddress address;
} Lookup;

static void
look_up_owned(void *arg)
{
	Lookup *lookup = arg;
	Relation rel;

	lookup->address = get_object_address(lookup->kind, lookup->name, &rel, AccessShareLock, false);
	check_object_ownership(GetUserId(), lookup->kind, lookup->address, lookup->name, rel);
	if (rel != NULL)
		relation_close(rel, NoLock);
}

/* Any error is for the statement to report. */
static List *
add_if_owned(List *objects, ObjectType kind, Node *name)
{
	Lookup lookup = {kind, name};
	ErrorData *error = dt_attempt_without_effect(look_up_owned, &lookup);

	if (error != NULL && dt_attempt_is_transient(error))
		ReThrowError(error);
	if (error != NULL)
		return objects;
	return lappend(objects, make_address(lookup.address.classId, lookup.address.objectId, 0));
}

static bool
can_reach_queries(const DropStmt *stmt)
{
	switch (stmt->removeType)
	{
		case OBJECT_DOMAIN:
		case OBJECT_TYPE:
			return true;
		case OBJECT_AGGREGATE:
		case OBJECT_COLLATION:
		case OBJECT_FUNCTION:
		case OBJECT_OPERATOR:
		case OBJECT_ROUTINE:
		case OBJECT_SCHEMA:
		case OBJECT_SEQUENCE:
		case OBJECT_TSCONFIGURATION:
		case OBJECT_TSDICTIONARY:
			return stmt->behavior == DROP_CASCADE;
		default:
			return false;
	}
}

List *
dt_prelock_statement(Node *statement)
{
	Needs needs = {statement, .held = dt_streams_locked_tables()};
	DropStmt *drop = (DropStmt *) statement;
	AlterDomainStmt *domain = (AlterDomainStmt *) statement;

	if (IsA(statement, DropStmt) && can_reach_queries(drop))
	{
		foreach_ptr(Node, name, drop->objects)
			needs.objects = add_if_owned(needs.objects, drop->removeType, name);
	}
	else if (IsA(statement, AlterDomainStmt) && checks_stored_values(domain))
		needs.objects =
			add_if_owned(NIL, OBJECT_DOMAIN, (Node *) makeTypeNameFromNameList(domain->typeName));
	(void) dt_locking_acquire_found(find_locks, &needs);
	return needs.passing;
}
