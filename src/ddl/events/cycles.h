/*
 * cycles.h
 *		Refuse a view that would make a dynamic table read itself.
 */
#ifndef DT_EVENTS_CYCLES_H
#define DT_EVENTS_CYCLES_H

/* Call it once the view has its new query. */
extern void dt_cycles_check_view(Oid view);

#endif
