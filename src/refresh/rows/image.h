/*
 * image.h
 *		Compare and hash values by how they are stored.
 *
 * Rows are told apart by image, not by equality: 1.0 is not 1.00, and json has
 * no equality at all.  Compression and TOAST make no difference.  These
 * functions leak memory into the current context.
 */
#ifndef DT_ROWS_IMAGE_H
#define DT_ROWS_IMAGE_H

#include "access/tupdesc.h"
#include "lib/stringinfo.h"

typedef enum DtImageKind
{
	DT_IMAGE_BYTES,
	DT_IMAGE_ROW, /* its header and its fields' compression vary, so look inside */
	DT_IMAGE_ARRAY_OF_ROWS
} DtImageKind;

typedef struct DtImageType
{
	DtImageKind kind;
	int16 length;
	bool by_value;
} DtImageType;

extern DtImageType dt_image_type(Oid type);

/* One for each column. */
extern DtImageType *dt_image_types(TupleDesc desc);

/* A value of a signed type that is passed by value, and has 2, 4 or 8 bytes. */
static inline int64
dt_image_integer(Datum value, int length)
{
	if (length == sizeof(int64))
		return DatumGetInt64(value);
	return length == sizeof(int32) ? DatumGetInt32(value) : DatumGetInt16(value);
}

/* Quicker than a DtHasher, but good only within this process. */
extern uint64 dt_image_hash_row(const DtImageType *types, int ncolumns, const Datum *values,
								const bool *nulls);

extern bool dt_image_equal(DtImageType type, Datum a, bool a_null, Datum b, bool b_null);

/* Appends bytes that are the same exactly when the images are. */
extern void dt_image_append(StringInfo out, DtImageType type, Datum value, bool isnull);

/* By the type's equality if it has one, and otherwise by their images.  Two NULLs are the same. */
extern bool dt_image_same_value(Oid type, Oid collation, NullableDatum a, NullableDatum b);

typedef struct DtHasher DtHasher;

extern DtHasher *dt_hasher_create(void);

/* Adds a column, from 0, to be hashed by its image. */
extern void dt_hasher_add_image(DtHasher *hasher, int column, Oid type);

/* Adds a column whose equal values must hash alike, whatever their image. */
extern void dt_hasher_add_key(DtHasher *hasher, int column, Oid type, Oid collation);

/* Leaks memory into the current context. */
extern uint64 dt_hasher_hash(DtHasher *hasher, const Datum *values, const bool *nulls);

#endif
