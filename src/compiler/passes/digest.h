/*
 * digest.h
 *		Sum up the definitions of objects, so that a change to any of them is noticed.
 */
#ifndef DT_PASSES_DIGEST_H
#define DT_PASSES_DIGEST_H

#include "compiler/passes/references.h"

/* Each of these returns "digest" with more added to it. */
extern uint64 dt_digest_string(uint64 digest, const char *string);

/* Covers neither the functions' OIDs nor their names. */
extern uint64 dt_digest_functions(uint64 digest, List *functions);

/* Covers all but the relations, whose rows matter too. */
extern uint64 dt_digest_references(uint64 digest, const DtReferences *references);

#endif
