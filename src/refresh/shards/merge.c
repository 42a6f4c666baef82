/*
 * merge.c
 *		Bring a part's rows in a copy to what its shard has sent.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "base/hidden.h"
#include "catalog/copies.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/indexes.h"
#include "refresh/rows/netter.h"
#include "refresh/shards/lines.h"
#include "refresh/shards/merge.h"

struct DtMerge
{
	MemoryContext context;
	MemoryContext row_context;
	Relation rel;
	CatalogIndexState indexes;
	Oid index;
	int64 part;
	DtMergeKind kind;
	DtRows *changes;
	DtNetter *netter; /* NULL if nothing can cancel */

	int ncolumns;
	DtImageType *types;
	DtHasher *hasher;
	FmgrInfo *inputs;
	Oid *input_parameters;
	void **domain_caches;

	/* For a row of the copy. */
	Datum *values;
	bool *nulls;
};

DtRows *
dt_merge_create_changes(Oid copy)
{
	Relation rel = table_open(copy, AccessShareLock);
	int ncolumns = RelationGetNumberOfAttributes(rel) - DT_COPY_NEXTRA;
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns + 1);

	for (int attnum = 1; attnum <= ncolumns; attnum++)
		TupleDescCopyEntry(desc, (AttrNumber) attnum, RelationGetDescr(rel), (AttrNumber) attnum);
	TupleDescInitEntry(desc, (AttrNumber) (ncolumns + 1), "weight", INT8OID, -1, 0);
	table_close(rel, NoLock);
	return dt_rows_create(desc);
}

DtMerge *
dt_merge_begin(Oid copy, int64 part, DtMergeKind kind, DtRows *changes)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "merge of a part", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	DtMerge *merge = palloc0(sizeof(DtMerge));
	int ncolumns = changes->desc->natts - 1;

	merge->context = context;
	merge->row_context = AllocSetContextCreate(context, "fetched row", ALLOCSET_DEFAULT_SIZES);
	merge->rel = table_open(copy, RowExclusiveLock);
	merge->indexes = CatalogOpenIndexes(merge->rel);
	merge->index = dt_copies_index(copy);
	merge->part = part;
	merge->kind = kind;
	merge->changes = changes;
	merge->netter = kind != DT_MERGE_FIRST ? dt_netter_create(changes->desc, NULL) : NULL;
	merge->ncolumns = ncolumns;
	merge->types = dt_image_types(changes->desc);
	merge->hasher = dt_hasher_create();
	merge->inputs = palloc(ncolumns * sizeof(FmgrInfo));
	merge->input_parameters = palloc(ncolumns * sizeof(Oid));
	merge->domain_caches = palloc0(ncolumns * sizeof(void *));
	merge->values = palloc((ncolumns + DT_COPY_NEXTRA) * sizeof(Datum));
	merge->nulls = palloc0(ncolumns + DT_COPY_NEXTRA);
	for (int i = 0; i < ncolumns; i++)
	{
		Oid type = TupleDescAttr(changes->desc, i)->atttypid;
		Oid function;

		getTypeInputInfo(type, &function, &merge->input_parameters[i]);
		fmgr_info(function, &merge->inputs[i]);
		dt_hasher_add_image(merge->hasher, i, type);
	}
	MemoryContextSwitchTo(caller);
	return merge;
}

static void
note_change(DtMerge *merge, const DtChange *change, int weight)
{
	change->values[merge->ncolumns] = Int64GetDatum(weight);
	change->nulls[merge->ncolumns] = false;
	dt_rows_add(merge->changes, change->values, change->nulls);
}

static Datum
hash_of(DtMerge *merge, const DtChange *change)
{
	return UInt64GetDatum(dt_hasher_hash(merge->hasher, change->values, change->nulls));
}

static void
insert_rows(DtMerge *merge, const DtChange *change)
{
	memcpy(merge->values, change->values, merge->ncolumns * sizeof(Datum));
	memcpy(merge->nulls, change->nulls, merge->ncolumns);
	merge->values[merge->ncolumns] = Int64GetDatum(merge->part);
	merge->values[merge->ncolumns + 1] = hash_of(merge, change);
	for (int64 i = 0; i < change->weight; i++)
	{
		HeapTuple tuple =
			heap_form_tuple(RelationGetDescr(merge->rel), merge->values, merge->nulls);

		CHECK_FOR_INTERRUPTS();
		CatalogTupleInsertWithInfo(merge->rel, tuple, merge->indexes);
		heap_freetuple(tuple);
		note_change(merge, change, 1);
	}
}

/* All the part's rows, or only those that may be like a change. */
static SysScanDesc
begin_scan(DtMerge *merge, const DtChange *like)
{
	Datum wanted[] = {Int64GetDatum(merge->part), like != NULL ? hash_of(merge, like) : (Datum) 0};
	ScanKeyData keys[lengthof(wanted)];

	for (int i = 0; i < lengthof(keys); i++)
		ScanKeyInit(&keys[i],
					(AttrNumber) (merge->ncolumns + 1 + i),
					BTEqualStrategyNumber,
					F_INT8EQ,
					wanted[i]);
	return systable_beginscan(merge->rel,
							  merge->index,
							  true,
							  GetActiveSnapshot(),
							  like != NULL ? 2 : 1,
							  keys);
}

