/*
 * scan.h
 *		The plan node that reads a table through an overlay.
 */
#ifndef DT_FRESH_SCAN_H
#define DT_FRESH_SCAN_H

#include "nodes/extensible.h"

#define DT_FRESH_SCAN_NAME "Fresh Read"

/* Its only child scans the stored rows, with the same conditions, and outputs their tids last. */
extern const CustomScanMethods dt_fresh_scan_methods;

#endif
