/*
 * once_saved.c
 *		Tie values computed once to their inputs, in forms that outlast a stage and its types.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "common/sha2.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "base/attempt.h"
#include "base/catalog.h"
#include "base/version.h"
#include "binding/binding.h"
#include "catalog/definition.h"
#include "catalog/settings.h"
#include "catalog/state.h"
#include "compat.h"
#include "compiler/compile.h"
#include "compiler/passes/once.h"
#include "compiler/stages/kinds.h"
#include "compiler/tree/expr.h"
#include "refresh/stages/once_saved.h"
#include "refresh/stages/storage.h"

/*
 * What the columns of a stage with values computed once stand for.
 *
 * The layout is kept as the comment of the stage's table, so that the two come
 * and go together, also through pg_upgrade.
 */

/* The parts of a printed digest. */
enum
{
	DIGEST_ORIGIN,
	DIGEST_BY_OID,
	DIGEST_BY_NAME
};

#define DIGEST_PART_LENGTH 16

typedef struct Compilation
{
	DtDefinition *definition;
	DtTree *tree;
} Compilation;

static AttrNumber
input_attnum(DtStage *stage, Var *input)
{
	foreach_ptr(DtStageColumn, stage_column, stage->stored)
		if (stage_column->argument == input->varattno)
			return stage_column->attnum;
	elog(ERROR, "column %d of the input of stage %d is not stored", input->varattno, stage->number);
	pg_unreachable();
}

static DtOnceLayout *
list_columns(DtTree *tree)
{
	DtOnceLayout *layout = palloc0(sizeof(DtOnceLayout));
	List *read = dt_expr_vars((Node *) ((DtOnceStage *) tree->once)->computed);
	ListCell *cell;

	foreach_node(Var, output, tree->root->outputs)
	{
		DtStageColumn *column = dt_stage_column(tree->once, output->varattno);

		layout->outputs = lappend_int(layout->outputs, column->attnum);
		if (column->rule == DT_RULE_ONCE)
			layout->values = lappend_int(layout->values, column->attnum);
		else
			layout->inputs = lappend_int(layout->inputs, column->attnum);
	}
	foreach(cell, read)
		layout->inputs = lappend_int(layout->inputs, input_attnum(tree->once, lfirst(cell)));
	return layout;
}

DtOnceLayout *
dt_once_layout(DtTree *tree)
{
	DtOnceLayout *layout = list_columns(tree);
	DtOnceDigest digest = dt_once_digest(tree->once);

	layout->digest = psprintf("%016llx%016llx%016llx",
							  (unsigned long long) dt_version_origin(),
							  (unsigned long long) digest.by_oid,
							  (unsigned long long) digest.by_name);
	return layout;
}

bool
dt_once_layout_hides_inputs(const DtOnceLayout *layout)
{
	return list_difference_int(layout->inputs, layout->outputs) != NIL;
}

static bool
same_part(const char *a, const char *b, int part)
{
	int start = part * DIGEST_PART_LENGTH;

	return strlen(a) == strlen(b) && strncmp(a + start, b + start, DIGEST_PART_LENGTH) == 0;
}

/* A digest from before an upgrade cannot be compared, and losing a value is the greater harm. */
bool
dt_once_layout_accepts(const DtOnceLayout *layout, const char *digest)
{
	return digest == NULL || !same_part(digest, layout->digest, DIGEST_ORIGIN) ||
		   same_part(digest, layout->digest, DIGEST_BY_OID) ||
		   same_part(digest, layout->digest, DIGEST_BY_NAME);
}

void
dt_once_layout_store(DtTree *tree, Oid storage)
{
	DtOnceLayout *layout = dt_once_layout(tree);

	CreateComments(storage,
				   RelationRelationId,
				   0,
				   nodeToString(list_make4(makeString(layout->digest),
										   layout->outputs,
										   layout->inputs,
										   layout->values)));
}

static void
compile(void *arg)
{
	Compilation *compilation = arg;
	DtSavedUser user;

	dt_settings_enter(compilation->definition, &user);
	dt_settings_silence();
	compilation->tree = dt_compile_table(compilation->definition,
										 dt_binding_peek(compilation->definition),
										 DT_MODE_INCREMENTAL)
							->tree;
	dt_settings_leave(&user);
}

bool
dt_once_awaits_rebuild(Oid relid)
{
	DtState *state = dt_state_load(relid);
	DtDefinition *definition;

	if (state == NULL || !state->initialized ||
		(state->fingerprint != 0 && state->origin == dt_version_origin()))
		return false;
	definition = dt_definition_load(relid);
	return definition != NULL && definition->refresh_mode == DT_MODE_INCREMENTAL;
}

