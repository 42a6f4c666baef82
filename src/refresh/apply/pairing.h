/*
 * pairing.h
 *		Match the rows that go with those that come, by the keys that foreign keys reference.
 */
#ifndef DT_APPLY_PAIRING_H
#define DT_APPLY_PAIRING_H

#include "refresh/apply/writer.h"

typedef struct DtPairing DtPairing;

/* NULL if no foreign key references the table. */
extern DtPairing *dt_pairing_create(DtTarget *target);

/* Takes a netted change.  A row that goes has its tid, and the weight -1. */
extern void dt_pairing_add(DtPairing *pairing, DtChange *change);

/* Writes each pair as an update, and gives the other changes to "rest".  Ends the pairing. */
extern void dt_pairing_finish(DtPairing *pairing, DtWriter *writer, DtNetter *rest);

/* Does every foreign key have an ON UPDATE action, so that a referenced key can change? */
extern bool dt_pairing_keys_can_change(Relation rel);

#endif
