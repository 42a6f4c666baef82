/*
 * lines.h
 *		The text in which a shard's functions answer a coordinator.
 *
 * A line has a tag, and fields as in COPY's text format.  Each value that a function returns is
 * a number of whole lines, so values can be joined.
 */
#ifndef DT_SHARDS_LINES_H
#define DT_SHARDS_LINES_H

#include "lib/stringinfo.h"

/* Raise it when a release changes those functions or their answers. */
#define DT_SHARD_PROTOCOL 1

/* In place of a position: the fragment is to be computed anew. */
#define DT_POSITION_REBUILD "rebuild"

typedef enum DtLineTag
{
	/* From prepare_fragments(). */
	DT_LINE_OBSTACLE = 'O',	  /* why a fragment cannot be kept, as a sentence */
	DT_LINE_SUPERSEDED = 'S', /* the name of one that another caller has read past the position */

	/* From fetch_fragments().  Each fragment has one of the first two, and then its rows. */
	DT_LINE_CHANGES = 'C', /* the new position */
	DT_LINE_WHOLE = 'W',   /* the same, and why all rows are sent */
	DT_LINE_ROW = 'R'	   /* a weight, and the columns */
} DtLineTag;

extern void dt_line_begin(StringInfo out, DtLineTag tag);
extern void dt_line_add(StringInfo out, const char *field); /* which may be NULL */
extern void dt_line_end(StringInfo out);

/* Moves to the next line, and returns its tag; or 0 at the end.  Read all its fields. */
extern char dt_line_next(const char **cursor);

/* Returns a palloc'd string, or NULL.  Raises an error if the line has no more. */
extern char *dt_line_field(const char **cursor);

/* Raises that error, for any line that makes no sense. */
extern void dt_line_reject(void);

#endif
