/*
 * prepare.c
 *		Decide whether a table's shards can keep its fragments, and have them do so.
 *
 * If one cannot, the query is not split at all, and is recomputed through the engine.  Each
 * refresh asks again.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "catalog/copies.h"
#include "compat.h"
#include "compiler/fetched.h"
#include "refresh/shards/lines.h"
#include "refresh/shards/release.h"
#include "refresh/shards/shards.h"

/* In seconds.  A warehouse's timeout does not cover this step, in which a shard reads no rows. */
#define PREPARE_TIMEOUT 60

/* Returns no row if all is well.  To call a missing function would fill the shard's log. */
#define VERSION_QUERY                                                                              \
	"SELECT COALESCE((SELECT extversion FROM pg_catalog.pg_extension "                             \
	"WHERE extname = 'dynamic_table'), '') WHERE NOT EXISTS (SELECT FROM pg_catalog.pg_proc p "    \
	"JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace "                                    \
	"WHERE nspname = 'dynamic_table' AND proname = 'prepare_fragments')"

/* An obstacle that ends with this transaction, and so is not stored.  Compare its address. */
static const char locked_by_us[] = "";

typedef struct Answers
{
	const char *obstacle; /* the first one, as sentences */
	List *superseded;	  /* DtParts */
} Answers;

static void
note_obstacle(DtShardCall *call, const char *sentence)
{
	Answers *answers = call->arg;

	if (answers->obstacle == NULL)
		answers->obstacle = psprintf("Shard \"%s\" %s", call->shard.name, sentence);
}

static void
receive_version(DtShardCall *call, const char *version)
{
	note_obstacle(call,
				  version[0] == '\0' ?
					  "does not have the extension \"dynamic_table\"." :
					  psprintf("has version %s of the extension \"dynamic_table\".", version));
}

static void
receive_verdicts(DtShardCall *call, const char *lines)
{
	Answers *answers = call->arg;
	char tag;

	while ((tag = dt_line_next(&lines)) != 0)
	{
		char *field = dt_line_field(&lines);

		if (field == NULL || (tag != DT_LINE_OBSTACLE && tag != DT_LINE_SUPERSEDED))
			dt_line_reject();
		else if (tag == DT_LINE_OBSTACLE)
			note_obstacle(call, psprintf("cannot follow its part of the query. %s", field));
		else
			foreach_ptr(DtPart, part, ((DtShardParts *) call)->parts)
				if (strcmp(dt_part_name(part), field) == 0)
					answers->superseded = lappend(answers->superseded, part);
	}
}

/* A failure that may pass must not cost the table its copies.  Any other is an obstacle. */
static Answers
ask(List *shards, void (*receive)(DtShardCall *call, const char *value))
{
	Answers answers = {0};

	foreach_ptr(DtShardCall, call, shards)
	{
		call->timeout = PREPARE_TIMEOUT;
		call->gives_way = true;
		call->receive = receive;
		call->arg = &answers;
	}
	dt_engine_run(shards);
	foreach_ptr(DtShardCall, call, shards)
	{
		if (call->gave_way)
			return (Answers){locked_by_us};
		if (dt_engine_failure_may_pass(call))
			dt_engine_raise(call);
		if (call->sqlerrcode != 0)
			note_obstacle(call,
						  psprintf("cannot follow its part of the query: %s.", call->message));
	}
	return answers;
}

static const char *
no_name(const DtPart *part)
{
	return NULL;
}

static const char *
sql_of(const DtPart *part)
{
	return part->sql;
}

static const char *
time_zone_of(const DtPart *part)
{
	return part->fragment->time_zone;
}

static Answers
ask_to_prepare(List *parts, const char *(*name_of)(const DtPart *part))
{
	const char *(*arguments[])(const DtPart *) = {name_of, sql_of, time_zone_of, dt_part_position};
	List *shards = dt_parts_by_shard(parts);

	foreach_ptr(DtShardParts, shard, shards)
	{
		StringInfo sql = makeStringInfo();

		appendStringInfo(sql,
						 "SELECT * FROM dynamic_table.prepare_fragments(%d",
						 DT_SHARD_PROTOCOL);
		for (int i = 0; i < lengthof(arguments); i++)
		{
			appendStringInfoString(sql, ", ");
			dt_parts_append_array(sql, shard->parts, arguments[i]);
		}
		appendStringInfoChar(sql, ')');
		shard->call.sql = sql->data;
	}
	return ask(shards, receive_verdicts);
}

