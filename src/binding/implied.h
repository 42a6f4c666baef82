/*
 * implied.h
 *		Remove from a printed query what its author had left to the columns' types.
 */
#ifndef DT_BINDING_IMPLIED_H
#define DT_BINDING_IMPLIED_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"
#include "catalog/settings.h"

/* Is it a type of pg_catalog, as a printed text names it? */
extern bool dt_implied_is_builtin(const TypeName *type);

/* Enters the settings that read printed constants, but with the definition's path and time zone. */
extern void dt_implied_enter_settings(const DtDefinition *definition, DtSavedUser *saved);

/*
 * Parses "printed" without the casts and the schemas of functions and operators that
 * "typed" lacks.  With "any_label", constants that could be enum labels lose their casts
 * even so.  Call this, and analyze the result, inside dt_implied_enter_settings().
 */
extern RawStmt *dt_implied_strip(const char *printed, const char *typed, bool any_label);

#endif
