/*
 * resolve.h
 *		The objects that a name in a function's body may stand for.
 *
 * A path is a list of schemas' OIDs.  Nothing here locks an object or checks a privilege.
 */
#ifndef DT_PASSES_RESOLVE_H
#define DT_PASSES_RESOLVE_H

#include "access/htup.h"
#include "nodes/primnodes.h"

/* The path within a function, given its row of pg_proc and its caller's path, or NIL. */
extern List *dt_resolve_path(HeapTuple function, List *callers);

/* InvalidOid if there is none. */
extern Oid dt_resolve_relation(const RangeVar *name, List *path);
extern Oid dt_resolve_type(const RangeVar *name, List *path);

/* Is it a user's function, in another language than C? */
extern bool dt_resolve_has_body(Oid function);

/* The rest return the OIDs of functions, sorted.  The arguments' types are not known. */
extern List *dt_resolve_function(const RangeVar *name, List *path);

/*
 * These two leave out functions in C, or each new extension would cause a rebuild.  The first
 * adds to "in_c" those that may read a setting.
 */
extern List *dt_resolve_operator(const char *name, List **in_c);

/* A body need not name its casts, so this gives all among the built-in types and "types". */
extern List *dt_resolve_casts(List *types);

#endif
