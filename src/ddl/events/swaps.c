/*
 * swaps.c
 *		Bind by name when an object that a query uses is swapped.
 *
 * A rename is followed.  If another object takes the name in the same transaction,
 * that was a swap, and the dynamic table goes back to the name.  A name that the
 * object itself got in this transaction does not count, since scripts pass one
 * object after another through the same temporary name.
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

#include "base/attempt.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "binding/event_time.h"
#include "binding/names.h"
#include "binding/trust.h"
#include "catalog/graph.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "ddl/events/events.h"
#include "ddl/events/swaps.h"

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

/* A rename that one dynamic table followed in this transaction. */
typedef struct Rename
{
	Oid relid;	 /* of the dynamic table */
	char *typed; /* its text, which may have been replaced since */
	ObjectAddress object;
	TransactionId made_by; /* a subtransaction, which may be rolled back */
	bool from_temporary;   /* the object got its former name in this transaction */

	/* For a source */
	int position;	/* in the text; 0 for any other object */
	RangeVar *name; /* that it gave up */
	Oid declined;	/* a relation that has that name, but cannot be the source */

	/* For any other object */
	char *query; /* the definition's query and column_types before the rename */
	char *column_types;
	char *part;
	List *changes;
	TransactionId taken_by; /* the subtransaction that found the name in use again */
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
	List *former = dt_names_mentions(before, kind);
	List *present = dt_names_mentions(after, kind);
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
is_in_effect(const Rename *rename)
{
	return TransactionIdIsCurrentTransactionId(rename->made_by);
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

	if (a->relid != b->relid || a->position != b->position || strcmp(a->typed, b->typed) != 0 ||
		memcmp(&a->object, &b->object, sizeof(ObjectAddress)) != 0)
		return false;
	if (a->object.classId != TypeRelationId || (a->part == NULL && b->part == NULL))
		return true;
	return one != NULL && other != NULL && one->kind == other->kind && one->index == other->index;
}

static bool
was_renamed_before(const Rename *rename)
{
	foreach_ptr(Rename, earlier, renames)
	{
		if (is_in_effect(earlier) && !earlier->from_temporary && !is_taken(earlier) &&
			concern_same_object(earlier, rename))
			return true;
	}
	return false;
}

static char *
keep_string(const char *string)
{
	return string != NULL ? MemoryContextStrdup(TopTransactionContext, string) : NULL;
}

/* Copies "noted", whose pointers must already last until the end of the transaction. */
static void
remember_rename(const DtDefinition *definition, Rename noted)
{
	static MemoryContextCallback at_end = {.func = forget_renames};
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Rename *rename = palloc(sizeof(Rename));

	*rename = noted;
	rename->relid = definition->relid;
	rename->typed = pstrdup(definition->text);
	rename->made_by = GetCurrentTransactionId();
	rename->from_temporary = was_renamed_before(rename);
	if (renames == NIL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	renames = lappend(renames, rename);
	MemoryContextSwitchTo(caller);
}

void
dt_swaps_note_source(const DtDefinition *definition, int position, Oid source, const RangeVar *name)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	RangeVar *copy = copyObject(unconstify(RangeVar *, name));

	MemoryContextSwitchTo(caller);
	Assert(position > 0);
	remember_rename(definition,
					(Rename){.object = {RelationRelationId, source, 0},
							 .position = position,
							 .name = copy});
}

void
dt_swaps_note_object(const DtDefinition *before, const ObjectAddress *object, const char *part)
{
	DtDefinition *after = dt_definition_load(before->relid);
	List *changes = NIL;

	if (after == NULL || (strcmp(before->query, after->query) == 0 &&
						  dt_event_times_equal(before->event_times, after->event_times)))
		return;
	for (int i = 0; i < DT_NUM_MENTION_KINDS; i++)
		changes = add_changes(changes, dt_mention_kinds[i], before->query, after->query);
	remember_rename(before,
					(Rename){.object = *object,
							 .query = keep_string(before->query),
							 .column_types = keep_string(before->column_types),
							 .part = keep_string(part),
							 .changes = changes});
}

/*
 * Swapping a column, a function, a type or the like
 *
 * A column's name can also stand in USING or in a list of aliases, so the text is not
 * edited back.  We keep it whole from before each rename, return to the earliest whose
 * name was taken, and repeat the later renames.
 */

/* A schema counts once it has all that the text named in it. */
static bool
is_name_in_use(const Rename *rename)
{
	Oid object = rename->object.objectId;

	if (rename->part != NULL && rename->object.classId == RelationRelationId)
		return get_attnum(object, rename->part) != InvalidAttrNumber;
	if (rename->part != NULL)
		return SearchSysCacheExists2(ENUMTYPOIDNAME,
									 ObjectIdGetDatum(object),
									 CStringGetDatum(rename->part));
	foreach_ptr(Change, change, rename->changes)
	{
		if (list_difference_oid(find_holders(change), change->holders) == NIL)
			return false;
	}
	return rename->changes != NIL;
}

static char *
repeat_rename(char *text, const Rename *rename)
{
	foreach_ptr(Change, change, rename->changes)
	{
		List *mentions = dt_names_mentions(text, change->kind);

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

	foreach_ptr(Rename, rename, renames)
	{
		if (rename->relid == definition->relid && is_in_effect(rename) &&
			strcmp(rename->typed, definition->text) == 0 && (found != NIL || is_taken(rename)))
			found = lappend(found, rename);
	}
	return found;
}

/* Gives a watermark's column back the name that it had before a rename.  Returns whether any. */
static bool
take_back_event_times(DtDefinition *definition, const Rename *rename)
{
	const ObjectAddress *column = &rename->object;
	char *name = rename->part != NULL && column->classId == RelationRelationId ?
					 get_attname(column->objectId, (AttrNumber) column->objectSubId, true) :
					 NULL;

	return name != NULL && dt_event_time_rename(definition, column->objectId, name, rename->part);
}

/* Returns false if the definition stays as it is, as when an object got its own name back. */
static bool
take_back_names(Oid relid)
{
	DtDefinition *definition;
	List *since;
	Rename *first;
	char *text;
	bool has_other_column = false;
	ListCell *cell;

	dt_definition_lock(relid);
	definition = dt_definition_load(relid);
	since = definition != NULL ? renames_since_swap(definition) : NIL;
	if (since == NIL)
		return false;
	first = linitial(since);
	Assert(is_taken(first) && first->position == 0);
	text = first->query;
	foreach(cell, since)
	{
		if (!is_taken(lfirst(cell)))
			text = repeat_rename(text, lfirst(cell));
		else
			has_other_column |= take_back_event_times(definition, lfirst(cell));
	}
	text = with_present_sources(text, definition);
	if (strcmp(text, definition->query) == 0 && !has_other_column)
		return false;

	definition->query = text;
	definition->column_types = first->column_types;
	dt_definition_store(definition);
	dt_binding_discard(relid);
	foreach_ptr(Rename, rename, since)
	{
		ObjectAddress *object = &rename->object;

		if (!is_taken(rename))
			continue;
		dt_anchor_release(relid, object->classId, object->objectId, object->objectSubId);
		if (object->classId == RelationRelationId)
			dt_anchor_protect(relid, object->objectId);
	}
	return true;
}

/* Swapping a source, whose name is edited back in its place in the text */

/* Not if the rename was rolled back, the name was taken back, or the query was replaced. */
static bool
is_former_name(const Rename *rename, const DtDefinition *definition)
{
	List *names = dt_names_former(definition, rename->position);
	ListCell *cell;

	foreach(cell, names)
	{
		if (dt_names_equal(lfirst(cell), rename->name))
			return true;
	}
	return false;
}

/* Binds the table to whatever has taken the name.  Returns false if there is no such swap. */
static bool
swap_source(const Rename *rename, Oid successor)
{
	Oid relid = rename->relid;
	DtDefinition *definition = dt_definition_load(relid);
	Oid source;
	bool trusted;

	if (definition == NULL || !is_former_name(rename, definition) ||
		!dt_events_can_be_source(successor) ||
		list_member_oid(dt_graph_upstream(list_make1_oid(successor)), relid))
		return false;
	source = dt_names_lookup(list_nth(dt_names_sources(definition), rename->position - 1));

	/* Refreshes then fail, rather than go on reading a relation that is no longer written. */
	trusted = dt_trust_successor(definition, source, successor);
	if (!trusted)
		ereport(WARNING,
				errmsg("dynamic table \"%s\" cannot be refreshed from the new \"%s\"",
					   get_rel_name(relid),
					   rename->name->relname),
				errdetail("That belongs to a role which owned nothing that the query used."),
				errhint(DT_REDEFINE_HINT));

	dt_names_change(definition, rename->position, rename->name, false);
	dt_definition_store(definition);
	dt_binding_discard(relid);
	dt_anchor_release(relid, RelationRelationId, source, 0);
	if (list_member_oid(dt_names_relations(definition), source))
		dt_anchor_protect(relid, source);

	/* Whoever owns a relation that the anchor holds is trusted to swap it. */
	if (trusted)
		dt_anchor_protect(relid, successor);
	return true;
}

/* Returns whether the table now has another source. */
static bool
swap_source_if_taken(Rename *rename)
{
	Oid successor = dt_names_lookup(rename->name);

	if (!OidIsValid(successor) || successor == rename->declined)
		return false;
	dt_definition_lock(rename->relid);
	if (swap_source(rename, successor))
		return true;
	rename->declined = successor;
	return false;
}

/* After each statement */

static void
bind_if_free(void *relid)
{
	DtDefinition *definition = dt_definition_load(*(Oid *) relid);
	DtSavedUser saved;

	dt_settings_enter(definition, &saved);
	(void) dt_binding_bind(definition, false);
	dt_settings_leave(&saved);
}

void
dt_swaps_apply(void)
{
	List *swapped = NIL; /* tables with another source */
	List *others = NIL;	 /* tables with another object of any other kind */
	ListCell *cell;

	foreach_ptr(Rename, rename, renames)
	{
		if (!is_in_effect(rename) || is_taken(rename) || rename->from_temporary)
			continue;
		if (rename->position > 0 && swap_source_if_taken(rename))
			swapped = list_append_unique_oid(swapped, rename->relid);
		else if (rename->position == 0 && is_name_in_use(rename))
		{
			rename->taken_by = GetCurrentTransactionId();
			others = list_append_unique_oid(others, rename->relid);
		}
	}
	foreach(cell, others)
	{
		if (!take_back_names(lfirst_oid(cell)))
			others = foreach_delete_current(others, cell);
	}

	foreach(cell, swapped)
		ereport(NOTICE,
				errmsg("a source of dynamic table \"%s\" was swapped",
					   get_rel_name(lfirst_oid(cell))),
				errdetail("It reads the relation that now has the name."));
	foreach_oid(other, others)
		ereport(NOTICE,
				errmsg("a name in the query of dynamic table \"%s\" was taken over",
					   get_rel_name(other)),
				errdetail("It uses what now has the name."));

	/* This protects the columns too.  If it cannot be done yet, that refresh does it. */
	swapped = list_concat_unique_oid(swapped, others);
	foreach(cell, swapped)
	{
		if (OidIsValid(dt_anchor_find(lfirst_oid(cell))))
			(void) dt_attempt_unless_transient(bind_if_free, &lfirst_oid(cell));
	}
}
