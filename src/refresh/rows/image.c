/*
 * image.c
 *		Compare and hash values by how they are stored.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "compiler/tree/stage.h"
#include "refresh/rows/image.h"

typedef struct Bytes
{
	const char *data;
	size_t length;
	Datum storage; /* of a value passed by value */
} Bytes;

/* The fields of a row, or the bounds and elements of an array. */
typedef struct Parts
{
	int count;
	Datum *values;
	bool *nulls;
	DtImageType *types;
	ArrayType *array;
} Parts;

DtImageType
dt_image_type(Oid type)
{
	DtImageType image = {DT_IMAGE_BYTES};
	Oid element;

	get_typlenbyval(type, &image.length, &image.by_value);
	if (image.length != -1)
		return image;

	element = get_base_element_type(type);
	if (type_is_rowtype(type))
		image.kind = DT_IMAGE_ROW;
	else if (OidIsValid(element) && dt_image_type(element).kind != DT_IMAGE_BYTES)
		image.kind = DT_IMAGE_ARRAY_OF_ROWS;
	return image;
}

DtImageType *
dt_image_types(TupleDesc desc)
{
	DtImageType *types = palloc0(desc->natts * sizeof(DtImageType));

	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			types[i] = dt_image_type(TupleDescAttr(desc, i)->atttypid);
	return types;
}

/* The rest of the Datum depends on whether it was taken as signed. */
static inline uint64
significant_bits(DtImageType type, Datum value)
{
	Assert(type.length > 0 && type.length <= sizeof(Datum));
	return (uint64) value & (PG_UINT64_MAX >> (BITS_PER_BYTE * (sizeof(uint64) - type.length)));
}

static inline void
get_bytes(DtImageType type, Datum value, Bytes *bytes)
{
	if (type.by_value)
	{
		store_att_byval(&bytes->storage, value, type.length);
		bytes->data = (const char *) &bytes->storage;
		bytes->length = type.length;
	}
	else if (type.length == -1)
	{
		struct varlena *plain = (struct varlena *) DatumGetPointer(value);

		if (VARATT_IS_COMPRESSED(plain) || VARATT_IS_EXTERNAL(plain))
			plain = detoast_attr(plain);
		bytes->data = VARDATA_ANY(plain);
		bytes->length = VARSIZE_ANY_EXHDR(plain);
	}
	else
	{
		bytes->data = DatumGetPointer(value);
		bytes->length = type.length > 0 ? type.length : strlen(bytes->data);
	}
}

static Parts
get_fields(Datum value)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
											HeapTupleHeaderGetTypMod(header));
	Parts parts = {desc->natts, palloc(desc->natts * sizeof(Datum)), palloc(desc->natts)};

	parts.types = dt_image_types(desc);
	heap_deform_tuple(&tuple, desc, parts.values, parts.nulls);
	for (int i = 0; i < desc->natts; i++)
		parts.nulls[i] |= TupleDescAttr(desc, i)->attisdropped;
	ReleaseTupleDesc(desc);
	return parts;
}

static Parts
get_elements(Datum value)
{
	Parts parts = {.array = DatumGetArrayTypeP(value)};
	Oid element = ARR_ELEMTYPE(parts.array);
	DtImageType type = dt_image_type(element);
	char alignment;

	get_typlenbyvalalign(element, &type.length, &type.by_value, &alignment);
	deconstruct_array(parts.array,
					  element,
					  type.length,
					  type.by_value,
					  alignment,
					  &parts.values,
					  &parts.nulls,
					  &parts.count);
	parts.types = palloc(parts.count * sizeof(DtImageType));
	for (int i = 0; i < parts.count; i++)
		parts.types[i] = type;
	return parts;
}

static Parts
get_parts(DtImageType type, Datum value)
{
	check_stack_depth();
	return type.kind == DT_IMAGE_ROW ? get_fields(value) : get_elements(value);
}

/* Indexes on dynamic tables hold these hashes, so they must never change. */
static uint64
hash_image(DtImageType type, Datum value)
{
	uint64 hash = 0;
	Parts parts;

	if (type.kind == DT_IMAGE_BYTES)
	{
		Bytes bytes;

		get_bytes(type, value, &bytes);
		return hash_bytes_extended((const unsigned char *) bytes.data, bytes.length, 0);
	}

	/* NULLs leave no trace, so adding a field to a type keeps the hashes of its values. */
	parts = get_parts(type, value);
	for (int i = 0; i < parts.count; i++)
		if (!parts.nulls[i])
			hash = hash_combine64(hash, i + hash_image(parts.types[i], parts.values[i]));
	return hash;
}

static inline uint64
mix(uint64 hash, uint64 word)
{
	hash = (hash + word + 1) * UINT64CONST(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 32);
}

