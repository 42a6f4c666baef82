/*
 * bypasses.c
 *		The ways to a table's real values that are no query of it.
 *
 * The table's owner could take its policies off, and so may have triggers and foreign keys.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "base/statement.h"
#include "compat.h"
#include "policy/apply.h"
#include "policy/attachments.h"
#include "policy/bypasses.h"

/* The name of one that is masked, or NULL.  The members are offset as pull_varattnos() has them. */
static char *
find_masked(Oid relid, Bitmapset *columns)
{
	List *attachments = dt_attachments_load(relid);

	foreach_ptr(DtAttachment, attachment, attachments)
	{
		if (attachment->kind == DT_POLICY_MASKING &&
			(bms_is_member(0 - FirstLowInvalidHeapAttributeNumber, columns) ||
			 bms_is_member(linitial_int(attachment->attnums) - FirstLowInvalidHeapAttributeNumber,
						   columns)))
			return dt_attachment_column(attachment);
	}
	return NULL;
}

static Bitmapset *
add_column(Bitmapset *columns, AttrNumber attnum)
{
	return bms_add_member(columns, attnum - FirstLowInvalidHeapAttributeNumber);
}

static void
check_reference(Oid relid, Bitmapset *columns, Oid role)
{
	char *column = dt_owns_relation(relid, role) ? NULL : find_masked(relid, columns);

	if (column != NULL)
		ereport(
			ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"a foreign key of role \"%s\" cannot reference masked column \"%s\" of table \"%s\"",
				GetUserNameFromId(role, false),
				column,
				get_rel_name(relid)),
			errdetail("It would tell which real values exist."));
}

/* What a table has already */

static void
check_foreign_key(Oid relid, const Trigger *trigger)
{
	HeapTuple tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(trigger->tgconstraint));
	Oid owner = dt_relation_owner(trigger->tgconstrrelid);
	AttrNumber referencing[INDEX_MAX_KEYS];
	AttrNumber referenced[INDEX_MAX_KEYS];
	Bitmapset *columns = NULL;
	int count = 0;

	if (tuple != NULL)
		DeconstructFkConstraintRow(tuple,
								   &count,
								   referencing,
								   referenced,
								   NULL,
								   NULL,
								   NULL,
								   NULL,
								   NULL);
	for (int i = 0; i < count; i++)
		columns = add_column(columns, referenced[i]);
	check_reference(relid, columns, owner);
}

static void
check_trigger(Oid relid, const Trigger *trigger)
{
	Oid owner = GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(trigger->tgfoid));

	if (!dt_owns_relation(relid, owner))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("trigger \"%s\" would show the real rows of table \"%s\" to role \"%s\"",
					   trigger->tgname,
					   get_rel_name(relid),
					   GetUserNameFromId(owner, false)),
				errdetail("That role owns the trigger's function."),
				errhint(
					"Drop the trigger first. The table's owner can create it again afterwards."));
}

void
dt_bypasses_check_table(Oid relid, bool is_first)
{
	Relation rel = table_open(relid, NoLock);
	TriggerDesc *triggers = CopyTriggerDesc(rel->trigdesc);

	table_close(rel, NoLock);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK && trigger->tgisinternal)
			check_foreign_key(relid, trigger);
		else if (is_first)
			check_trigger(relid, trigger);
	}
}

void
dt_bypasses_check_references(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	List *keys = copyObject(RelationGetFKeyList(rel));

	relation_close(rel, NoLock);
	foreach_node(ForeignKeyCacheInfo, key, keys)
	{
		Bitmapset *columns = NULL;

		for (int i = 0; i < key->nkeys; i++)
			columns = add_column(columns, key->confkey[i]);
		check_reference(key->confrelid, columns, dt_relation_owner(relid));
	}
}

/* What a statement would add */

/* InvalidOid unless it is another role's, and has policies. */
static Oid
find_protected(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (!OidIsValid(relid) || dt_attachments_load(relid) == NIL ||
		dt_owns_relation(relid, GetUserId()))
		return InvalidOid;
	return relid;
}

