/*
 * renames.c
 *		Follow the objects of a query to their new names.
 *
 * dbt renames many sources at once, and a rename holds its relation
 * exclusively.  So none of it waits for another source or for a refresh.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "base/attempt.h"
#include "base/depend.h"
#include "base/locking.h"
#include "base/statement.h"
#include "binding/binding.h"
#include "binding/dependents.h"
#include "binding/event_time.h"
#include "binding/names.h"
#include "binding/trust.h"
#include "catalog/settings.h"
#include "compat.h"
#include "ddl/commands/freeze.h"
#include "ddl/events/renames.h"
#include "ddl/events/swaps.h"
#include "snowflake/snowflake.h"

void
dt_renames_follow(Oid catalog, Oid object)
{
	List *relids = dt_dependents_find(DT_DEPENDS_ON_NAME, catalog, object, 0);

	foreach_oid(relid, relids)
		dt_binding_follow(relid, false);
}

static void
follow_event_times(Oid relid, const ObjectAddress *column, const char *old_name)
{
	DtDefinition *definition = dt_definition_load(relid);
	char *new_name = get_attname(column->objectId, (AttrNumber) column->objectSubId, false);

	if (definition == NULL ||
		!dt_event_time_rename(definition, column->objectId, old_name, new_name))
		return;
	dt_definition_lock(relid);
	definition = dt_definition_load(relid);
	if (definition != NULL &&
		dt_event_time_rename(definition, column->objectId, old_name, new_name))
		dt_definition_store(definition);
}

/* Waits for the sources, and notes the names given up.  "part" is as in swaps.h. */
static void
follow_object(const ObjectAddress *object, const char *part)
{
	List *relids = dt_dependents_find(DT_DEPENDS_ON_NAME, object->classId, object->objectId, 0);

	foreach_oid(relid, relids)
	{
		DtDefinition *before = dt_definition_load(relid);

		dt_binding_follow(relid, true);
		if (part != NULL && object->classId == RelationRelationId)
			follow_event_times(relid, object, part);
		if (before != NULL)
			dt_swaps_note_object(before, object, part);
	}
}

/* Returns whether the text has the source in a FROM clause. */
static bool
follow_source(Oid relid, Oid source, const RangeVar *old, const RangeVar *new)
{
	DtDefinition *definition = dt_definition_load(relid);
	List *sources = definition != NULL ? dt_names_sources(definition) : NIL;
	bool found = false;

	for (int position = 1; position <= list_length(sources); position++)
	{
		if (!dt_names_equal(list_nth(sources, position - 1), old))
			continue;
		dt_names_change(definition, position, new, true);
		dt_swaps_note_source(definition, position, source, old);
		found = true;
	}
	if (!found)
		return false;

	dt_definition_store(definition);
	ereport(NOTICE,
			errmsg("dynamic table \"%s\" follows \"%s.%s\" to its new name \"%s.%s\"",
				   get_rel_name(relid),
				   old->schemaname,
				   old->relname,
				   new->schemaname,
				   new->relname));
	return true;
}

static List *
tables_reading(Oid source)
{
	return dt_dependents_find(DT_DEPENDS_AS_SOURCE, RelationRelationId, source, 0);
}

/* NULL stands for the part of the name that has stayed the same. */
static void
follow_relation(Oid source, char *old_schema, char *old_name)
{
	List *dependents = tables_reading(source);
	RangeVar *new = dt_statement_name(source);
	RangeVar *old = makeRangeVar(old_schema != NULL ? old_schema : new->schemaname,
								 old_name != NULL ? old_name : new->relname,
								 -1);
	List *others = dt_dependents_find(DT_DEPENDS_ON_NAME, RelationRelationId, source, 0);

	if (dt_names_equal(old, new))
		return;
	dt_locking_acquire(DT_LOCK_DEFINITION, dependents, NIL);
	foreach_oid(dependent, dependents)
	{
		if (follow_source(dependent, source, old, new))
			others = list_delete_oid(others, dependent);
	}

	/* These may name it as a type, or in a constant. */
	foreach_oid(other, others)
		dt_binding_follow(other, false);
}

