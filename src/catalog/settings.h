/*
 * settings.h
 *		The user and the settings under which a dynamic table's query runs.
 */
#ifndef DT_CATALOG_SETTINGS_H
#define DT_CATALOG_SETTINGS_H

#include "catalog/definition.h"

/* Off while a table's query runs, which reads the tables upstream as it is given them. */
#define DT_STALENESS_SETTING "dynamic_table.max_staleness"

typedef struct DtSavedUser
{
	Oid user;
	int security_context;
	int guc_level;
} DtSavedUser;

/* The current values of the settings that can change a query's result. */
extern List *dt_settings_record(void);
extern bool dt_settings_is_always_recorded(const char *name);

/* Changes a defined setting that any user may change, until the present GUC level ends. */
extern void dt_settings_apply(const char *name, const char *value);

/*
 * Becomes the table's owner, as session user too, restricted, under the recorded
 * settings and at a new GUC level.  An abort undoes it.  For a table that is yet to
 * be created, the owner is the current user.
 */
extern void dt_settings_enter(const DtDefinition *definition, DtSavedUser *saved);

/* Likewise, as far as a frozen region's predicate can tell.  Cheap enough for each row. */
extern void dt_settings_enter_for_builtins(const DtDefinition *definition, DtSavedUser *saved);

/* Likewise, but with the session's user and settings. */
extern void dt_settings_enter_as_owner(Oid relid, DtSavedUser *saved);
extern void dt_settings_leave(const DtSavedUser *saved);

/*
 * Enters the settings under which SQL text means the same in every session.
 * Leave them with dt_settings_leave().
 */
extern void dt_settings_enter_canonical(DtSavedUser *saved);

/* Keeps notices and warnings from the client until dt_settings_leave(). */
extern void dt_settings_silence(void);

#endif