/* A stage from before an upgrade may have no comment.  Then the query has to tell. */
static DtOnceLayout *
infer_layout(Oid relid, Oid storage, DtTree *tree)
{
	Compilation compilation = {.tree = tree};
	Relation rel;
	int natts;

	if (!dt_once_awaits_rebuild(relid))
		return NULL;
	compilation.definition = dt_definition_load(relid);
	if (tree == NULL)
		(void) dt_attempt_unless_transient(compile, &compilation);
	tree = compilation.tree;

	rel = relation_open(storage, NoLock);
	natts = RelationGetNumberOfAttributes(rel);
	relation_close(rel, NoLock);
	return tree != NULL && tree->once != NULL && tree->once->natts == natts ? list_columns(tree) :
																			  NULL;
}

DtOnceLayout *
dt_once_layout_load(Oid relid, Oid storage, DtTree *tree)
{
	char *comment = GetComment(storage, RelationRelationId, 0);
	DtOnceLayout *layout;
	List *fields;

	if (comment == NULL)
		return infer_layout(relid, storage, tree);
	fields = stringToNode(comment);
	layout = palloc(sizeof(DtOnceLayout));
	*layout =
		(DtOnceLayout){strVal(linitial(fields)), lsecond(fields), lthird(fields), lfourth(fields)};
	return layout;
}

/*
 * Describe the rows that have values computed once, in a form that outlasts their types.
 *
 * Stored images are good for one type in one cluster.  What a value prints as
 * under fixed settings is good anywhere.  Dumps hold these digests, so the way in
 * which they are made must never change.
 */

/* NULL for a NULL. */
static char **
print_columns(TupleDesc desc, Datum *values, bool *nulls)
{
	char **texts = palloc0(desc->natts * sizeof(char *));

	for (int i = 0; i < desc->natts; i++)
	{
		Oid output;
		bool is_varlena;

		if (nulls[i] || TupleDescAttr(desc, i)->attisdropped)
			continue;
		getTypeOutputInfo(TupleDescAttr(desc, i)->atttypid, &output, &is_varlena);
		texts[i] = OidOutputFunctionCall(output, values[i]);
	}
	return texts;
}

/* A dump may be restored into a database with another encoding. */
static char *
in_utf8(char *string)
{
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return string;
	return pg_server_to_any(string, (int) strlen(string), PG_UTF8);
}

static char *
digest_columns(char **texts, List *attnums)
{
	char *hex = palloc0(PG_SHA256_DIGEST_STRING_LENGTH);
	StringInfoData all;
	bytea *digest;
	ListCell *cell;

	initStringInfo(&all);
	appendStringInfoSpaces(&all, VARHDRSZ);
	foreach(cell, attnums)
	{
		char *text = texts[lfirst_int(cell) - 1];

		if (text != NULL)
			appendStringInfo(&all, "=%s", in_utf8(text));
		appendStringInfoChar(&all, '\0');
	}
	SET_VARSIZE(all.data, all.len);
	digest = DatumGetByteaP(DirectFunctionCall1(sha256_bytea, PointerGetDatum(all.data)));
	hex_encode(VARDATA(digest), PG_SHA256_DIGEST_LENGTH, hex);
	return hex;
}

static char *
print_array(char **texts, List *attnums)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, attnums)
	{
		char *text = texts[lfirst_int(cell) - 1];

		accumArrayResult(array,
						 text != NULL ? CStringGetTextDatum(text) : (Datum) 0,
						 text == NULL,
						 TEXTOID,
						 CurrentMemoryContext);
	}
	return OidOutputFunctionCall(F_ARRAY_OUT, makeArrayResult(array, CurrentMemoryContext));
}

DtOnceRecord
dt_once_record_make(const DtOnceLayout *layout, TupleDesc desc, Datum *values, bool *nulls)
{
	char **texts = print_columns(desc, values, nulls);

	return (DtOnceRecord){digest_columns(texts, layout->outputs),
						  digest_columns(texts, layout->inputs),
						  print_array(texts, layout->values)};
}

void
dt_once_record_read_values(const char *printed, const DtOnceLayout *layout, TupleDesc desc,
						   Datum *values, bool *nulls)
{
	Datum array = OidInputFunctionCall(F_ARRAY_IN, unconstify(char *, printed), TEXTOID, -1);
	Datum *texts;
	bool *absent;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array),
					  TEXTOID,
					  -1,
					  false,
					  TYPALIGN_INT,
					  &texts,
					  &absent,
					  &count);
	if (count != list_length(layout->values))
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("saved values do not match the columns that are computed once"));
	for (int i = 0; i < count; i++)
	{
		int column = list_nth_int(layout->values, i) - 1;
		Form_pg_attribute attribute = TupleDescAttr(desc, column);
		Oid input;
		Oid parameter;

		getTypeInputInfo(attribute->atttypid, &input, &parameter);
		nulls[column] = absent[i];
		if (!absent[i])
			values[column] = OidInputFunctionCall(input,
												  TextDatumGetCString(texts[i]),
												  parameter,
												  attribute->atttypmod);
	}
}