static inline uint64
mix_bytes(uint64 hash, DtImageType type, Datum value)
{
	uint64 word;
	Bytes bytes;

	get_bytes(type, value, &bytes);
	for (; bytes.length >= sizeof(word); bytes.length -= sizeof(word), bytes.data += sizeof(word))
	{
		memcpy(&word, bytes.data, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = bytes.length; bytes.length > 0; bytes.length--)
		word = (word << BITS_PER_BYTE) | (unsigned char) *bytes.data++;
	return mix(hash, word);
}

uint64
dt_image_hash_row(const DtImageType *types, int ncolumns, const Datum *values, const bool *nulls)
{
	uint64 hash = 0;

	for (int i = 0; i < ncolumns; i++)
	{
		if (nulls[i])
			hash = mix(hash, UINT64CONST(0x5555555555555555));
		else if (types[i].by_value)
			hash = mix(hash, significant_bits(types[i], values[i]));
		else if (types[i].kind == DT_IMAGE_BYTES)
			hash = mix_bytes(hash, types[i], values[i]);
		else
			hash = mix(hash, hash_image(types[i], values[i]));
	}
	return hash;
}

/* The lower bounds follow the dimensions. */
static size_t
bounds_size(ArrayType *array)
{
	return 2 * sizeof(int) * ARR_NDIM(array);
}

static bool
same_bounds(ArrayType *a, ArrayType *b)
{
	return ARR_NDIM(a) == ARR_NDIM(b) && memcmp(ARR_DIMS(a), ARR_DIMS(b), bounds_size(a)) == 0;
}

static bool
same_parts(Parts a, Parts b)
{
	if (a.count != b.count || (a.array != NULL && !same_bounds(a.array, b.array)))
		return false;
	for (int i = 0; i < a.count; i++)
	{
		/* Anonymous rows can differ in the types of their fields. */
		if (a.types[i].kind != b.types[i].kind || a.types[i].length != b.types[i].length ||
			a.types[i].by_value != b.types[i].by_value ||
			!dt_image_equal(a.types[i], a.values[i], a.nulls[i], b.values[i], b.nulls[i]))
			return false;
	}
	return true;
}

bool
dt_image_equal(DtImageType type, Datum a, bool a_null, Datum b, bool b_null)
{
	Bytes a_bytes;
	Bytes b_bytes;

	if (a_null || b_null)
		return a_null == b_null;
	if (type.by_value)
		return significant_bits(type, a) == significant_bits(type, b);
	if (type.kind != DT_IMAGE_BYTES)
		return same_parts(get_parts(type, a), get_parts(type, b));

	get_bytes(type, a, &a_bytes);
	get_bytes(type, b, &b_bytes);
	return a_bytes.length == b_bytes.length &&
		   memcmp(a_bytes.data, b_bytes.data, a_bytes.length) == 0;
}

/* Lengths come before contents, so that no two lists of values give the same bytes. */
void
dt_image_append(StringInfo out, DtImageType type, Datum value, bool isnull)
{
	Bytes bytes;
	Parts parts;

	if (isnull)
		pq_sendint32(out, -1);
	else if (type.kind == DT_IMAGE_BYTES)
	{
		get_bytes(type, value, &bytes);
		pq_sendint32(out, bytes.length);
		appendBinaryStringInfo(out, bytes.data, bytes.length);
	}
	else
	{
		parts = get_parts(type, value);
		pq_sendint32(out, parts.count);
		if (parts.array != NULL)
		{
			pq_sendint8(out, ARR_NDIM(parts.array));
			appendBinaryStringInfo(out, (char *) ARR_DIMS(parts.array), bounds_size(parts.array));
		}
		for (int i = 0; i < parts.count; i++)
			dt_image_append(out, parts.types[i], parts.values[i], parts.nulls[i]);
	}
}

/* Equal exactly when all the arguments have equal images. */
PG_FUNCTION_INFO_V1(dt_sql_image);

Datum
dt_sql_image(PG_FUNCTION_ARGS)
{
	DtImageType *types = fcinfo->flinfo->fn_extra;
	StringInfoData out;

	if (types == NULL)
	{
		types = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, PG_NARGS() * sizeof(DtImageType));
		for (int i = 0; i < PG_NARGS(); i++)
			types[i] = dt_image_type(get_fn_expr_argtype(fcinfo->flinfo, i));
		fcinfo->flinfo->fn_extra = types;
	}

	pq_begintypsend(&out);
	for (int i = 0; i < PG_NARGS(); i++)
		dt_image_append(&out, types[i], PG_GETARG_DATUM(i), PG_ARGISNULL(i));
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}

/* Hash some columns of a row, in C and in SQL. */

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

	foreach_ptr(HashedColumn, hashed, hasher->columns)
	{
		Datum value = values[hashed->column];
		uint64 part = 0;

		if (!nulls[hashed->column] && hashed->function == NULL)
			part = hash_image(hashed->image, value);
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

	if (flinfo->fn_expr == NULL || !IsA(flinfo->fn_expr, FuncExpr))
		ereport(ERROR,
				errcode(ERRCODE_INDETERMINATE_DATATYPE),
				errmsg("could not determine the types of the values to hash"));

	foreach_ptr(Node, arg, ((FuncExpr *) flinfo->fn_expr)->args)
	{
		if (by_equality)
			dt_hasher_add_key(hasher,
							  foreach_current_index(arg),
							  exprType(arg),
							  exprCollation(arg));
		else
			dt_hasher_add_image(hasher, foreach_current_index(arg), exprType(arg));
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

bool
dt_image_same_value(Oid type, Oid collation, NullableDatum a, NullableDatum b)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO);

	if (a.isnull || b.isnull || !OidIsValid(entry->eq_opr))
		return dt_image_equal(dt_image_type(type), a.value, a.isnull, b.value, b.isnull);
	return DatumGetBool(FunctionCall2Coll(&entry->eq_opr_finfo, collation, a.value, b.value));
}
