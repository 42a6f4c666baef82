/*
 * alert.c
 *		Tell listeners that a dynamic table is in trouble.
 *
 * Anyone may listen, so a payload never holds an error message: it could quote rows.
 */
#include "postgres.h"

#include "commands/async.h"
#include "lib/stringinfo.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "catalog/alert.h"

#define CHANNEL "dynamic_table"

static void
add_member(StringInfo json, const char *key, const char *value)
{
	appendStringInfo(json, "%s\"%s\": ", json->len == 0 ? "{" : ", ", key);
	escape_json(json, value);
}

void
dt_alert(const char *event, Oid relid, int sqlerrcode)
{
	char *name = get_rel_name(relid);
	char *schema = get_namespace_name(get_rel_namespace(relid));
	StringInfoData payload;

	/* A client's transaction that had notified could not be prepared. */
	if (MyBgworkerEntry == NULL || name == NULL || schema == NULL)
		return;

	initStringInfo(&payload);
	add_member(&payload, "event", event);
	add_member(&payload, "schema_name", schema);
	add_member(&payload, "name", name);
	add_member(&payload, "qualified_name", quote_qualified_identifier(schema, name));
	if (sqlerrcode != 0)
		add_member(&payload, "state_code", unpack_sql_state(sqlerrcode));
	appendStringInfoChar(&payload, '}');
	Async_Notify(CHANNEL, payload.data);
}