void
dt_once_record_stage(Oid storage, const DtOnceLayout *layout, DtOnceRecordFunction receive,
					 void *arg)
{
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stage row", ALLOCSET_DEFAULT_SIZES);
	Relation rel = table_open(storage, NoLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	DtSavedUser user;

	dt_settings_enter_canonical(&user);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);
		DtOnceRecord record;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		record =
			dt_once_record_make(layout, RelationGetDescr(rel), slot->tts_values, slot->tts_isnull);
		receive(&record, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	dt_settings_leave(&user);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
	MemoryContextDelete(row_context);
}

/*
 * Tie values computed once to their inputs while there is no stage to do so.
 *
 * A restored or cloned table has no stage, and a migration may take one away.
 * Then the table's private data holds a record for each row, until the next
 * refresh.  Records are made from the stage only at such times, so refreshes do
 * not pay for them.  Those that leave the table have digests and nothing else.
 */

#define KEY_DISCARDED DT_ONCE_KEYS "discarded"
#define KEY_DIGEST DT_ONCE_KEYS "digest"
#define KEY_RECORD DT_ONCE_KEYS "row"

typedef struct Reader
{
	DtOnceRecordFunction receive;
	void *arg;
	MemoryContext row_context;
} Reader;

typedef struct Export
{
	Oid relid;
	DtPrivateFunction receive;
	void *arg;
	bool with_digest; /* it means nothing in another database */
	bool with_records;

	/* As of the snapshot. */
	DtOnceSaved saved;
	Oid storage;
} Export;

/* A record is its fields with a space between them.  Anyone may have edited a dump. */
static char *
print_record(DtOnceRecord *record, bool with_values)
{
	return with_values ? psprintf("%s %s %s", record->row, record->inputs, record->values) :
						 psprintf("%s %s", record->row, record->inputs);
}

/* Ends a field, and returns what follows it, or NULL. */
static char *
cut_field(char *field)
{
	char *space = strchr(field, ' ');

	if (space == NULL)
		return NULL;
	*space = '\0';
	return space + 1;
}

static void
read_record(Oid relid, const char *key, const char *value, void *arg)
{
	Reader *reader = arg;
	MemoryContext caller = MemoryContextSwitchTo(reader->row_context);
	DtOnceRecord record = {pstrdup(value)};

	record.inputs = cut_field(record.row);
	if (record.inputs != NULL)
	{
		record.values = cut_field(record.inputs);
		reader->receive(&record, reader->arg);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->row_context);
}

void
dt_once_saved_read(Oid relid, DtOnceRecordFunction receive, void *arg)
{
	Reader reader = {receive, arg};

	reader.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "saved record", ALLOCSET_DEFAULT_SIZES);
	dt_private_scan(relid, KEY_RECORD, read_record, &reader);
	MemoryContextDelete(reader.row_context);
}

static void
note_pair(Oid relid, const char *key, const char *value, void *arg)
{
	DtOnceSaved *saved = arg;

	saved->discarded |= strcmp(key, KEY_DISCARDED) == 0;
	saved->has_records |= strcmp(key, KEY_RECORD) == 0;
	if (strcmp(key, KEY_DIGEST) == 0)
		saved->digest = pstrdup(value);
}

DtOnceSaved
dt_once_saved_load(Oid relid)
{
	DtOnceSaved saved = {0};

	dt_private_scan(relid, DT_ONCE_KEYS, note_pair, &saved);
	return saved;
}

void
dt_once_saved_forget(Oid relid)
{
	dt_private_remove(relid, DT_ONCE_KEYS);
	CommandCounterIncrement();
}

void
dt_once_saved_discard(Oid relid)
{
	dt_once_saved_forget(relid);
	dt_private_add(relid, KEY_DISCARDED, "");
	CommandCounterIncrement();
}

static void
save_record(DtOnceRecord *record, void *relid)
{
	dt_private_add(*(Oid *) relid, KEY_RECORD, print_record(record, true));
}

