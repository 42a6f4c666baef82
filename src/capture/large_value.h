/*
 * large_value.h
 *		Identify a large value without copying it, and find it in its table again.
 */
#ifndef DT_CAPTURE_LARGE_VALUE_H
#define DT_CAPTURE_LARGE_VALUE_H

#include "access/detoast.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"

#include "compat.h"

/* Below these sizes a copy costs less than a digest, and the search for the value. */
#define DT_MIN_LARGE_PLAIN 256
#define DT_MIN_LARGE_COMPRESSED 64

typedef struct DtValueId
{
	uint8 bytes[sizeof(varatt_external)]; /* its TOAST pointer, or a digest if it is inline */
	uint32 inline_size;					  /* 0 if it is out of line */
} DtValueId;

/* A large value that a batch refers to, or holds. */
typedef struct DtLargeValue
{
	Oid member;
	int column;				  /* among the wanted ones */
	DtValueId id;			  /* of an inline value that the batch holds, only the size */
	ItemPointerData place;	  /* where the update put its row; only for an inline reference */
	struct varlena *contents; /* NULL for a reference */
	int offset;				  /* of the contents, in the data of the batch */
} DtLargeValue;

typedef Datum (*DtLargeValueFunction)(const DtLargeValue *value, void *arg);

static inline bool
dt_value_is_large(const void *value)
{
	if (VARATT_IS_1B(value))
		return VARATT_IS_EXTERNAL(value);
	return VARSIZE(value) >=
		   (VARATT_IS_COMPRESSED(value) ? DT_MIN_LARGE_COMPRESSED : DT_MIN_LARGE_PLAIN);
}

/* The value must be large, and as a row on disk has it. */
extern DtValueId dt_value_identify(const struct varlena *value);

/* The rest see what the active snapshot does.  A column is one of the heap's wanted ones. */
struct DtHeap;

/* Returns an out-of-line value, possibly compressed, or NULL if the heap has none such. */
extern struct varlena *dt_value_fetch_toasted(const struct DtHeap *heap, const DtValueId *id);
extern bool dt_value_has_toasted(const struct DtHeap *heap, const DtValueId *id);

/*
 * Looks for an inline value in the row at "place", and then in the rest of its page.
 * If it is found, sets "place" to its row.
 */
extern bool dt_value_find_inline(const struct DtHeap *heap, int column, const DtValueId *id,
								 ItemPointer place);

/* Copies the value from the row that was found. */
extern struct varlena *dt_value_fetch_inline(const struct DtHeap *heap, int column,
											 ItemPointer place);

/* Returns a row's value if it is large and inline, or else NULL. */
extern struct varlena *dt_value_inline_in(HeapTuple row, const struct DtHeap *heap, int column);

#endif
