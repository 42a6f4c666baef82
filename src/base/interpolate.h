/*
 * interpolate.h
 *		The continuous percentile that lies between two values.
 */
#ifndef DT_BASE_INTERPOLATE_H
#define DT_BASE_INTERPOLATE_H

/*
 * Of "count" sorted float8s, intervals or numerics, "first" has the rank
 * floor(fraction * (count - 1)), from 0, and "second" the next.
 */
extern Datum dt_interpolate(Oid type, Datum first, Datum second, float8 fraction, int64 count);

#endif
