/*
 * entrants.h
 *		Find the rows that have entered a frozen region since the last refresh.
 *
 * Call these inside dt_settings_enter(), on the refresh's snapshot.
 */
#ifndef DT_FILTER_ENTRANTS_H
#define DT_FILTER_ENTRANTS_H

#include "refresh/filter/frozen.h"
#include "refresh/filter/identity.h"

/* What is known of a refresh besides its netted changes. */
typedef struct DtRegionContext
{
	const DtPlan *plan;
	const DtState *state;
	DtRegion *region;
	DtIdentity identity;
	DtFeed *feed;	 /* NULL unless it has all changes since the last refresh */
	bool same_query; /* as far as is known, that refresh ran this query */
} DtRegionContext;

typedef struct DtEntrants DtEntrants;

/*
 * "sees_frozen" says that the changes will include all those to the query's frozen rows.
 * Returns NULL if no row can enter the region.
 */
extern DtEntrants *dt_entrants_begin(const DtRegionContext *known, DtTarget *target,
									 bool sees_frozen);

/* Takes each netted change, and whether its row is in the region. */
extern void dt_entrants_note(DtEntrants *entrants, DtChange *change, bool frozen);

/* Returns the changes that add the entrants to the table, and ends the search. */
extern DtRows *dt_entrants_finish(DtEntrants *entrants);

#endif
