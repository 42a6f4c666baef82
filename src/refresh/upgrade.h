/*
 * upgrade.h
 *		Catch up after pg_upgrade or ALTER EXTENSION UPDATE.
 */
#ifndef DT_REFRESH_UPGRADE_H
#define DT_REFRESH_UPGRADE_H

#include "catalog/definition.h"

/*
 * If the table's derived state is from before an upgrade, binds its query and has
 * the next refresh rebuild the rest.  Hold the refresh lock, as the owner.
 */
extern void dt_upgrade_table(const DtDefinition *definition);

/* Does that for every table, suspended ones too.  For a worker, outside a transaction. */
extern void dt_upgrade_database(void);

#endif
