/*
 * comments.c
 *		Store the comments of a command.  They are PostgreSQL's own, not part of the definition.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "ddl/commands/comments.h"

static void
store(Oid relid, AttrNumber attnum, const char *comment)
{
	char *present = GetComment(relid, RelationRelationId, attnum);

	if (strcmp(present != NULL ? present : "", comment != NULL ? comment : "") == 0)
		return;

	/* The lock that COMMENT takes. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	CreateComments(relid, RelationRelationId, attnum, comment);
}

void
dt_comments_store(const DtCommand *command, Oid relid)
{
	ListCell *cell;

	/* OR ALTER states all that there is to say about the table. */
	if (dt_command_option(command, "comment") != NULL || command->or_alter)
		store(relid, 0, dt_command_value(command, "comment"));
	foreach(cell, command->columns)
	{
		DtColumn *column = lfirst(cell);

		if (column->comment != NULL)
			store(relid, get_attnum(relid, column->name), column->comment);
	}
}
