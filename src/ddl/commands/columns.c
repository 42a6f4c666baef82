/*
 * columns.c
 *		Give a table the columns of its query.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "commands/comment.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_type.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "base/attempt.h"
#include "base/depend.h"
#include "base/statement.h"
#include "binding/coerce.h"
#include "binding/hints.h"
#include "compat.h"
#include "ddl/commands/columns.h"
#include "ddl/commands/rebind.h"
#include "ddl/commands/release.h"
#include "refresh/reshape.h"

/* What a dropped column hands on to a new one of its name. */
typedef struct FormerColumn
{
	char *name;
	char *comment;
	Acl *privileges;
	bool not_null;
} FormerColumn;

/* An index or constraint that goes with a dropped column. */
typedef struct FormerObject
{
	ObjectAddress address;
	char *description;
	char *statement;
} FormerObject;

static ColumnDef *
derive_column(ParseState *pstate, TargetEntry *target, const DtColumn *declared)
{
	char *name = declared != NULL ? declared->name : target->resname;
	Node *value = (Node *) makeVarFromTargetEntry(1, target);
	Oid type = exprType(value);
	int32 typmod = exprTypmod(value);

	if (declared != NULL && declared->type != NULL)
	{
		ErrorContextCallback hints = {error_context_stack,
									  dt_hints_callback,
									  unconstify(char *, pstate->p_sourcetext)};
		ParseCallbackState position;

		error_context_stack = &hints;
		typenameTypeIdAndMod(pstate, declared->type, &type, &typmod);
		error_context_stack = hints.previous;
		setup_parser_errposition_callback(&position, pstate, declared->location);
		value = dt_coerce_value(value, name, type, typmod);
		cancel_parser_errposition_callback(&position);
	}
	if (type_is_collatable(type) && !OidIsValid(exprCollation(value)))
		ereport(ERROR,
				errcode(ERRCODE_INDETERMINATE_COLLATION),
				errmsg("could not determine which collation to use for column \"%s\"", name),
				errhint("Use the COLLATE clause to set the collation explicitly."));
	return makeColumnDef(name, type, typmod, exprCollation(value));
}

static bool
has_column(List *columns, const char *name)
{
	foreach_node(ColumnDef, column, columns)
	{
		if (strcmp(column->colname, name) == 0)
			return true;
	}
	return false;
}

static int
output_location(const DtCommand *command, TargetEntry *target)
{
	int location = exprLocation((Node *) target->expr);

	return command->translation != NULL ? dt_snowflake_location(command->translation, location) :
										  location;
}

List *
dt_columns_derive(const DtCommand *command)
{
	ParseState *pstate = make_parsestate(NULL);
	int ncolumns = count_nonjunk_tlist_entries(command->query->targetList);
	char *name = linitial_node(RangeVar, command->names)->relname;
	List *columns = NIL;

	pstate->p_sourcetext = command->source;
	if (ncolumns == 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("dynamic table \"%s\" must have at least one column", name));
	if (list_length(command->columns) > ncolumns)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("too many column names were specified"),
				errdetail_plural("The query has %d column.",
								 "The query has %d columns.",
								 ncolumns,
								 ncolumns),
				parser_errposition(pstate,
								   ((DtColumn *) list_nth(command->columns, ncolumns))->location));

	for (int i = 0; i < ncolumns; i++)
	{
		DtColumn *declared = i < list_length(command->columns) ? list_nth(command->columns, i) :
																 NULL;
		TargetEntry *target = list_nth(command->query->targetList, i);
		ColumnDef *column = derive_column(pstate, target, declared);

		if (has_column(columns, column->colname))
			ereport(ERROR,
					errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" specified more than once", column->colname),
					errhint("Give each column its own name, with AS or in a column list."),
					parser_errposition(pstate,
									   declared != NULL ? declared->location :
														  output_location(command, target)));
		columns = lappend(columns, column);
	}
	free_parsestate(pstate);
	return columns;
}

static bool
is_same_column(Form_pg_attribute attribute, const ColumnDef *column)
{
	return strcmp(NameStr(attribute->attname), column->colname) == 0 &&
		   attribute->atttypid == column->typeName->typeOid &&
		   attribute->atttypmod == column->typeName->typemod &&
		   attribute->attcollation == column->collOid;
}

