/*
 * hasher.h
 *		Hash some columns of a row.
 */
#ifndef DT_ROWS_HASHER_H
#define DT_ROWS_HASHER_H

typedef struct DtHasher DtHasher;

extern DtHasher *dt_hasher_create(void);

/* Adds a column, from 0, to be hashed by its image. */
extern void dt_hasher_add_image(DtHasher *hasher, int column, Oid type);

/* Adds a column whose equal values must hash alike, whatever their image. */
extern void dt_hasher_add_key(DtHasher *hasher, int column, Oid type, Oid collation);

/* Leaks memory into the current context. */
extern uint64 dt_hasher_hash(DtHasher *hasher, const Datum *values, const bool *nulls);

#endif
