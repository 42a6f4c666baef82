/*
 * relation.h
 *		Ask about relations that need not be locked, and hear of changes to them.
 */
#ifndef DT_BASE_RELATION_H
#define DT_BASE_RELATION_H

/* Raises an error if there is no such relation, and otherwise returns its name. */
extern char *dt_relation_check_exists(Oid relid);

/* InvalidOid if the relation has gone. */
extern Oid dt_relation_owner(Oid relid);

/* Its qualified name as SQL, with quotes where it needs them.  NULL if it has gone. */
extern char *dt_relation_qualified_name(Oid relid);

/*
 * Like CacheRegisterRelcacheCallback().  PostgreSQL has room for only ten of those, and ends the
 * session at the next, so ours share one.
 */
typedef void (*DtRelationCallback)(Oid relid);
extern void dt_relation_listen(DtRelationCallback callback);

#endif
