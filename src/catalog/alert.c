/*
 * alert.c
 *		Tell listeners that a dynamic table is in trouble.
 *
 * Anyone may listen, so a payload never holds an error message: it could quote rows.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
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

/* Returns false if the table has gone. */
static bool
begin_payload(StringInfo payload, const char *event, Oid relid)
{
	char *name = get_rel_name(relid);
	char *schema = get_namespace_name(get_rel_namespace(relid));

	if (name == NULL || schema == NULL)
		return false;
	initStringInfo(payload);
	add_member(payload, "event", event);
	add_member(payload, "schema_name", schema);
	add_member(payload, "name", name);
	add_member(payload, "qualified_name", quote_qualified_identifier(schema, name));
	return true;
}

void
dt_alert(const char *event, Oid relid, int sqlerrcode)
{
	StringInfoData payload;

	/* A client's transaction that had notified could not be prepared. */
	if (MyBgworkerEntry == NULL || !begin_payload(&payload, event, relid))
		return;
	if (sqlerrcode != 0)
		add_member(&payload, "state_code", unpack_sql_state(sqlerrcode));
	Async_Notify(CHANNEL, psprintf("%s}", payload.data));
}

void
dt_alert_violation(Oid relid, const char *expectation, int64 nrows)
{
	bool may_be_prepared = max_prepared_xacts > 0 && IsTransactionBlock();
	StringInfoData payload;

	if (may_be_prepared || !begin_payload(&payload, "violation", relid))
		return;
	add_member(&payload, "expectation", expectation);
	Async_Notify(CHANNEL, psprintf("%s, \"rows\": " INT64_FORMAT "}", payload.data, nrows));
}