static void
check_new_trigger(const CreateTrigStmt *stmt)
{
	Oid relid = find_protected(stmt->relation);

	if (OidIsValid(relid))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of table %s to create a trigger on it", get_rel_name(relid)),
				errdetail("A trigger sees the rows and values that its policies hide."));
}

static void
check_new_foreign_key(const Constraint *constraint)
{
	Oid relid = find_protected(constraint->pktable);
	Bitmapset *columns = NULL;
	Oid key;

	if (!OidIsValid(relid))
		return;
	if (constraint->pk_attrs == NIL)
		columns = get_primary_key_attnos(relid, true, &key);
	foreach_node(String, column, constraint->pk_attrs)
		if (get_attnum(relid, strVal(column)) != InvalidAttrNumber)
			columns = add_column(columns, get_attnum(relid, strVal(column)));
	check_reference(relid, columns, GetUserId());
}

void
dt_bypasses_check_statement(Node *statement)
{
	if (IsA(statement, CreateTrigStmt))
		check_new_trigger((CreateTrigStmt *) statement);
	foreach_node(Constraint, constraint, dt_statement_foreign_keys(statement))
		check_new_foreign_key(constraint);
}

/* Statistics: row security hides those of a table, but not those of its indexes. */

static void
hide_index_statistics(Oid relid, Oid oid)
{
	Relation index = index_open(oid, AccessShareLock);
	List *expressions = RelationGetIndexExpressions(index);
	List *commands = NIL;
	int next = 0;

	for (int i = 0; i < index->rd_index->indnkeyatts; i++)
	{
		Bitmapset *columns = NULL;
		AlterTableCmd *command = dt_statement_command(AT_SetStatistics, NULL, makeInteger(0));

		if (index->rd_index->indkey.values[i] != InvalidAttrNumber)
			continue;
		pull_varattnos(list_nth(expressions, next++), 1, &columns);
		command->num = (int16) (i + 1);
		if (find_masked(relid, columns) == NULL)
			continue;
		commands = lappend(commands, command);
		dt_cache_statistics_target(index, command->num, 0);
	}
	index_close(index, NoLock);

	if (commands != NIL)
		RemoveStatistics(oid, 0);
	dt_statement_alter_table(oid, commands);
}

void
dt_bypasses_hide_statistics(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	List *indexes = dt_policies_exist(rel) ? RelationGetIndexList(rel) : NIL;

	table_close(rel, NoLock);
	foreach_oid(index, indexes)
		hide_index_statistics(relid, index);
}

/* Dropped rows */

List *
dt_bypasses_shown_keys(Oid relid)
{
	List *attachments = dt_policies_bind_user(relid) ? dt_attachments_load(relid) : NIL;
	List *keys = list_make1(makeString("metadata$sqlstate"));
	Relation rel;

	if (attachments == NIL)
		return NIL;
	if (dt_attachments_find(attachments, NULL) != NULL)
		return keys;
	rel = table_open(relid, AccessShareLock);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		char *name = pstrdup(NameStr(TupleDescAttr(RelationGetDescr(rel), i)->attname));

		if (dt_attachments_find(attachments, name) == NULL)
			keys = lappend(keys, makeString(name));
	}
	table_close(rel, NoLock);
	return keys;
}

Datum
dt_bypasses_redact(Datum row, List *keys)
{
	Jsonb *object = DatumGetJsonbP(row);
	JsonbParseState *state = NULL;

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	foreach_node(String, name, keys)
	{
		JsonbValue key = {jbvString, .val.string = {(int) strlen(strVal(name)), strVal(name)}};
		JsonbValue *value =
			getKeyJsonValueFromContainer(&object->root, strVal(name), key.val.string.len, NULL);

		if (value == NULL)
			continue;
		(void) pushJsonbValue(&state, WJB_KEY, &key);
		(void) pushJsonbValue(&state, WJB_VALUE, value);
	}
	return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}
