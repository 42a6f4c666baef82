/*
 * swaps.c
 *		Bind by name when a source is swapped.
 *
 * A renamed source is followed.  If another relation takes its name in the same
 * transaction, that was a swap, and the dynamic table goes back to the name.
 * A name that the source itself got in this transaction does not count, since
 * scripts pass one relation after another through the same temporary name.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/attempt.h"
#include "binding/anchor.h"
#include "binding/binding.h"
#include "binding/names.h"
#include "binding/trust.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "ddl/events/renames.h"
#include "ddl/events/swaps.h"

/* A name that a source gave up in this transaction. */
typedef struct Vacancy
{
	Oid relid; /* of the dynamic table */
	int position;
	Oid source;
	RangeVar *name;
	char *typed;		   /* the table's query, which may be replaced since */
	TransactionId made_by; /* a subtransaction, which may be rolled back */
	Oid declined;		   /* a relation that has the name, but cannot be the source */
} Vacancy;

static List *vacancies; /* in TopTransactionContext */

static void
forget_vacancies(void *unused)
{
	vacancies = NIL;
}

static bool
was_renamed_before(const DtDefinition *definition, int position, Oid source)
{
	ListCell *cell;

	foreach(cell, vacancies)
	{
		Vacancy *vacancy = lfirst(cell);

		if (vacancy->relid == definition->relid && vacancy->position == position &&
			vacancy->source == source && strcmp(vacancy->typed, definition->text) == 0 &&
			TransactionIdIsCurrentTransactionId(vacancy->made_by))
			return true;
	}
	return false;
}

void
dt_swaps_note_vacancy(const DtDefinition *definition, int position, Oid source,
					  const RangeVar *name)
{
	static MemoryContextCallback at_end = {.func = forget_vacancies};
	MemoryContext caller;
	Vacancy *vacancy;

	if (was_renamed_before(definition, position, source))
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	vacancy = palloc(sizeof(Vacancy));
	*vacancy = (Vacancy){.relid = definition->relid,
						 .position = position,
						 .source = source,
						 .name = copyObject(unconstify(RangeVar *, name)),
						 .typed = pstrdup(definition->text),
						 .made_by = GetCurrentTransactionId()};
	if (vacancies == NIL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	vacancies = lappend(vacancies, vacancy);
	MemoryContextSwitchTo(caller);
}

static bool
can_be_read(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_VIEW ||
		   kind == RELKIND_MATVIEW || kind == RELKIND_FOREIGN_TABLE;
}

/* Not if the rename was rolled back, the name was taken back, or the query was replaced. */
static bool
is_open(const Vacancy *vacancy, const DtDefinition *definition)
{
	List *names = dt_names_former(definition, vacancy->position);
	ListCell *cell;

	foreach(cell, names)
	{
		if (dt_names_equal(lfirst(cell), vacancy->name))
			return true;
	}
	return false;
}

/* Binds the table to whatever has taken the name.  Returns false if there is no such swap. */
static bool
swap_source(const Vacancy *vacancy, Oid successor)
{
	Oid relid = vacancy->relid;
	DtDefinition *definition = dt_definition_load(relid);
	Oid source;
	bool trusted;

	if (definition == NULL || !is_open(vacancy, definition) || !can_be_read(successor) ||
		dt_state_reaches(list_make1_oid(successor), relid))
		return false;
	source = dt_names_lookup(list_nth(dt_names_sources(definition), vacancy->position - 1));

	/* Refreshes then fail, rather than go on reading a relation that is no longer written. */
	trusted = dt_trust_successor(definition, source, successor);
	if (!trusted)
		ereport(WARNING,
				errmsg("dynamic table \"%s\" cannot be refreshed from the new \"%s\"",
					   get_rel_name(relid),
					   vacancy->name->relname),
				errdetail("That belongs to a role which owned nothing that the query used."),
				errhint(DT_REDEFINE_HINT));

	dt_names_change(definition, vacancy->position, vacancy->name, false);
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
dt_swaps_fill_vacancies(void)
{
	List *swapped = NIL;
	List *others;
	ListCell *cell;

	foreach(cell, vacancies)
	{
		Vacancy *vacancy = lfirst(cell);
		Oid successor = dt_names_lookup(vacancy->name);

		if (!OidIsValid(successor) || successor == vacancy->declined)
			continue;
		dt_definition_lock(vacancy->relid);
		if (swap_source(vacancy, successor))
			swapped = list_append_unique_oid(swapped, vacancy->relid);
		else
			vacancy->declined = successor;
	}

	others = dt_renames_take_back();

	foreach(cell, swapped)
		ereport(NOTICE,
				errmsg("a source of dynamic table \"%s\" was swapped",
					   get_rel_name(lfirst_oid(cell))),
				errdetail("The next refresh rebuilds it from the relation that now has the name."));
	foreach(cell, others)
		ereport(NOTICE,
				errmsg("a name in the query of dynamic table \"%s\" was taken over",
					   get_rel_name(lfirst_oid(cell))),
				errdetail("The next refresh rebuilds it from what now has the name."));

	/* This protects the columns too.  If it cannot be done yet, that refresh does it. */
	swapped = list_concat_unique_oid(swapped, others);
	foreach(cell, swapped)
	{
		if (OidIsValid(dt_anchor_find(lfirst_oid(cell))))
			(void) dt_attempt_unless_transient(bind_if_free, &lfirst_oid(cell));
	}
}
