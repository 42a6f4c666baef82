/*
 * scan.h
 *		The plan node that reads a table through an overlay.
 */
#ifndef DT_FRESH_SCAN_H
#define DT_FRESH_SCAN_H

#include "nodes/extensible.h"

#define DT_FRESH_SCAN_NAME "Fresh Read"

/*
 * Its only child scans the stored rows, with the same conditions.  After the same
 * outputs, that gives any sort keys, any partition's OID, and then the tid.
 *
 * custom_private holds the Sort and the equality by which the added rows are found, and
 * custom_exprs any key.
 */
extern const CustomScanMethods dt_fresh_scan_methods;

#endif
