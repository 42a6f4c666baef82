/*
 * expect.c
 *		Add and drop expectations.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/attempt.h"
#include "binding/binding.h"
#include "binding/condition.h"
#include "catalog/replication.h"
#include "catalog/settings.h"
#include "compat.h"
#include "ddl/commands/expect.h"
#include "history/violations.h"
#include "refresh/filter/expectations.h"

typedef struct Trial
{
	DtDefinition *definition;
	DtExpectation *expectation;
} Trial;

static DtExpectation *
find(List *expectations, const char *name)
{
	foreach_ptr(DtExpectation, expectation, expectations)
		if (strcmp(expectation->name, name) == 0)
			return expectation;
	return NULL;
}

static bool
is_present(const DtCommand *command, const DtDefinition *definition, const DtExpectation *stated)
{
	DtExpectation *present = find(definition->expectations, stated->name);

	return present != NULL && present->action == stated->action &&
		   dt_condition_has_text(&present->check, stated->check.text, command->dialect);
}

bool
dt_expect_differs(const DtCommand *command, const DtDefinition *definition)
{
	ListCell *cell;

	foreach(cell, command->expectations)
		if (!is_present(command, definition, lfirst(cell)))
			return true;
	return false;
}

static void
check_predicate(void *arg)
{
	Trial *trial = arg;
	DtSavedUser user;

	dt_settings_enter(trial->definition, &user);
	dt_expectation_check(trial->definition->relid, trial->expectation);
	dt_settings_leave(&user);
}

/* The rows that it kept out are stored nowhere, so only the query can bring them back. */
static void
drop(DtDefinition *definition, DtExpectation *expectation)
{
	DtViolations violations;
	bool counted = dt_violations_load(definition->relid, expectation->name, &violations);

	if (expectation->action == DT_ON_VIOLATION_DROP && (!counted || violations.total > 0))
		dt_state_invalidate(definition->relid, "an expectation that had dropped rows is gone");
	dt_violations_forget(definition->relid, expectation->name);
	definition->expectations = list_delete_ptr(definition->expectations, expectation);
}

static void
drop_named(const DtCommand *command, DtDefinition *definition)
{
	DtExpectation *expectation = find(definition->expectations, command->dropped_expectation);

	if (expectation != NULL)
		drop(definition, expectation);
	else if (command->expectation_missing_ok)
		ereport(NOTICE,
				errmsg("expectation \"%s\" of dynamic table \"%s\" does not exist, skipping",
					   command->dropped_expectation,
					   get_rel_name(definition->relid)));
	else
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("expectation \"%s\" of dynamic table \"%s\" does not exist",
					   command->dropped_expectation,
					   get_rel_name(definition->relid)));
}

/* In CREATE, an expectation takes the place of one that has its name. */
static void
add_stated(const DtCommand *command, DtDefinition *definition)
{
	foreach_ptr(DtExpectation, stated, command->expectations)
	{
		DtExpectation *namesake = find(definition->expectations, stated->name);

		if (find(command->expectations, stated->name) != stated ||
			(namesake != NULL && command->kind != DT_COMMAND_CREATE))
			ereport(ERROR,
					errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("expectation \"%s\" of dynamic table \"%s\" already exists",
						   stated->name,
						   get_rel_name(definition->relid)));
		if (strcmp(stated->name, DT_ON_ERROR) == 0)
			ereport(ERROR,
					errcode(ERRCODE_RESERVED_NAME),
					errmsg("expectation name \"%s\" is reserved", stated->name));
		if (is_present(command, definition, stated))
			continue;
		if (namesake != NULL)
			drop(definition, namesake);
		stated->check = dt_condition_define(definition->relid,
											stated->check.text,
											command->dialect,
											dt_condition_clause(stated));
		check_predicate(&(Trial){definition, stated});
		definition->expectations = lappend(definition->expectations, stated);
	}
}

void
dt_expect_audit(const DtDefinition *definition)
{
	DtState *state = dt_state_load(definition->relid);
	DtHistoryEntry entry = {.data_timestamp = GetCurrentTimestamp()};
	DtSavedUser user;
	DtValidator *audit;

	/* The next refresh checks them all anyway. */
	if (!state->initialized)
		return;
	dt_replication_prepare(definition->relid);
	dt_settings_enter(definition, &user);
	PushCopiedSnapshot(GetLatestSnapshot());
	audit = dt_validator_create(definition, &entry);
	if (dt_validator_has_dropped_rows(audit))
		dt_state_invalidate(definition->relid, "dropped rows had yet to meet a new expectation");
	(void) dt_validator_check_stored(audit, dt_frozen_region(definition, state), true);
	dt_validator_finish(audit);
	PopActiveSnapshot();
	dt_settings_leave(&user);
}

void
dt_expect_alter(const DtCommand *command, Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);

	if (command->dropped_expectation != NULL)
		drop_named(command, definition);
	add_stated(command, definition);
	if (!dt_definition_store(definition))
		return;
	dt_binding_store_conditions(relid);
	if (command->expectations != NIL)
		dt_expect_audit(definition);
}

/* Dropping one that keeps rows out would let them in unasked, so that is an error. */
static void
report_invalid(Oid relid, const DtExpectation *expectation, ErrorData *error)
{
	if (expectation->action != DT_ON_VIOLATION_WARN)
		ereport(
			ERROR,
			errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("expectation \"%s\" does not fit the new columns of dynamic table \"%s\"",
				   expectation->name,
				   get_rel_name(relid)),
			errdetail("Its predicate failed: %s.", error->message),
			errhint(
				"State it anew in this statement, or first use ALTER DYNAMIC TABLE ... DROP EXPECTATION."));
	ereport(
		WARNING,
		errmsg(
			"expectation \"%s\" does not fit the new columns of dynamic table \"%s\" and was dropped",
			expectation->name,
			get_rel_name(relid)),
		errdetail("Its predicate failed: %s.", error->message));
}

void
dt_expect_define(const DtCommand *command, Oid relid)
{
	DtDefinition *definition = dt_definition_load(relid);
	List *inherited = list_copy(definition->expectations);
	ListCell *cell;

	foreach(cell, inherited)
	{
		Trial trial = {definition, lfirst(cell)};
		ErrorData *error = dt_attempt_unless_transient(check_predicate, &trial);

		if (error == NULL)
			continue;
		if (find(command->expectations, trial.expectation->name) == NULL)
			report_invalid(relid, trial.expectation, error);
		drop(definition, trial.expectation);
	}
	add_stated(command, definition);
	if (dt_definition_store(definition))
		dt_binding_store_conditions(relid);
}
