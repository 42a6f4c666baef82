/*
 * compat.h
 *		Every difference between PostgreSQL 15, 16, 17 and 18.
 *
 * The code is written for the newest release.  Each shim says which release
 * changed what.  Include this after the server's headers.
 */
#ifndef DT_COMPAT_H
#define DT_COMPAT_H

#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "nodes/parsenodes.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"

#if PG_VERSION_NUM < 150000
#error "dynamic_table needs PostgreSQL 15 or later"
#endif

/* 16 moved the varlena macros out of postgres.h. */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* 16 merged the ownership checks of all kinds of object. */
#if PG_VERSION_NUM >= 160000
#define dt_owns_relation(relid, role) object_ownercheck(RelationRelationId, relid, role)
#else
#define dt_owns_relation(relid, role) pg_class_ownercheck(relid, role)
#endif

/* 16 added the number of partitions, for progress reports. */
#if PG_VERSION_NUM >= 160000
#define dt_define_index(relid, stmt) \
	DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid, -1, false, false, false, false, true)
#else
#define dt_define_index(relid, stmt) \
	DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid, false, false, false, false, true)
#endif

/* 18 added instrumentation to index scans, and dropped ExecutorRun's execute_once. */
#if PG_VERSION_NUM >= 180000
#define dt_index_beginscan(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, NULL, nkeys, 0)
#define dt_executor_run(desc) ExecutorRun(desc, ForwardScanDirection, 0)
#else
#define dt_index_beginscan(heap, index, snapshot, nkeys) \
	index_beginscan(heap, index, snapshot, nkeys, 0)
#define dt_executor_run(desc) ExecutorRun(desc, ForwardScanDirection, 0, true)
#endif

#endif