/* The values are saved too, because retyping a column may have emptied the table. */
void
dt_once_saved_rescue(Oid storage)
{
	DtOnceLayout *layout;
	Oid relid;

	LockRelationOid(storage, AccessExclusiveLock);
	relid = dt_stages_table_of(storage);
	if (!OidIsValid(relid) || dt_stages_last(relid) != storage ||
		dt_once_saved_load(relid).discarded ||
		(layout = dt_once_layout_load(relid, storage, NULL)) == NULL)
		return;

	dt_once_saved_forget(relid);
	if (layout->digest != NULL)
		dt_private_add(relid, KEY_DIGEST, layout->digest);
	PushActiveSnapshot(GetLatestSnapshot());
	dt_once_record_stage(storage, layout, save_record, &relid);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

static void
export_digest(Export *export, const char *digest)
{
	if (export->with_digest && digest != NULL)
		export->receive(export->relid, KEY_DIGEST, digest, export->arg);
}

static void
export_record(DtOnceRecord *record, void *arg)
{
	Export *export = arg;

	export->receive(export->relid, KEY_RECORD, print_record(record, false), export->arg);
}

static void
export_saved(void *arg)
{
	Export *export = arg;

	export_digest(export, export->saved.digest);
	if (export->with_records)
		dt_once_saved_read(export->relid, export_record, export);
}

/*
 * Returns false if the stage is gone.  A stage that is newer than the snapshot has
 * most of its rows' values still, and a record that matches no row does no harm.
 */
static bool
export_stage(Export *export, Oid storage, bool is_newer)
{
	DtOnceLayout *layout = NULL;
	bool exists;

	LockRelationOid(storage, AccessShareLock);
	exists = get_rel_namespace(storage) == dt_catalog_namespace();
	if (exists)
		layout = dt_once_layout_load(export->relid, storage, NULL);
	if (layout != NULL)
		export_digest(export, layout->digest);
	if (layout != NULL && export->with_records && dt_once_layout_hides_inputs(layout))
	{
		PushActiveSnapshot(is_newer ? GetLatestSnapshot() : GetActiveSnapshot());
		dt_once_record_stage(storage, layout, export_record, export);
		PopActiveSnapshot();
	}
	UnlockRelationOid(storage, AccessShareLock);
	return exists;
}

static void
look_at_table(void *arg)
{
	Export *export = arg;

	export->saved = dt_once_saved_load(export->relid);
	export->storage = dt_stages_last(export->relid);
}

static void
export_table(void *arg)
{
	Export *export = arg;
	Oid newer;

	dt_catalog_read_as_of_snapshot(look_at_table, export);
	if (export->saved.discarded)
	{
		export->receive(export->relid, KEY_DISCARDED, "", export->arg);
		return;
	}
	if (OidIsValid(export->storage) && export_stage(export, export->storage, false))
		return;
	if (export->saved.has_records || !OidIsValid(export->storage))
	{
		dt_catalog_read_as_of_snapshot(export_saved, export);
		return;
	}

	/* Since the snapshot, the stage has been rebuilt, or dropped by a migration. */
	while (OidIsValid(newer = dt_stages_last(export->relid)) && newer != export->storage)
		if (export_stage(export, export->storage = newer, true))
			return;
	export->saved = dt_once_saved_load(export->relid);
	export_saved(export);
}

static void
add_to_clone(Oid relid, const char *key, const char *value, void *clone)
{
	dt_private_add(*(Oid *) clone, key, value);
}

void
dt_once_saved_clone(Oid relid, Oid clone)
{
	dt_stages_drop(clone);
	export_table(&(Export){relid, add_to_clone, &clone, .with_digest = true, .with_records = true});
	CommandCounterIncrement();
}

/* An input may be a column that a view keeps from the owner, and a digest confirms a guess. */
static bool
may_see_inputs(Oid relid)
{
	List *inputs = dt_state_inputs(relid);

	if (has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_DATA) &&
		has_bypassrls_privilege(GetUserId()))
		return true;
	if (inputs == NIL)
		return false;
	inputs = lappend_oid(inputs, relid);
	foreach_oid(input, inputs)
	{
		bool is_missing = false;

		if (pg_class_aclcheck_ext(input, GetUserId(), ACL_SELECT, &is_missing) != ACLCHECK_OK ||
			check_enable_rls(input, InvalidOid, true) == RLS_ENABLED)
			return false;
	}
	return true;
}

/* The attempt is undone, so that the rest of the dump holds up no rebuild. */
void
dt_once_saved_dump(Oid relid, DtPrivateFunction receive, void *arg)
{
	DtDefinition *definition = dt_definition_load(relid);
	Export export = {relid, receive, arg};
	ErrorData *error;

	if (definition == NULL || definition->refresh_mode != DT_MODE_INCREMENTAL)
		return;
	export.with_records = may_see_inputs(relid);
	error = dt_attempt_without_effect(export_table, &export);
	if (error == NULL)
		return;

	/* pg_dump has locked all tables at its start, and a migration may be waiting for one. */
	if (error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
		ReThrowError(error);
	ereport(
		WARNING,
		errcode(ERRCODE_LOCK_NOT_AVAILABLE),
		errmsg("could not dump the inputs of the values that dynamic table \"%s\" computes once",
			   get_rel_name(relid)),
		errdetail("A transaction that is altering it waits for this dump."),
		errhint("To keep those values through a restore, dump again."));
}