static HeapTuple
next_row(DtMerge *merge, SysScanDesc scan)
{
	HeapTuple tuple = systable_getnext(scan);

	CHECK_FOR_INTERRUPTS();
	if (tuple != NULL)
		heap_deform_tuple(tuple, RelationGetDescr(merge->rel), merge->values, merge->nulls);
	return tuple;
}

static void
delete_rows(DtMerge *merge, const DtChange *change)
{
	SysScanDesc scan = begin_scan(merge, change);
	DtChange stored = {merge->values, merge->nulls};
	int64 left = -change->weight;
	HeapTuple tuple;

	while (left > 0 && (tuple = next_row(merge, scan)) != NULL)
	{
		if (!dt_change_same_row(merge->types, merge->ncolumns, change, &stored))
			continue;
		simple_heap_delete(merge->rel, &tuple->t_self);
		note_change(merge, change, -1);
		left--;
	}
	systable_endscan(scan);
	dt_check(left == 0, "A shard deleted a row that it had not sent.");
}

static void
write_change(DtChange *change, void *arg)
{
	DtMerge *merge = arg;

	if (change->weight > 0)
		insert_rows(merge, change);
	else if (!ItemPointerIsValid(&change->tid))
		delete_rows(merge, change);
	else
	{
		note_change(merge, change, -1);
		simple_heap_delete(merge->rel, &change->tid);
	}
}

void
dt_merge_add(DtMerge *merge, const DtFragment *fragment, const char **cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(merge->row_context);
	char *weight = dt_line_field(cursor);
	DtChange change = {palloc((merge->ncolumns + 1) * sizeof(Datum)),
					   palloc(merge->ncolumns + 1),
					   weight != NULL ? pg_strtoint64(weight) : 0};

	if (change.weight == 0 || (change.weight < 0 && merge->kind != DT_MERGE_CHANGES))
		dt_line_reject();
	for (int i = 0; i < merge->ncolumns; i++)
	{
		char *field = dt_line_field(cursor);
		Oid domain = list_nth_oid(fragment->domains, i);

		change.nulls[i] = field == NULL;
		change.values[i] = InputFunctionCall(&merge->inputs[i],
											 field,
											 merge->input_parameters[i],
											 TupleDescAttr(merge->changes->desc, i)->atttypmod);
		if (OidIsValid(domain) && change.weight > 0 && (field != NULL || !fragment->is_joined))
			domain_check(change.values[i],
						 change.nulls[i],
						 domain,
						 &merge->domain_caches[i],
						 merge->context);
	}
	if (merge->netter != NULL)
		dt_netter_add(merge->netter, change.values, change.nulls, change.weight);
	else
		insert_rows(merge, &change);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(merge->row_context);
}

static void
subtract_stored_rows(DtMerge *merge)
{
	SysScanDesc scan = begin_scan(merge, NULL);
	HeapTuple tuple;

	while ((tuple = next_row(merge, scan)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(merge->row_context);

		dt_netter_subtract(merge->netter, merge->values, merge->nulls, &tuple->t_self);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(merge->row_context);
	}
	systable_endscan(scan);
}

void
dt_merge_end(DtMerge *merge)
{
	if (merge->kind == DT_MERGE_WHOLE)
		subtract_stored_rows(merge);
	if (merge->netter != NULL)
		dt_netter_drain(merge->netter, write_change, merge);
	CatalogCloseIndexes(merge->indexes);
	table_close(merge->rel, NoLock);
	MemoryContextDelete(merge->context);
	dt_catalog_advance_command();
}

static bool
is_indexed(Oid copy, AttrNumber attnum)
{
	Relation rel = table_open(copy, NoLock);
	bool found = dt_index_starts_with(rel,
									  (Node *) makeVar(1, attnum, InvalidOid, -1, InvalidOid, 0));

	table_close(rel, NoLock);
	return found;
}

/* Of an index that a user would be advised to create, only plain columns will do here. */
static void
create_index(Oid copy, const IndexStmt *advised)
{
	List *columns = NIL;
	bool are_short = true;

	foreach_node(IndexElem, column, advised->indexParams)
	{
		if (column->name == NULL)
			break;
		columns = lappend(columns, column);
		are_short &= get_typlen(get_atttype(copy, get_attnum(copy, column->name))) > 0;
	}
	foreach_node(IndexElem, column, columns)
	{
		AttrNumber attnum = get_attnum(copy, column->name);

		if (is_indexed(copy, attnum))
			return;
		if (are_short && strcmp(advised->accessMethod, "btree") == 0)
		{
			dt_hidden_index(copy, columns);
			return;
		}
		dt_hidden_lookup_index(copy, attnum);
	}
}

void
dt_merge_index(Oid copy, DtTree *tree)
{
	List *statements = tree != NULL ? dt_compile_lookups_on(tree, copy, false) : NIL;

	dt_hidden_analyze(copy);
	foreach_ptr(char, statement, statements)
	{
		RawStmt *parsed = linitial(raw_parser(statement, RAW_PARSE_DEFAULT));

		create_index(copy, castNode(IndexStmt, parsed->stmt));
	}
}
