/*
 * reshape.h
 *		Change the columns of a dynamic table under its consumers.
 *
 * Hold the table's refresh lock.
 */
#ifndef DT_REFRESH_RESHAPE_H
#define DT_REFRESH_RESHAPE_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/*
 * Like dt_binding_load(), but first gives the table's columns the types that the
 * query now has, and says whether it had to.  That locks out readers, and unbinds
 * the consumers.  Without "wait", returns NULL if a source or the table is busy, or
 * if the key of a large partitioned table would change.
 */
extern Query *dt_reshape_bind(const DtDefinition *definition, bool wait, bool *retyped);

/*
 * Takes the locks that dt_reshape_release_column() would wait for, all or none.  Call
 * it before locking readers out: whoever has a consumer may need to read the table.
 */
extern void dt_reshape_lock_consumers(Oid relid);

/*
 * Makes way for retyping or dropping a column of any table.  Those that use it will be
 * rebuilt for that reason, which is NULL if the column keeps its values.
 */
extern void dt_reshape_release_column(Oid source, int column, const char *reason);

/* Does a column keep its values if it gets this type?  See base/widening.h. */
extern bool dt_reshape_is_widening(Oid relid, const char *column, Oid type, int32 typmod);

/* Makes way for rewriting a table, or retyping an attribute, whose row type a query names. */
extern void dt_reshape_release_row_type(Oid relid);

/* Afterwards reads are refused until the table has been filled again. */
extern void dt_reshape_empty(Oid relid);

#endif
