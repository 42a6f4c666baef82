/*
 * advise_loading.c
 *		Tell whoever creates the extension how to get the typed statements.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "catalog/settings.h"
#include "scheduler/roster.h"

PG_FUNCTION_INFO_V1(dt_sql_advise_loading);

/* Says nothing if new sessions load the library already. */
Datum
dt_sql_advise_loading(PG_FUNCTION_ARGS)
{
	List *libraries;
	StringInfoData list;
	int guc_level;
	ListCell *cell;

	if (dt_preloaded ||
		!SplitDirectoriesString(pstrdup(session_preload_libraries_string), ',', &libraries))
		PG_RETURN_VOID();
	initStringInfo(&list);
	foreach(cell, libraries)
	{
		if (strstr(lfirst(cell), "dynamic_table") != NULL)
			PG_RETURN_VOID();
		appendStringInfo(&list, "%s, ", quote_literal_cstr(lfirst(cell)));
	}

	/* An extension's script runs with notices turned off. */
	guc_level = NewGUCNestLevel();
	dt_settings_apply("client_min_messages", "notice");
	ereport(
		NOTICE,
		errmsg(
			"to use CREATE DYNAMIC TABLE in new sessions, run: ALTER DATABASE %s SET session_preload_libraries = %s'dynamic_table';",
			quote_identifier(get_database_name(MyDatabaseId)),
			list.data));
	AtEOXact_GUC(true, guc_level);
	PG_RETURN_VOID();
}