static void
follow_schema(Oid namespace, char *old_schema)
{
	List *relations = dt_depend_dependents(NamespaceRelationId, namespace, RelationRelationId);

	foreach_oid(relation, relations)
	{
		if (tables_reading(relation) != NIL)
			follow_relation(relation, old_schema, NULL);
	}
	follow_object(&(ObjectAddress){NamespaceRelationId, namespace, 0}, NULL);
}

typedef struct Renaming
{
	const DtDefinition *definition;
	const RenameStmt *statement;
	char *text;
} Renaming;

static void
edit_snowflake_text(void *arg)
{
	Renaming *renaming = arg;
	Relation rel = table_open(renaming->definition->relid, NoLock);

	renaming->text = dt_snowflake_rename_column(renaming->text,
												rel,
												renaming->statement->subname,
												renaming->statement->newname);
	table_close(rel, NoLock);
}

/* That translates the text, which must not run anyone's code. */
static void
edit_as_owner(void *arg)
{
	const DtDefinition *definition = ((Renaming *) arg)->definition;
	DtSavedUser user;

	dt_settings_enter_for_builtins(definition, &user);
	dt_trust_forbid_execution(definition->relid, edit_snowflake_text, arg);
	dt_settings_leave(&user);
}

/* A text that cannot be translated any more stays as it is. */
static void
rename_in(char **expressions, DtDialect dialect, Renaming renaming)
{
	const RenameStmt *rename = renaming.statement;

	renaming.text = *expressions;
	if (dialect == DT_DIALECT_POSTGRESQL)
		renaming.text = dt_names_rename_column(renaming.text, rename->subname, rename->newname);
	else if (renaming.text != NULL)
		(void) dt_attempt_unless_transient(edit_as_owner, &renaming);
	*expressions = renaming.text;
}

static void
rename_in_condition(DtCondition *condition, Renaming renaming)
{
	rename_in(&condition->text, condition->dialect, renaming);
	rename_in(&condition->sql, DT_DIALECT_POSTGRESQL, renaming);
}

/* The rename has locked the table against any other change. */
static void
follow_own_column(Oid relid, const RenameStmt *rename)
{
	DtDefinition *definition = dt_definition_load(relid);
	Renaming renaming = {definition, rename};

	if (definition == NULL)
		return;
	rename_in(&definition->cluster_by, definition->dialect, renaming);
	if (definition->partitioning.column != NULL &&
		strcmp(definition->partitioning.column, rename->subname) == 0)
		definition->partitioning.column = rename->newname;
	rename_in_condition(&definition->frozen, renaming);
	foreach_ptr(DtExpectation, expectation, definition->expectations)
		rename_in_condition(&expectation->check, renaming);
	dt_definition_store(definition);
}

void
dt_renames_after_command(const CollectedCommand *command)
{
	const ObjectAddress *object = &command->d.simple.address;
	RenameStmt *rename = IsA(command->parsetree, RenameStmt) ? (RenameStmt *) command->parsetree :
															   NULL;
	bool is_relation = object->classId == RelationRelationId && object->objectSubId == 0;
	bool is_column = rename != NULL && object->classId == RelationRelationId && !is_relation;

	/* RENAME ATTRIBUTE can name a table's column too. */
	if (is_column)
		follow_own_column(object->objectId, rename);

	if (rename != NULL && object->classId == NamespaceRelationId)
		follow_schema(object->objectId, rename->subname);
	else if (rename != NULL && is_relation && rename->relation != NULL)
		follow_relation(object->objectId, NULL, rename->relation->relname);
	else if (IsA(command->parsetree, AlterObjectSchemaStmt) && is_relation)
		follow_relation(object->objectId,
						get_namespace_name(command->d.simple.secondaryObject.objectId),
						NULL);
	else if (IsA(command->parsetree, AlterEnumStmt))
		follow_object(object, ((AlterEnumStmt *) command->parsetree)->oldVal);
	else
		follow_object(object, is_column ? rename->subname : NULL);

	if (IsA(command->parsetree, AlterEnumStmt))
		dt_freeze_check_rename(object->objectId);
	else if (rename != NULL && rename->renameType == OBJECT_ATTRIBUTE)
		dt_freeze_check_rename(get_rel_type_id(object->objectId));
}
