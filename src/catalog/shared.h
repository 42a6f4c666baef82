/*
 * shared.h
 *		Shared memory that needs no preloading.
 */
#ifndef DT_CATALOG_SHARED_H
#define DT_CATALOG_SHARED_H

#include "utils/dsa.h"

/* For whatever grows.  It lasts as long as the server, and stays mapped. */
extern dsa_area *dt_shared_area(void);
extern int dt_shared_tranche(void);

/*
 * Finds a small struct by name.  The first caller's "initialize" gets it
 * zeroed, and may use the two functions above.
 */
extern void *dt_shared_struct(const char *name, Size size, void (*initialize)(void *));

#endif