/* Why the shards could not keep these parts, or NULL.  Leaves nothing on any of them. */
static const char *
find_obstacle(List *parts)
{
	List *shards = dt_parts_by_shard(parts);
	const char *obstacle;

	foreach_ptr(DtShardCall, call, shards)
		call->sql = VERSION_QUERY;
	obstacle = ask(shards, receive_version).obstacle;
	return obstacle != NULL ? obstacle : ask_to_prepare(parts, no_name).obstacle;
}

static void
rename_parts(Oid relid, List *renamed, List *all)
{
	if (renamed == NIL)
		return;
	foreach_ptr(DtPart, part, renamed)
		dt_part_rename(part);
	dt_release_unless_kept(relid, renamed);
	dt_parts_store(relid, all);
}

/* The former parts stay until a fetch has removed their rows. */
static const char *
prepare_parts(Oid relid, const DtSplit *split)
{
	List *former;
	List *parts = dt_parts_match(relid, split, &former);
	List *all = list_concat_copy(parts, former);
	List *unnamed = NIL;
	const char *obstacle;
	Answers answers;

	foreach_ptr(DtPart, part, parts)
		if (part->id == 0)
			unnamed = lappend(unnamed, part);
	if ((obstacle = find_obstacle(unnamed)) != NULL)
		return obstacle;
	rename_parts(relid, unnamed, all);

	answers = ask_to_prepare(parts, dt_part_name);
	if (answers.obstacle == NULL)
	{
		/* The former name is left to whoever else uses it. */
		rename_parts(relid, answers.superseded, all);
		answers = ask_to_prepare(answers.superseded, dt_part_name);
	}
	if (answers.obstacle == locked_by_us)
		return locked_by_us;
	if (answers.obstacle != NULL)
		return (obstacle = find_obstacle(parts)) != NULL ? obstacle : answers.obstacle;
	dt_release_leftovers(dt_parts_by_shard(parts));
	return NULL;
}

static void
drop_all(Oid relid, const char *obstacle)
{
	dt_release_at_commit(relid, dt_parts_load(relid));
	dt_parts_store(relid, NIL);
	dt_copies_drop(relid, obstacle);
}

void
dt_shards_forget(Oid relid)
{
	drop_all(relid, NULL);
}

/* Stores the shards' verdict.  Returns whether the plan was compiled under another. */
static bool
settle(Oid relid, const DtPlan *plan, const char *obstacle)
{
	char *former = dt_copies_obstacle(relid);

	if (obstacle == locked_by_us)
	{
		dt_fetched_note_locked(relid);
		return true;
	}
	if (obstacle != NULL ? former != NULL && strcmp(former, obstacle) == 0 : plan->copies != NIL)
		return false;
	if (obstacle != NULL)
		drop_all(relid, obstacle);
	else
		dt_copies_provide(relid, dt_fetched_columns(plan->split));
	return true;
}

bool
dt_shards_define(const DtDefinition *definition, const DtPlan *plan)
{
	Oid relid = definition->relid;
	List *former;

	if (plan->split == NULL)
		dt_shards_forget(relid);
	if (plan->split == NULL || plan->has_written_shards)
		return false;
	return settle(relid,
				  plan,
				  dt_copies_obstacle(relid) != NULL ?
					  find_obstacle(dt_parts_match(relid, plan->split, &former)) :
					  NULL);
}

bool
dt_shards_prepare(const DtDefinition *definition, const DtPlan *plan)
{
	Oid relid = definition->relid;
	const char *obstacle;

	if (plan->split == NULL)
		dt_shards_forget(relid);
	if (plan->split == NULL || plan->has_written_shards)
		return false;
	obstacle = prepare_parts(relid, plan->split);
	if (!settle(relid, plan, obstacle))
		return false;
	if (obstacle != NULL && obstacle != locked_by_us && definition->refresh_mode == DT_MODE_AUTO)
		ereport(NOTICE,
				errmsg("dynamic table \"%s\" will be refreshed in full", get_rel_name(relid)),
				errdetail_internal("%s", obstacle));
	return true;
}
