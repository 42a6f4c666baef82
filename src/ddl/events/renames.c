/*
 * renames.c
 *		Bind by name when a column, function, type or the like is swapped.
 *
 * The rule is that of swaps.c: a rename is followed, unless something else takes the
 * name in the same transaction.  A column's name can also stand in USING or in a list
 * of aliases, so the text is not edited back.  We keep it whole from before each
 * rename, return to the earliest whose name was taken, and repeat the later renames.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "binding/anchor.h"
#include "binding/binding.h"
#include "binding/names.h"
#include "ddl/events/renames.h"

/* Where the names that a text can mention are looked up.  Each cache's first key is the name. */
typedef struct NameKind
{
	NodeTag mention;
	Oid catalog;
	int cache;
} NameKind;

static const NameKind name_kinds[] = {
	{T_FuncCall, ProcedureRelationId, PROCNAMEARGSNSP},
	{T_TypeName, TypeRelationId, TYPENAMENSP},
	{T_CollateClause, CollationRelationId, COLLNAMEENCNSP},
	{T_A_Const, TSConfigRelationId, TSCONFIGNAMENSP},
	{T_A_Const, TSDictionaryRelationId, TSDICTNAMENSP},
};

static const NodeTag mention_kinds[] = {T_ColumnRef,
										T_FuncCall,
										T_TypeName,
										T_CollateClause,
										T_A_Const};

/* A mention that a rename changed. */
typedef struct Change
{
	NodeTag kind;
	int index; /* among the text's mentions of that kind */
	int count; /* of those */
	char *before;
	char *after;
	List *holders; /* the overloads that were left with the former name */
} Change;

typedef struct Rename
{
	Oid relid;	 /* of the dynamic table */
	char *typed; /* its text, query and column_types before the rename */
	char *query;
	char *column_types;
	ObjectAddress object;
	char *part;
	List *changes;
	bool from_temporary; /* the object got its former name in this transaction */

	/* Either subtransaction may be rolled back. */
	TransactionId made_by;
	TransactionId taken_by;
} Rename;

static List *renames; /* in TopTransactionContext */

static void
forget_renames(void *unused)
{
	renames = NIL;
}

static List *
add_holders(List *holders, const NameKind *kind, const char *schema, const char *name)
{
	CatCList *found = SearchSysCacheList1(kind->cache, CStringGetDatum(name));
	Oid namespace = get_namespace_oid(schema, true);

	for (int i = 0; i < found->n_members; i++)
	{
		HeapTuple tuple = &found->members[i]->tuple;
		bool isnull;

		if (DatumGetObjectId(SysCacheGetAttr(kind->cache,
											 tuple,
											 get_object_attnum_namespace(kind->catalog),
											 &isnull)) == namespace)
			holders =
				lappend_oid(holders,
							DatumGetObjectId(SysCacheGetAttr(kind->cache,
															 tuple,
															 get_object_attnum_oid(kind->catalog),
															 &isnull)));
	}
	ReleaseSysCacheList(found);
	return holders;
}

/* The objects that have the name which a mention gave up.  This checks no privilege. */
static List *
find_holders(const Change *change)
{
	char *spelling = pstrdup(change->before);
	List *holders = NIL;
	List *name;

	if (spelling[0] == '\'')
		spelling = dt_names_string(
			linitial(dt_names_find(dt_names_parse(psprintf("SELECT %s", spelling)), T_A_Const)));
	if (!SplitIdentifierString(spelling, '.', &name) || list_length(name) != 2)
		return NIL;
	for (int i = 0; i < lengthof(name_kinds); i++)
	{
		if (name_kinds[i].mention == change->kind)
			holders = add_holders(holders, &name_kinds[i], linitial(name), lsecond(name));
	}
	return holders;
}

/* Only the changes are allocated in TopTransactionContext. */
static List *
add_changes(List *changes, NodeTag kind, const char *before, const char *after)
{
	List *former = dt_names_find(dt_names_parse(before), kind);
	List *present = dt_names_find(dt_names_parse(after), kind);
	int count = list_length(former);

	for (int i = 0; i < count && count == list_length(present); i++)
	{
		Change found = {kind,
						i,
						count,
						dt_names_spelling(before, list_nth(former, i)),
						dt_names_spelling(after, list_nth(present, i))};
		MemoryContext caller;
		Change *change;

		if (strcmp(found.before, found.after) == 0)
			continue;
		found.holders = find_holders(&found);
		caller = MemoryContextSwitchTo(TopTransactionContext);
		change = palloc(sizeof(Change));
		*change = (Change){kind,
						   i,
						   count,
						   pstrdup(found.before),
						   pstrdup(found.after),
						   list_copy(found.holders)};
		changes = lappend(changes, change);
		MemoryContextSwitchTo(caller);
	}
	return changes;
}

static bool
is_taken(const Rename *rename)
{
	return TransactionIdIsCurrentTransactionId(rename->taken_by);
}

/* An enum's labels share one address, so they are told apart by where the text has them. */
static bool
concern_same_object(const Rename *a, const Rename *b)
{
	Change *one = a->changes != NIL ? linitial(a->changes) : NULL;
	Change *other = b->changes != NIL ? linitial(b->changes) : NULL;

	if (a->relid != b->relid || strcmp(a->typed, b->typed) != 0 ||
		memcmp(&a->object, &b->object, sizeof(ObjectAddress)) != 0)
		return false;
	if (a->object.classId != TypeRelationId || (a->part == NULL && b->part == NULL))
		return true;
	return one != NULL && other != NULL && one->kind == other->kind && one->index == other->index;
}

