/*
 * tally.h
 *		An exact sum from which values can be taken out again.
 */
#ifndef DT_DELTA_TALLY_H
#define DT_DELTA_TALLY_H

#include "utils/numeric.h"

typedef struct DtTally DtTally;

/* From a stored tally, or empty for NULL.  It stays in the current memory context. */
extern DtTally *dt_tally_create(bytea *stored);

extern void dt_tally_add(DtTally *tally, Numeric value, int64 weight);
extern void dt_tally_add_integer(DtTally *tally, int64 value, int64 weight);

/* False if more was taken out than had been put in. */
extern bool dt_tally_is_sound(DtTally *tally);

/* NULL if empty.  Tallies of the same values give the same bytes. */
extern bytea *dt_tally_store(DtTally *tally);

#endif
