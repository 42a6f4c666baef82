/*
 * citus.c
 *		The layout of a distributed or reference table of Citus.
 *
 * Citus sends a relcache invalidation for a table whose shards it moves or splits, so a plan that
 * names the former ones is compiled again.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/split/layout.h"
#include "engine/citus.h"

static List *
describe_key(Oid relid, AttrNumber attnum)
{
	DtShardKey *key = palloc(sizeof(DtShardKey));
	Oid type;
	int32 typmod;

	*key = (DtShardKey){attnum, .strategy = HTEqualStrategyNumber};
	get_atttypetypmodcoll(relid, attnum, &type, &typmod, &key->collation);
	key->opfamily = lookup_type_cache(type, TYPECACHE_HASH_OPFAMILY)->hash_opf;
	return list_make1(key);
}

/*
 * Citus runs a command as the current user.  A shard would apply the table's row security by
 * itself, without the settings that a policy may read.
 */
static DtShardLayout *
find(RangeTblEntry *rte, Oid user)
{
	DtCitusTable *table = dt_citus_table(rte->relid);
	DtShardLayout *layout;

	if (table == NULL || user != GetUserId() ||
		(!rte->inh && rte->relkind == RELKIND_PARTITIONED_TABLE) ||
		check_enable_rls(rte->relid, InvalidOid, true) == RLS_ENABLED)
		return NULL;
	layout = palloc(sizeof(DtShardLayout));
	*layout = (DtShardLayout){&dt_shard_layout_citus, rte->relid, .is_whole = table->is_whole};
	layout->group = table->colocation;
	if (table->hashed_column != InvalidAttrNumber)
		layout->keys = describe_key(rte->relid, table->hashed_column);
	foreach_ptr(DtCitusShard, shard, table->shards)
	{
		DtPlacement *placement = palloc(sizeof(DtPlacement));

		*placement = (DtPlacement){{&dt_citus_engine, shard->group, user, shard->node},
								   rte->relid,
								   shard->table};
		layout->placements = lappend(layout->placements, placement);
	}
	return layout;
}

static bool
divides_alike(const DtShardLayout *a, const DtShardLayout *b)
{
	return a->group == b->group && a->group != 0;
}

/*
 * Citus itself relies on all nodes having the same extensions and collations, and the types of
 * a table's columns.  A user's function may be missing there, or read other tables.
 */
static bool
shares(const DtShardLayout *layout, Oid catalog, Oid object)
{
	if (catalog == CollationRelationId)
		return object < FirstNormalObjectId;
	return object < FirstGenbkiObjectId || OidIsValid(getExtensionOfObject(catalog, object)) ||
		   (catalog == TypeRelationId && type_is_enum(object) && dt_citus_distributes_type(object));
}

static const char *
column_name(const DtPlacement *placement, const char *name)
{
	return name;
}

static bool
has_moved(const DtShardLayout *layout)
{
	DtCitusTable *table = dt_citus_table(layout->relid);

	if (table == NULL || list_length(table->shards) != list_length(layout->placements))
		return true;
	foreach_ptr(DtCitusShard, shard, table->shards)
	{
		DtPlacement *placement = list_nth(layout->placements, foreach_current_index(shard));

		if (shard->group != placement->shard.node || strcmp(shard->table, placement->table) != 0)
			return true;
	}
	return false;
}

static bool
is_locked_by_us(const DtShardLayout *layout)
{
	foreach_oid(member, find_all_inheritors(layout->relid, NoLock, NULL))
		if (CheckRelationOidLockedByMe(member, ShareLock, true))
			return true;
	return false;
}

const DtShardLayoutKind dt_shard_layout_citus =
	{find, divides_alike, shares, column_name, has_moved, is_locked_by_us};
