/*
 * zones.h
 *		Local times and instants, for the rules of dates.
 *
 * PostgreSQL's timestamptz keeps no offset, so a TIMESTAMP_TZ is an instant whose zone is known
 * only as it is translated; see SfValue.  A zone of NULL is the session's.
 */
#ifndef DT_SNOWFLAKE_ZONES_H
#define DT_SNOWFLAKE_ZONES_H

#include "snowflake/values/rule.h"

/* The zone that one of Snowflake's names stands for. */
extern SfValue *dt_sf_named_zone(SfSite site, SfValue *name);

/* The zone of an instant.  Refuses one that is no longer known. */
extern SfValue *dt_sf_zone_of(SfSite site, const SfValue *instant);
extern SfValue *dt_sf_with_zone(const SfValue *instant, SfValue *zone);

/* A timestamp for a timestamptz, and the reverse. */
extern SfValue *dt_sf_local_time(SfSite site, SfValue *instant);
extern SfValue *dt_sf_instant(SfSite site, SfValue *local, SfValue *zone);

/* How far a local time is ahead of an instant's UTC, as an interval. */
extern SfValue *dt_sf_utc_offset(SfSite site, SfValue *local, SfValue *instant);

#endif
