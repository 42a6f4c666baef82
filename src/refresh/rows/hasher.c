/*
 * hasher.c
 *		Hash some columns of a row, in C and in SQL.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compiler/tree/stage.h"
#include "refresh/rows/hasher.h"
#include "refresh/rows/image.h"

typedef struct HashedColumn
{
	int column;
	FmgrInfo *function; /* NULL to hash the image */
	Oid collation;
	DtImageType image;
} HashedColumn;

/*
 * A first key that is an integer or a time leads the hash.  New keys tend to be
 * near each other, and then so are their entries in a stage's index.
 */
struct DtHasher
{
	int leading_column;
	int leading_length; /* 0 if there is none */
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

static bool
is_ordinal(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID ||
		   type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* A key that cannot be hashed is left out, which costs only collisions. */
void
dt_hasher_add_key(DtHasher *hasher, int column, Oid type, Oid collation)
{
	TypeCacheEntry *entry = lookup_type_cache(type,
											  TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC);

	if (hasher->columns == NIL && hasher->leading_length == 0 && is_ordinal(type))
	{
		hasher->leading_column = column;
		hasher->leading_length = entry->typlen;
	}
	else if (OidIsValid(entry->hash_extended_proc))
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
	uint64 leading;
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
	if (hasher->leading_length == 0)
		return hash;

	leading = nulls[hasher->leading_column] ?
				  0 :
				  dt_image_integer(values[hasher->leading_column], hasher->leading_length);
	return hasher->columns == NIL ? leading : ((leading << 32) | (leading >> 32)) + (uint32) hash;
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

	Assert(PG_NARGS() > 0);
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
