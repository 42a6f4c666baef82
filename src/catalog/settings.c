/*
 * settings.c
 *		The user and the settings under which a dynamic table's query runs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/relation.h"
#include "base/statement.h"
#include "catalog/custom_settings.h"
#include "catalog/search_path.h"
#include "catalog/settings.h"
#include "compat.h"

/*
 * The session user
 *
 * A policy may test session_user, which is a superuser in a worker and the caller elsewhere, so
 * the owner becomes that too.  SET SESSION AUTHORIZATION would undo itself on abort, but only a
 * session that a superuser opened may use it.
 */

typedef struct Identity
{
	Oid user;
	bool user_is_superuser;
	char *name; /* the value of session_authorization */
	Oid role;	/* InvalidOid unless one was set */
	bool role_is_superuser;
} Identity;

typedef struct Change
{
	struct Change *outer;
	SubTransactionId subtransaction;
	int guc_level;
	Identity former;
	NameData name;
} Change;

static Change *innermost; /* in TopTransactionContext */
static char **session_authorization;

static void
assume(const Identity *identity)
{
	Oid current_user;
	int security_context;

	/* These calls expect no restriction, and change the current user too. */
	GetUserIdAndSecContext(&current_user, &security_context);
	SetUserIdAndSecContext(current_user, 0);
	SetSessionAuthorization(identity->user, identity->user_is_superuser);
	SetCurrentRoleId(identity->role, identity->role_is_superuser);
	SetUserIdAndSecContext(current_user, security_context);
	*session_authorization = identity->name;
}

static void
undo(void)
{
	Change *change = innermost;

	innermost = change->outer;
	assume(&change->former);
	pfree(change);
}

/* Both run before PostgreSQL undoes the transaction's SET ROLE, if any. */
static void
end_transaction(XactEvent event, void *arg)
{
	while (innermost != NULL)
		undo();
}

static void
end_subtransaction(SubXactEvent event, SubTransactionId ending, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && innermost != NULL &&
		   innermost->subtransaction >= ending)
		undo();
}

static void
enter_session_user(Oid user, int guc_level)
{
	Change *change;

	if (user == GetSessionUserId() && !OidIsValid(GetCurrentRoleId()))
		return;
	if (session_authorization == NULL)
	{
		session_authorization =
			((struct config_string *) dt_find_setting("session_authorization"))->variable;
		RegisterXactCallback(end_transaction, NULL);
		RegisterSubXactCallback(end_subtransaction, NULL);
	}

	change = MemoryContextAlloc(TopTransactionContext, sizeof(Change));
	*change = (Change){innermost, GetCurrentSubTransactionId(), guc_level};
	change->former = (Identity){GetSessionUserId(),
								GetSessionUserIsSuperuser(),
								*session_authorization,
								GetCurrentRoleId(),
								strcmp(GetConfigOption("is_superuser", false, false), "on") == 0};
	namestrcpy(&change->name, GetUserNameFromId(user, false));
	innermost = change;
	assume(&(Identity){user, superuser_arg(user), NameStr(change->name)});
}

static void
leave_session_user(int guc_level)
{
	while (innermost != NULL && innermost->guc_level >= guc_level)
		undo();
}

/*
 * The settings that built-in functions read.  A definition lists only those that
 * differ from the values here, so these must never change.
 */
static const struct
{
	const char *name;
	const char *usual;
} recorded[] = {
	{"TimeZone", "UTC"},
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "1"},
	{"bytea_output", "hex"},
	{"lc_monetary", "C"},
	{"lc_numeric", "C"},
	{"lc_time", "C"},
	{"search_path", DT_USUAL_SEARCH_PATH},
	{"xmlbinary", "base64"},
	{"xmloption", "content"},
	{"default_text_search_config", "pg_catalog.english"},
	{"timezone_abbreviations", "Default"},
	{"array_nulls", "on"},
	{"quote_all_identifiers", "off"},
};

static const struct
{
	const char *name;
	const char *value;
} canonical[] = {
	/* With an empty path, a temporary table or type could hide a built-in one. */
	{"search_path", "pg_catalog, pg_temp"},
	{"TimeZone", "UTC"},
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "3"},
	{"bytea_output", "hex"},
	{"lc_monetary", "C"},
	{"xmloption", "content"},
	{"array_nulls", "on"},
	{"quote_all_identifiers", "off"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},
};

bool
dt_settings_is_always_recorded(const char *name)
{
	for (int i = 0; i < lengthof(recorded); i++)
	{
		if (strcmp(name, recorded[i].name) == 0)
			return true;
	}
	return false;
}

