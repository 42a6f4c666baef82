/*
 * definition.h
 *		The foreign table that is a stream: its options.
 */
#ifndef DT_STREAM_DEFINITION_H
#define DT_STREAM_DEFINITION_H

#include "nodes/pg_list.h"

/* The columns that follow the table's own. */
#define DT_METADATA_ACTION "metadata$action"
#define DT_METADATA_ISUPDATE "metadata$isupdate"
#define DT_METADATA_ROW_ID "metadata$row_id"

/* What a dump holds of a stream, besides its columns. */
typedef struct DtStreamOptions
{
	char *table; /* qualified and quoted; only for messages, since the state has the OID */
	bool append_only;
	bool show_initial_rows;
} DtStreamOptions;

extern DtStreamOptions dt_stream_options(Oid relid);

/* As DefElems, for CREATE FOREIGN TABLE. */
extern List *dt_stream_list_options(DtStreamOptions options);

/* Keeps no reader out. */
extern void dt_stream_store_options(Oid relid, DtStreamOptions options);

/* The statement that would create it anew, without a semicolon.  NULL if it names no table. */
extern char *dt_stream_statement(Oid relid);

/* Raises an error unless the relation is a stream. */
extern void dt_stream_check(Oid relid);

#endif
