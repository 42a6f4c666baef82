/*
 * once_refill.h
 *		Carry the values that are computed once over to a stage that is built anew.
 */
#ifndef DT_DELTA_ONCE_REFILL_H
#define DT_DELTA_ONCE_REFILL_H

#include "utils/relcache.h"

#include "refresh/delta/run.h"

/*
 * Fills "rel", the new table of the plan's last stage, with the rows whose values can
 * be kept.  Returns false if it wrote nothing; otherwise call dt_once_catch_up() next.
 * "former" is the last of the stages before this rebuild, or InvalidOid.  The other
 * new stages must have been built.
 */
extern bool dt_once_refill(const DtRun *run, Oid former, Relation rel);

#endif