List *
dt_settings_record(void)
{
	List *settings = NIL;

	for (int i = 0; i < lengthof(recorded); i++)
	{
		const char *name = recorded[i].name;
		char *value = strcmp(name, "search_path") == 0 ?
						  dt_search_path_record() :
						  pstrdup(GetConfigOption(name, false, false));

		if (strcmp(value, recorded[i].usual) != 0)
			settings = lappend(settings,
							   makeDefElem(pstrdup(name), (Node *) makeString(value), -1));
	}
	return settings;
}

static const char *
recorded_value(const DtDefinition *definition, int index)
{
	DefElem *setting = dt_statement_option(definition->settings, recorded[index].name);

	if (strcmp(recorded[index].name, "search_path") == 0)
		return dt_search_path_trusted(definition, GetUserId());
	return setting != NULL ? strVal(setting->arg) : recorded[index].usual;
}

/* Every refresh compares some twenty settings, and looking their names up would be most of that. */
static struct config_generic *
find_setting(const char *name)
{
	static struct config_generic *found[128];
	struct config_generic **slot =
		&found[hash_bytes((const unsigned char *) name, (int) strlen(name)) % lengthof(found)];

	if (*slot == NULL || strcmp((*slot)->name, name) != 0)
		*slot = dt_find_setting(name);
	Assert(*slot != NULL && !((*slot)->flags & GUC_CUSTOM_PLACEHOLDER));
	return *slot;
}

static bool
has_value(const char *name, const char *value)
{
	struct config_generic *setting = find_setting(name);
	struct config_enum *choice = (struct config_enum *) setting;
	char number[12];
	const char *present;

	if (setting->vartype == PGC_STRING)
		present = *((struct config_string *) setting)->variable;
	else if (setting->vartype == PGC_BOOL)
		present = *((struct config_bool *) setting)->variable ? "on" : "off";
	else if (setting->vartype == PGC_ENUM)
		present = config_enum_lookup_by_value(choice, *choice->variable);
	else
		present = setting->vartype == PGC_INT &&
						  pg_ltoa(*((struct config_int *) setting)->variable, number) > 0 ?
					  number :
					  NULL;
	return present != NULL && strcmp(present, value) == 0;
}

/* Setting a value costs much more than comparing it: some are read from files. */
void
dt_settings_apply(const char *name, const char *value)
{
	if (!has_value(name, value))
		(void) set_config_option(name,
								 value,
								 PGC_USERSET,
								 PGC_S_SESSION,
								 GUC_ACTION_SAVE,
								 true,
								 0,
								 false);
}

static void
save(DtSavedUser *saved)
{
	GetUserIdAndSecContext(&saved->user, &saved->security_context);
	saved->guc_level = NewGUCNestLevel();
}

void
dt_settings_enter_as_owner(Oid relid, DtSavedUser *saved)
{
	Oid owner = OidIsValid(relid) ? dt_relation_owner(relid) : GetUserId();

	if (!OidIsValid(owner))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	save(saved);

	/* The action of a foreign key is exempt from forced row security, and may fire a trigger. */
	SetUserIdAndSecContext(owner,
						   (saved->security_context & ~SECURITY_NOFORCE_RLS) |
							   SECURITY_RESTRICTED_OPERATION);
}

void
dt_settings_enter_for_builtins(const DtDefinition *definition, DtSavedUser *saved)
{
	dt_settings_enter_as_owner(definition->relid, saved);
	for (int i = 0; i < lengthof(recorded); i++)
		dt_settings_apply(recorded[i].name, recorded_value(definition, i));
}

void
dt_settings_enter(const DtDefinition *definition, DtSavedUser *saved)
{
	dt_settings_enter_for_builtins(definition, saved);
	enter_session_user(GetUserId(), saved->guc_level);
	dt_custom_settings_enter(definition, GetUserId());
	dt_settings_apply("row_security", "on");
	dt_settings_apply("gin_fuzzy_search_limit", "0"); /* it leaves rows out */
	dt_settings_apply(DT_STALENESS_SETTING, "off");
}

void
dt_settings_enter_canonical(DtSavedUser *saved)
{
	save(saved);
	for (int i = 0; i < lengthof(canonical); i++)
		dt_settings_apply(canonical[i].name, canonical[i].value);
}

void
dt_settings_silence(void)
{
	dt_settings_apply("client_min_messages", "error");
}

void
dt_settings_leave(const DtSavedUser *saved)
{
	/* This also undoes whatever the query's functions have set. */
	AtEOXact_GUC(false, saved->guc_level);
	leave_session_user(saved->guc_level);
	SetUserIdAndSecContext(saved->user, saved->security_context);
}
