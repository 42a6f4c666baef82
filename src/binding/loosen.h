/*
 * loosen.h
 *		Take from a printed query what its author had left to the columns' types.
 */
#ifndef DT_BINDING_LOOSEN_H
#define DT_BINDING_LOOSEN_H

#include "nodes/parsenodes.h"

#include "catalog/settings.h"

/* Enters the settings that read printed constants, but with the definition's path and time zone. */
extern void dt_loosen_enter(const DtDefinition *definition, DtSavedUser *saved);

/*
 * Parses "printed" without the casts and the schemas of functions and operators that
 * "typed" lacks.  With "any_label", constants that could be enum labels lose their casts
 * even so.  Call this, and analyze the result, inside dt_loosen_enter().
 */
extern RawStmt *dt_loosen_text(const char *printed, const char *typed, bool any_label);

#endif
