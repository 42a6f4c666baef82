/*
 * on_drop_type.h
 *		Save values computed once before a dropped type takes their stage along.
 */
#ifndef DT_EVENTS_ON_DROP_TYPE_H
#define DT_EVENTS_ON_DROP_TYPE_H

extern void dt_on_drop_type_init(void);

#endif
