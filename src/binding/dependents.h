/*
 * dependents.h
 *		Find the dynamic tables that DDL on an object concerns.
 */
#ifndef DT_BINDING_DEPENDENTS_H
#define DT_BINDING_DEPENDENTS_H

#include "nodes/pg_list.h"

/* The ways in which a table can depend on an object. */
typedef enum DtDependence
{
	DT_DEPENDS_DIRECTLY,	  /* its query names the object */
	DT_DEPENDS_ON_CONTAINER,  /* it names the type, or one that contains it */
	DT_DEPENDS_ON_NAME,		  /* its text may spell the name of the object, or of a part of it */
	DT_DEPENDS_ON_PATH,		  /* its search path may list the schema; InvalidOid for any */
	DT_DEPENDS_AS_SOURCE,	  /* its text names the relation, even if another source is missing */
	DT_DEPENDS_THROUGH_VIEWS, /* it reads the relation, directly or through views */
} DtDependence;

/*
 * The dynamic tables that depend on an object, sorted by OID.  A "column" of 0 stands
 * for any part of it, and only DT_DEPENDS_DIRECTLY takes another.
 *
 * Takes no lock, so a caller that goes on to wait for one may have to ask again.
 */
extern List *dt_dependents_find(DtDependence how, Oid catalog, Oid object, int column);

/* A relation, and those whose columns change with its own: children and typed tables. */
extern List *dt_dependents_inheritors(Oid relid);

/* The views and materialized views that name a relation. */
extern List *dt_dependents_views(Oid relid);

#endif
