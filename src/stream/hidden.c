/*
 * hidden.c
 *		Streams of the extension's own, which no user sees and no dump holds.
 *
 * Each is a foreign table in the internal schema, and a member of the extension.  It has no
 * columns, so it depends on no type and is read only through reader.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "base/statement.h"
#include "catalog/settings.h"
#include "stream/changes.h"
#include "stream/hidden.h"
#include "stream/lifecycle.h"

static Oid
create_relation(Oid source)
{
	CreateForeignTableStmt *stmt = makeNode(CreateForeignTableStmt);
	Oid namespace = dt_catalog_namespace();
	char *name = ChooseRelationName("dt", psprintf("%u", source), "stream", namespace, false);
	ObjectAddress stream = {RelationRelationId};
	int security_context;
	Oid user;

	stmt->base.relation = makeRangeVar(DT_INTERNAL_SCHEMA, name, -1);
	stmt->servername = DT_STREAM_SERVER;
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(dt_catalog_owner(), security_context | SECURITY_LOCAL_USERID_CHANGE);
	dt_statement_run_subcommand((Node *) stmt);
	SetUserIdAndSecContext(user, security_context);

	stream.objectId = get_relname_relid(name, namespace);
	recordDependencyOn(&stream,
					   &(ObjectAddress){ExtensionRelationId,
										get_extension_oid("dynamic_table", false)},
					   DEPENDENCY_EXTENSION);
	CommandCounterIncrement();
	return stream.objectId;
}

Oid
dt_hidden_stream_provide(Oid relid, Oid source)
{
	DtStreamState *state;
	DtSavedUser user;

	if (!dt_streams_is_hidden(relid))
		relid = create_relation(source);
	else if (dt_changes_examine(relid, &(int64){0}) == NULL)
		return relid;

	state = dt_stream_make_state(source);
	state->relid = relid;
	LockRelationOid(relid, AccessExclusiveLock);
	dt_settings_enter_as_owner(source, &user);
	dt_stream_start(state, InvalidOid);
	dt_settings_leave(&user);
	return relid;
}

void
dt_hidden_stream_drop(Oid relid)
{
	if (!dt_streams_is_hidden(relid))
		return;
	dt_hidden_drop(relid);
	dt_stream_forget(relid);
}
