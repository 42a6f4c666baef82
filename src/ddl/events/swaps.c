/*
 * swaps.c
 *		Bind by name when a source is swapped.
 *
 * A renamed source is followed.  If another relation takes its name in the same
 * transaction, that was a swap, and the dynamic table goes back to the name.
 */
#include "postgres.h"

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
#include "ddl/events/swaps.h"

/* A name that a source gave up in this transaction. */
typedef struct Vacancy
{
	Oid relid; /* of the dynamic table */
	int position;
	RangeVar *name;
	Oid declined; /* a relation that has the name, but cannot be the source */
} Vacancy;

static List *vacancies; /* in TopTransactionContext */

static void
forget_vacancies(void *unused)
{
	vacancies = NIL;
}

void
dt_swaps_note_vacancy(Oid relid, int position, const RangeVar *name)
{
	static MemoryContextCallback at_end = {.func = forget_vacancies};
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Vacancy *vacancy = palloc(sizeof(Vacancy));

	if (vacancies == NIL)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	*vacancy = (Vacancy){relid, position, copyObject(unconstify(RangeVar *, name))};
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
	List *sources;
	Oid source;
	ListCell *cell;

	if (definition == NULL || !is_open(vacancy, definition) || !can_be_read(successor) ||
		dt_state_reaches(list_make1_oid(successor), relid))
		return false;
	source = dt_names_lookup(list_nth(dt_names_sources(definition), vacancy->position - 1));
	if (!dt_trust_successor(definition, source, successor))
	{
		ereport(WARNING,
				errmsg("dynamic table \"%s\" does not switch to the new \"%s\"",
					   get_rel_name(relid),
					   vacancy->name->relname),
				errdetail("That belongs to a role which owned nothing that the query used."),
				errhint(DT_REDEFINE_HINT));
		return false;
	}

	dt_names_change(definition, vacancy->position, vacancy->name, false);
	dt_definition_store(definition);
	dt_binding_discard(relid);
	dt_anchor_release(relid, RelationRelationId, source, 0);
	sources = dt_names_sources(definition);
	foreach(cell, sources)
	{
		if (OidIsValid(dt_names_lookup(lfirst(cell))))
			dt_anchor_protect(relid, dt_names_lookup(lfirst(cell)));
	}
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

	foreach(cell, swapped)
	{
		Oid relid = lfirst_oid(cell);

		ereport(NOTICE,
				errmsg("a source of dynamic table \"%s\" was swapped", get_rel_name(relid)),
				errdetail("The next refresh rebuilds it from the relation that now has the name."));

		/* This protects the columns too.  If it cannot be done yet, that refresh does it. */
		if (OidIsValid(dt_anchor_find(relid)))
			(void) dt_attempt_unless_transient(bind_if_free, &relid);
	}
}