static bool
was_renamed_before(const Rename *rename)
{
	ListCell *cell;

	foreach(cell, renames)
	{
		Rename *earlier = lfirst(cell);

		if (TransactionIdIsCurrentTransactionId(earlier->made_by) && !earlier->from_temporary &&
			!is_taken(earlier) && concern_same_object(earlier, rename))
			return true;
	}
	return false;
}

void
dt_renames_note(const DtDefinition *before, const ObjectAddress *object, const char *part)
{
	static MemoryContextCallback at_end = {.func = forget_renames};
	DtDefinition *after = dt_definition_load(before->relid);
	List *changes = NIL;
	MemoryContext caller;
	Rename *rename;

	if (after == NULL || strcmp(before->query, after->query) == 0)
		return;
	for (int i = 0; i < lengthof(mention_kinds); i++)
		changes = add_changes(changes, mention_kinds[i], before->query, after->query);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	rename = palloc(sizeof(Rename));
	*rename = (Rename){.relid = before->relid,
					   .typed = pstrdup(before->text),
					   .query = pstrdup(before->query),
					   .column_types = before->column_types != NULL ?
										   pstrdup(before->column_types) :
										   NULL,
					   .object = *object,
					   .part = part != NULL ? pstrdup(part) : NULL,
					   .changes = changes,
					   .made_by = GetCurrentTransactionId()};
	rename->from_temporary = was_renamed_before(rename);
	if (renames == NIL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	renames = lappend(renames, rename);
	MemoryContextSwitchTo(caller);
}

/* A schema counts once it has all that the text named in it. */
static bool
is_name_in_use(const Rename *rename)
{
	Oid object = rename->object.objectId;
	ListCell *cell;

	if (rename->part != NULL && rename->object.classId == RelationRelationId)
		return get_attnum(object, rename->part) != InvalidAttrNumber;
	if (rename->part != NULL)
		return SearchSysCacheExists2(ENUMTYPOIDNAME,
									 ObjectIdGetDatum(object),
									 CStringGetDatum(rename->part));
	foreach(cell, rename->changes)
	{
		Change *change = lfirst(cell);

		if (list_difference_oid(find_holders(change), change->holders) == NIL)
			return false;
	}
	return rename->changes != NIL;
}

static char *
repeat_rename(char *text, const Rename *rename)
{
	ListCell *cell;

	foreach(cell, rename->changes)
	{
		Change *change = lfirst(cell);
		List *mentions = dt_names_find(dt_names_parse(text), change->kind);

		if (list_length(mentions) == change->count &&
			strcmp(dt_names_spelling(text, list_nth(mentions, change->index)), change->before) == 0)
			text = dt_names_respell(text, list_nth(mentions, change->index), change->after);
	}
	return text;
}

/* Relations are followed and swapped by themselves. */
static char *
with_present_sources(char *text, const DtDefinition *definition)
{
	DtDefinition edited = {.query = text};
	List *former = dt_names_sources(&edited);
	List *present = dt_names_sources(definition);

	for (int i = 0; i < Min(list_length(former), list_length(present)); i++)
	{
		if (!dt_names_equal(list_nth(former, i), list_nth(present, i)))
			dt_names_change(&edited, i + 1, list_nth(present, i), false);
	}
	return edited.query;
}

/* Those that concern the table's present query, from the earliest whose name was taken. */
static List *
renames_since_swap(const DtDefinition *definition)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, renames)
	{
		Rename *rename = lfirst(cell);

		if (rename->relid == definition->relid &&
			TransactionIdIsCurrentTransactionId(rename->made_by) &&
			strcmp(rename->typed, definition->text) == 0 && (found != NIL || is_taken(rename)))
			found = lappend(found, rename);
	}
	return found;
}

/* Returns false if the text stays as it is, as when an object got its own name back. */
static bool
take_back_names(Oid relid)
{
	DtDefinition *definition;
	List *since;
	Rename *first;
	char *text;
	ListCell *cell;

	dt_definition_lock(relid);
	definition = dt_definition_load(relid);
	since = definition != NULL ? renames_since_swap(definition) : NIL;
	if (since == NIL)
		return false;
	first = linitial(since);
	text = first->query;
	foreach(cell, since)
	{
		if (!is_taken(lfirst(cell)))
			text = repeat_rename(text, lfirst(cell));
	}
	text = with_present_sources(text, definition);
	if (strcmp(text, definition->query) == 0)
		return false;

	definition->query = text;
	definition->column_types = first->column_types;
	dt_definition_store(definition);
	dt_binding_discard(relid);
	foreach(cell, since)
	{
		ObjectAddress *object = &((Rename *) lfirst(cell))->object;

		if (!is_taken(lfirst(cell)))
			continue;
		dt_anchor_release(relid, object->classId, object->objectId, object->objectSubId);
		if (object->classId == RelationRelationId)
			dt_anchor_protect(relid, object->objectId);
	}
	return true;
}

List *
dt_renames_take_back(void)
{
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, renames)
	{
		Rename *rename = lfirst(cell);

		if (!TransactionIdIsCurrentTransactionId(rename->made_by) || is_taken(rename) ||
			rename->from_temporary || !is_name_in_use(rename))
			continue;
		rename->taken_by = GetCurrentTransactionId();
		relids = list_append_unique_oid(relids, rename->relid);
	}
	foreach(cell, relids)
	{
		if (!take_back_names(lfirst_oid(cell)))
			relids = foreach_delete_current(relids, cell);
	}
	return relids;
}
