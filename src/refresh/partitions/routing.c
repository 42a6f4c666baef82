/*
 * routing.c
 *		Find the partition for a key, and collect those that are missing.
 *
 * All are collected before any is made, so that too many are refused at little cost.  A null key
 * of a range can only go to a default partition, which is used for nothing else.
 */
#include "postgres.h"

#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "catalog/definition.h"
#include "catalog/settings.h"
#include "compat.h"
#include "refresh/partitions/create.h"
#include "refresh/partitions/ranges.h"
#include "refresh/partitions/routing.h"

#define LIMIT_SETTING "dynamic_table.max_partitions"
#define MAX_LABEL_LENGTH 24

/* Four years of days.  To drop that many takes most of a lock table of the default size. */
static int max_partitions = 1500;

struct DtMissing
{
	MemoryContext context;

	/* Set when the first is found missing. */
	char strategy;
	Oid type;
	DtRanges *ranges;
	int modulus;

	List *bounds; /* DtRanges in order, of which a list uses only the lower bound */
	bool for_null;
	List *remainders;
};

void
dt_routing_init(void)
{
	DefineCustomIntVariable(LIMIT_SETTING,
							"Sets how many partitions a dynamic table can have.",
							"A refresh whose rows need more fails.",
							&max_partitions,
							max_partitions,
							1,
							PG_INT16_MAX,
							PGC_SUSET,
							0,
							NULL,
							NULL,
							NULL);
}

static void
check_limit(Relation rel, int count)
{
	if (count > max_partitions)
		ereport(ERROR,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("dynamic table \"%s\" would have more than %d partitions",
					   RelationGetRelationName(rel),
					   max_partitions),
				errhint("Leave stray keys out of the query, choose fewer and larger partitions, "
						"drop empty or frozen ones, or raise the limit \"%s\".",
						LIMIT_SETTING));
}

static int
read_modulus(const char *text)
{
	long count = text[strspn(text, "0123456789")] == '\0' ? strtol(text, NULL, 10) : 0;

	if (count < 1)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid number of partitions: \"%s\"", text),
				errdetail("It must be a whole number, and more than zero."));
	return (int) Min(count, PG_INT32_MAX);
}

Form_pg_attribute
dt_routing_check(Relation rel, const DtPartitioning *partitioning)
{
	AttrNumber attnum = get_attnum(RelationGetRelid(rel), partitioning->column);
	char strategy = dt_partitioning_strategy(partitioning);
	Form_pg_attribute column;

	if (attnum <= 0)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" named in partition key does not exist",
					   partitioning->column));
	column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	if (strategy == PARTITION_STRATEGY_RANGE)
		(void) dt_ranges_make(column, partitioning->size);
	else if (strategy == PARTITION_STRATEGY_HASH)
		check_limit(rel, read_modulus(partitioning->size));
	return column;
}

/* Partitions that exist */

/* The last bound of a range table that is not above the value, or -1. */
static int
find_bound(PartitionKey key, PartitionBoundInfo bounds, Datum value)
{
	bool is_equal;

	return partition_range_datum_bsearch(key->partsupfunc,
										 key->partcollation,
										 bounds,
										 1,
										 &value,
										 &is_equal);
}

/* The index of the partition whose bounds name the value, or -1. */
static int
find_index(PartitionKey key, PartitionBoundInfo bounds, NullableDatum value)
{
	bool is_equal = false;
	int offset;

	if (bounds == NULL)
		return -1;
	if (key->strategy == PARTITION_STRATEGY_HASH)
		return bounds->indexes[compute_partition_hash_value(1,
															key->partsupfunc,
															key->partcollation,
															&value.value,
															&value.isnull) %
							   bounds->nindexes];
	if (value.isnull)
		return partition_bound_accepts_nulls(bounds) ? bounds->null_index : bounds->default_index;
	if (key->strategy == PARTITION_STRATEGY_RANGE)
		return bounds->indexes[find_bound(key, bounds, value.value) + 1];

	offset = partition_list_bsearch(key->partsupfunc,
									key->partcollation,
									bounds,
									value.value,
									&is_equal);
	return offset >= 0 && is_equal ? bounds->indexes[offset] : -1;
}