/* Returns the length of the common prefix, and the numbers of the table's columns after it. */
static int
compare_columns(Oid relid, List *columns, List **surplus)
{
	Relation rel = table_open(relid, NoLock);
	int common = 0;

	*surplus = NIL;
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), i);

		if (attribute->attisdropped)
			continue;
		if (*surplus == NIL && common < list_length(columns) &&
			is_same_column(attribute, list_nth(columns, common)))
			common++;
		else
			*surplus = lappend_int(*surplus, attribute->attnum);
	}
	table_close(rel, NoLock);
	return common;
}

bool
dt_columns_match(Oid relid, List *columns)
{
	List *surplus;

	return compare_columns(relid, columns, &surplus) == list_length(columns) && surplus == NIL;
}

/* Keeping what belongs to a dropped column */

static FormerColumn *
remember_column(Oid relid, AttrNumber attnum)
{
	HeapTuple tuple = SearchSysCacheAttNum(relid, attnum);
	FormerColumn *former = palloc0(sizeof(FormerColumn));
	Datum privileges;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for attribute %d of relation %u", attnum, relid);
	former->name = pstrdup(NameStr(((Form_pg_attribute) GETSTRUCT(tuple))->attname));
	former->not_null = ((Form_pg_attribute) GETSTRUCT(tuple))->attnotnull;
	former->comment = GetComment(relid, RelationRelationId, attnum);
	privileges = SysCacheGetAttr(ATTNUM, tuple, Anum_pg_attribute_attacl, &isnull);
	if (!isnull)
		former->privileges = DatumGetAclPCopy(privileges);
	ReleaseSysCache(tuple);
	return former;
}

/* GRANT could not keep the grantors, so the list is stored as it was. */
static void
restore_privileges(Relation rel, AttrNumber attnum, Acl *privileges)
{
	Relation catalog = table_open(AttributeRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopyAttNum(RelationGetRelid(rel), attnum);
	int column = Anum_pg_attribute_attacl;
	Datum value = PointerGetDatum(privileges);
	bool isnull = false;
	Oid *roles;
	int nroles = aclmembers(privileges, &roles);

	tuple =
		heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &value, &isnull);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	updateAclDependencies(RelationRelationId,
						  RelationGetRelid(rel),
						  attnum,
						  rel->rd_rel->relowner,
						  0,
						  NULL,
						  nroles,
						  roles);
	CommandCounterIncrement();
}

static void
restore_column(Oid relid, const FormerColumn *former)
{
	AttrNumber attnum = get_attnum(relid, former->name);

	if (attnum == InvalidAttrNumber)
		return;
	if (former->privileges != NULL)
	{
		Relation rel = table_open(relid, NoLock);

		restore_privileges(rel, attnum, former->privileges);
		table_close(rel, NoLock);
	}
	CreateComments(relid, RelationRelationId, attnum, former->comment);
	if (former->not_null)
		dt_statement_alter_table(relid,
								 list_make1(
									 dt_statement_command(AT_SetNotNull, former->name, NULL)));
}

/* NULL for what is not ours to create again, or comes back in another way. */
static FormerObject *
remember_object(Oid relid, Oid catalog, Oid oid)
{
	FormerObject *former = palloc0(sizeof(FormerObject));

	ObjectAddressSet(former->address, catalog, oid);
	if (catalog == RelationRelationId && get_rel_relkind(oid) == RELKIND_INDEX &&
		!OidIsValid(get_index_constraint(oid)))
	{
		former->description = psprintf("index \"%s\"", get_rel_name(oid));
		former->statement = pg_get_indexdef_string(oid);
	}
	else if (catalog == ConstraintRelationId)
	{
		HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(oid));
		Form_pg_constraint constraint;

		if (!HeapTupleIsValid(tuple))
			elog(ERROR, "cache lookup failed for constraint %u", oid);
		constraint = (Form_pg_constraint) GETSTRUCT(tuple);
		former->description = psprintf("constraint \"%s\"", NameStr(constraint->conname));
		if (constraint->conrelid == relid && constraint->contype != CONSTRAINT_NOTNULL)
			former->statement = pg_get_constraintdef_command(oid);
		ReleaseSysCache(tuple);
	}
	return former->statement != NULL ? former : NULL;
}

