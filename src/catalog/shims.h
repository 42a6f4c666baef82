/*
 * shims.h
 *		Differences between PostgreSQL releases that concern the commands.
 */
#ifndef DT_CATALOG_SHIMS_H
#define DT_CATALOG_SHIMS_H

#include "catalog/pg_constraint.h"

/* 18 gave NOT NULL constraints rows in pg_constraint; 17 has them for domains. */
#if PG_VERSION_NUM < 170000
#define CONSTRAINT_NOTNULL 'n'
#endif

#endif
