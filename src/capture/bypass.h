/*
 * bypass.h
 *		Ordinary tables whose rows another extension changes without firing triggers.
 */
#ifndef DT_CAPTURE_BYPASS_H
#define DT_CAPTURE_BYPASS_H

/* What to call such a table in a message; NULL for any other. */
extern const char *dt_bypass_kind(Oid relid);

/* Removes the capture triggers of a table that has just become one.  Hold AccessExclusiveLock. */
extern void dt_bypass_release(Oid relid);

#endif