static bool
is_remembered(List *objects, Oid catalog, Oid oid)
{
	foreach_ptr(FormerObject, former, objects)
	{
		if (former->address.classId == catalog && former->address.objectId == oid)
			return true;
	}
	return false;
}

/* The indexes and constraints on any of the columns. */
static List *
remember_objects(Oid relid, List *attnums)
{
	List *dependencies = dt_depend_rows_on(RelationRelationId, relid);
	List *objects = NIL;
	ListCell *cell;

	foreach(cell, dependencies)
	{
		Form_pg_depend dependency = lfirst(cell);
		FormerObject *former;

		if (!list_member_int(attnums, dependency->refobjsubid) ||
			is_remembered(objects, dependency->classid, dependency->objid))
			continue;
		former = remember_object(relid, dependency->classid, dependency->objid);
		if (former != NULL)
			objects = lappend(objects, former);
	}
	return objects;
}

static void
run_statement(void *text)
{
	dt_statement_run_text(text);
}

static void
restore_object(Oid relid, const FormerObject *former)
{
	ErrorData *error = dt_attempt_unless_transient(run_statement, former->statement);

	if (error != NULL)
		ereport(NOTICE,
				errmsg("%s does not fit the new columns of dynamic table \"%s\" and was dropped",
					   former->description,
					   get_rel_name(relid)),
				errdetail("Creating it again failed: %s.", error->message));
}

/* Replacing the columns */

void
dt_columns_replace(Oid relid, List *columns, List *views)
{
	List *policies = dt_release_policies(relid);
	char *reason = psprintf("columns of dynamic table \"%s\" were replaced", get_rel_name(relid));
	List *surplus;
	int common = compare_columns(relid, columns, &surplus);
	List *former_objects = remember_objects(relid, surplus);
	List *former_columns = NIL;
	List *commands = NIL;
	ListCell *cell;

	foreach(cell, surplus)
	{
		FormerColumn *former = remember_column(relid, lfirst_int(cell));

		former_columns = lappend(former_columns, former);
		dt_reshape_release_column(relid, lfirst_int(cell), reason);
		commands = lappend(commands, dt_statement_command(AT_DropColumn, former->name, NULL));
	}
	for_each_from(cell, columns, common)
		commands = lappend(commands, dt_statement_command(AT_AddColumn, NULL, lfirst(cell)));
	dt_statement_alter_columns(relid, commands);

	foreach(cell, former_columns)
		restore_column(relid, lfirst(cell));
	foreach(cell, former_objects)
		restore_object(relid, lfirst(cell));
	dt_rebind_dependents(relid);
	dt_release_restore(relid, list_concat(policies, views));
}

void
dt_columns_store_not_null(Oid relid, List *declared, bool not_null)
{
	Relation rel = table_open(relid, NoLock);
	Bitmapset *keys = bms_union(RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_PRIMARY_KEY),
								RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_IDENTITY_KEY));
	List *commands = NIL;

	foreach_ptr(DtColumn, column, declared)
	{
		AttrNumber attnum = get_attnum(relid, column->name);

		if (column->not_null == not_null &&
			TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attnotnull != not_null &&
			!bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, keys))
			commands = lappend(commands,
							   dt_statement_command(not_null ? AT_SetNotNull : AT_DropNotNull,
													column->name,
													NULL));
	}
	table_close(rel, NoLock);
	dt_statement_alter_columns(relid, commands);
}

List *
dt_columns_describe(const DtDefinition *definition)
{
	Relation rel = table_open(definition->relid, AccessShareLock);
	List *columns = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), i);
		DtColumn *column;

		if (attribute->attisdropped)
			continue;
		column = palloc0(sizeof(DtColumn));
		columns = lappend(columns, column);
		column->name = pstrdup(NameStr(attribute->attname));
		if (list_member_int(definition->typed_columns, list_length(columns)))
			column->type = makeTypeNameFromOid(attribute->atttypid, attribute->atttypmod);
		column->not_null = attribute->attnotnull;
		column->comment = GetComment(definition->relid, RelationRelationId, attribute->attnum);
		column->location = -1;
	}
	table_close(rel, NoLock);
	return columns;
}
