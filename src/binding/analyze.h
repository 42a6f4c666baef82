/*
 * analyze.h
 *		Bind a definition's text by name.
 */
#ifndef DT_BINDING_ANALYZE_H
#define DT_BINDING_ANALYZE_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/* Binds only to objects that the definition trusts.  Call it as the owner. */
extern Query *dt_analyze_definition(const DtDefinition *definition);

/* A digest of the names and types of the columns that a query reads.  Takes no lock. */
extern char *dt_analyze_column_types(Query *query);

/* This matches no digest.  Those do not cover the attributes of composite types. */
#define DT_TYPES_CHANGED "changed"

#endif
