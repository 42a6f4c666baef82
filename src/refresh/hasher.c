/*
 * hasher.c
 *		Hash some columns of a row, in C and in SQL.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compiler/stage.h"
#include "refresh/hasher.h"
#include "refresh/image.h"

typedef struct HashedColumn
{
	int column;
	FmgrInfo *function; /* NULL to hash the image */
	Oid collation;
	DtImageType image;
} HashedColumn;

struct DtHasher
{
	List *columns;
};

DtHasher *
dt_hasher_create(void)
{
	return palloc0(sizeof(DtHasher));
}

static HashedColumn *
add_column(DtHasher *hasher, int column)
{
	HashedColumn *hashed = palloc0(sizeof(HashedColumn));

	hashed->column = column;
	hasher->columns = lappend(hasher->columns, hashed);
	return hashed;
}

void
dt_hasher_add_image(DtHasher *hasher, int column, Oid type)
{
	add_column(hasher, column)->image = dt_image_type(type);
}

/* A key that cannot be hashed is left out, which costs only collisions. */
void
dt_hasher_add_key(DtHasher *hasher, int column, Oid type, Oid collation)
{
	TypeCacheEntry *entry = lookup_type_cache(type,
											  TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);

	if (OidIsValid(entry->hash_extended_proc))
	{
		HashedColumn *hashed = add_column(hasher, column);

		hashed->function = palloc(sizeof(FmgrInfo));
		hashed->collation = collation;
		fmgr_info(entry->hash_extended_proc, hashed->function);
	}
	else if (dt_type_has_one_spelling(type, -1, collation))
		dt_hasher_add_image(hasher, column, type);
}

uint64
dt_hasher_hash(DtHasher *hasher, const Datum *values, const bool *nulls)
{
	uint64 hash = 0;
	ListCell *cell;

	foreach(cell, hasher->columns)
	{
		HashedColumn *hashed = lfirst(cell);
		Datum value = values[hashed->column];
		uint64 part = 0;

		if (!nulls[hashed->column] && hashed->function == NULL)
			part = dt_image_hash(hashed->image, value);
		else if (!nulls[hashed->column])
			part = DatumGetUInt64(
				FunctionCall2Coll(hashed->function, hashed->collation, value, UInt64GetDatum(0)));
		hash = hash_combine64(hash, part);
	}
	return hash;
}

/* Each argument has its own collation, which only the call's expression knows. */
static DtHasher *
hasher_for_call(FmgrInfo *flinfo, bool by_equality)
{
	MemoryContext caller = MemoryContextSwitchTo(flinfo->fn_mcxt);
	DtHasher *hasher = dt_hasher_create();
	ListCell *cell;

	if (flinfo->fn_expr == NULL || !IsA(flinfo->fn_expr, FuncExpr))
		ereport(ERROR,
				errcode(ERRCODE_INDETERMINATE_DATATYPE),
				errmsg("could not determine the types of the values to hash"));

	foreach(cell, ((FuncExpr *) flinfo->fn_expr)->args)
	{
		Node *arg = lfirst(cell);

		if (by_equality)
			dt_hasher_add_key(hasher,
							  foreach_current_index(cell),
							  exprType(arg),
							  exprCollation(arg));
		else
			dt_hasher_add_image(hasher, foreach_current_index(cell), exprType(arg));
	}
	MemoryContextSwitchTo(caller);
	return hasher;
}

static Datum
hash_arguments(FunctionCallInfo fcinfo, bool by_equality)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];

	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = hasher_for_call(fcinfo->flinfo, by_equality);
	for (int i = 0; i < PG_NARGS(); i++)
	{
		values[i] = PG_GETARG_DATUM(i);
		nulls[i] = PG_ARGISNULL(i);
	}
	PG_RETURN_UINT64(dt_hasher_hash(fcinfo->flinfo->fn_extra, values, nulls));
}

PG_FUNCTION_INFO_V1(dt_sql_row_hash);

Datum
dt_sql_row_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, false);
}

PG_FUNCTION_INFO_V1(dt_sql_key_hash);

Datum
dt_sql_key_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, true);
}