Oid
dt_routing_find(Relation rel, NullableDatum key)
{
	PartitionDesc partitions = RelationGetPartitionDesc(rel, true);
	int index = find_index(RelationGetPartitionKey(rel), partitions->boundinfo, key);

	return index >= 0 ? partitions->oids[index] : InvalidOid;
}

/* Partitions that are missing */

DtMissing *
dt_missing_create(void)
{
	DtMissing *missing = palloc0(sizeof(DtMissing));

	missing->context = CurrentMemoryContext;
	return missing;
}

static void
load_partitioning(DtMissing *missing, Relation rel)
{
	DtPartitioning declared = dt_definition_load(RelationGetRelid(rel))->partitioning;
	Form_pg_attribute column = dt_routing_check(rel, &declared);

	missing->strategy = dt_partitioning_strategy(&declared);
	missing->type = column->atttypid;
	if (missing->strategy == PARTITION_STRATEGY_RANGE)
		missing->ranges = dt_ranges_make(column, declared.size);
	else if (missing->strategy == PARTITION_STRATEGY_HASH)
		missing->modulus = read_modulus(declared.size);
}

static int
compare(PartitionKey key, Datum a, Datum b)
{
	return DatumGetInt32(FunctionCall2Coll(key->partsupfunc, key->partcollation[0], a, b));
}

/* Where a partition for the value belongs among those noted, or -1 if it is there. */
static int
find_place(const DtMissing *missing, PartitionKey key, Datum value)
{
	int place = 0;
	DtRange *before;

	for (int end = list_length(missing->bounds); place < end;)
	{
		int middle = (place + end) / 2;

		if (compare(key, ((DtRange *) list_nth(missing->bounds, middle))->lower, value) <= 0)
			place = middle + 1;
		else
			end = middle;
	}
	if (place == 0)
		return 0;
	before = list_nth(missing->bounds, place - 1);
	if (missing->strategy == PARTITION_STRATEGY_LIST)
		return compare(key, before->lower, value) == 0 ? -1 : place;
	return before->is_last || compare(key, value, before->upper) < 0 ? -1 : place;
}

/* The neighbors may have been made in another time zone, or under its former rules. */
static DtRange
fit_between_neighbors(DtRange range, PartitionKey key, PartitionBoundInfo bounds, Datum value)
{
	int below = bounds != NULL ? find_bound(key, bounds, value) : -1;
	int above = below + 1;

	if (below >= 0 && bounds->kind[below][0] == PARTITION_RANGE_DATUM_VALUE &&
		compare(key, bounds->datums[below][0], range.lower) > 0)
		range.lower = bounds->datums[below][0];
	if (bounds != NULL && above < bounds->ndatums &&
		bounds->kind[above][0] == PARTITION_RANGE_DATUM_VALUE &&
		(range.is_last || compare(key, bounds->datums[above][0], range.upper) < 0))
		range = (DtRange){range.lower, bounds->datums[above][0]};
	return range;
}

