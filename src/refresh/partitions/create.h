/*
 * create.h
 *		Give a dynamic table new partitions, without keeping its readers waiting.
 */
#ifndef DT_PARTITIONS_CREATE_H
#define DT_PARTITIONS_CREATE_H

#include "nodes/pg_list.h"

typedef struct DtNewPartition
{
	const char *label; /* ends its name */
	const char *bound; /* as in ATTACH PARTITION; NULL for the null keys of a range */
} DtNewPartition;

/* Call it as the table's owner, with the refresh lock, and without having the table open. */
extern void dt_partitions_create(Oid relid, List *partitions);

#endif