static Datum
copy_value(PartitionKey key, Datum value)
{
	if (key->parttyplen[0] == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	return datumCopy(value, key->parttypbyval[0], key->parttyplen[0]);
}

static void
note_value(DtMissing *missing, PartitionKey key, PartitionBoundInfo bounds, Datum value)
{
	int place = find_place(missing, key, value);
	DtRange range = {value, .is_last = true};
	MemoryContext caller;

	if (place < 0)
		return;
	if (missing->strategy == PARTITION_STRATEGY_RANGE)
		range = fit_between_neighbors(dt_ranges_find(missing->ranges, value), key, bounds, value);

	caller = MemoryContextSwitchTo(missing->context);
	range.lower = copy_value(key, range.lower);
	range.upper = range.is_last ? (Datum) 0 : copy_value(key, range.upper);
	missing->bounds = list_insert_nth(missing->bounds,
									  place,
									  memcpy(palloc(sizeof(DtRange)), &range, sizeof(DtRange)));
	MemoryContextSwitchTo(caller);
}

void
dt_missing_note(DtMissing *missing, Relation rel, NullableDatum value)
{
	PartitionKey key = RelationGetPartitionKey(rel);
	PartitionDesc partitions = RelationGetPartitionDesc(rel, true);
	PartitionBoundInfo bounds = partitions->boundinfo;

	if (missing->remainders != NIL || find_index(key, bounds, value) >= 0)
		return;
	if (missing->strategy == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(missing->context);

		load_partitioning(missing, rel);
		for (int i = 0; i < missing->modulus; i++)
			if (bounds == NULL || bounds->indexes[i % bounds->nindexes] < 0)
				missing->remainders = lappend_int(missing->remainders, i);
		MemoryContextSwitchTo(caller);
	}

	if (missing->strategy == PARTITION_STRATEGY_HASH)
		return;
	if (value.isnull)
		missing->for_null = true;
	else
		note_value(missing, key, bounds, value.value);
	check_limit(rel, partitions->nparts + list_length(missing->bounds) + missing->for_null);
}

/* Describing them */

static List *
add_partition(List *partitions, const char *label, const char *bound)
{
	DtNewPartition *partition = palloc(sizeof(DtNewPartition));

	*partition = (DtNewPartition){psprintf("p%.*s", MAX_LABEL_LENGTH, label), bound};
	return lappend(partitions, partition);
}

static char *
print_value(const DtMissing *missing, Datum value)
{
	DtSavedUser saved;
	Oid function;
	bool is_varlena;
	char *text;

	getTypeOutputInfo(missing->type, &function, &is_varlena);
	dt_settings_enter_canonical(&saved);
	text = OidOutputFunctionCall(function, value);
	dt_settings_leave(&saved);
	return text;
}

static List *
add_list_partition(List *partitions, const char *value)
{
	StringInfo label = makeStringInfo();

	appendStringInfoChar(label, '_');
	for (const char *next = value; *next != '\0'; next++)
		if (!IS_HIGHBIT_SET(*next) && isalnum((unsigned char) *next))
			appendStringInfoChar(label, (char) pg_ascii_tolower(*next));
	return add_partition(partitions,
						 label->data,
						 psprintf("FOR VALUES IN (%s)", quote_literal_cstr(value)));
}

static List *
add_range_partition(List *partitions, const DtMissing *missing, DtRange range)
{
	char *lower = quote_literal_cstr(print_value(missing, range.lower));
	char *upper = range.is_last ? "MAXVALUE" :
								  quote_literal_cstr(print_value(missing, range.upper));

	return add_partition(partitions,
						 dt_ranges_label(missing->ranges, range),
						 psprintf("FOR VALUES FROM (%s) TO (%s)", lower, upper));
}

List *
dt_missing_list(const DtMissing *missing)
{
	bool is_list = missing->strategy == PARTITION_STRATEGY_LIST;
	List *partitions = NIL;

	foreach_int(remainder, missing->remainders)
		partitions = add_partition(partitions,
								   psprintf("%d", remainder),
								   psprintf("FOR VALUES WITH (MODULUS %d, REMAINDER %d)",
											missing->modulus,
											remainder));
	foreach_ptr(DtRange, range, missing->bounds)
		partitions = is_list ? add_list_partition(partitions, print_value(missing, range->lower)) :
							   add_range_partition(partitions, missing, *range);
	if (missing->for_null)
		partitions = add_partition(partitions, "_null", is_list ? "FOR VALUES IN (NULL)" : NULL);
	return partitions;
}
