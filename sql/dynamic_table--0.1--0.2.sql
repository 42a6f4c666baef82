\echo Use "ALTER EXTENSION dynamic_table UPDATE" to load this file. \quit

/*
 * The server may still be running the library of 0.1, and CREATE FUNCTION looks for the symbol.
 * So a new C function names dt_sql_anchor here, and gets its own, dt_sql_NAME, at the end.
 *
 * To be written, a catalog is made a table for a moment.  Setting relrewrite meanwhile keeps its
 * rows out of logical replication, whose subscribers would stop at them.
 */

/*
 * In 0.1, REFRESH MATERIALIZED VIEW ... WITH NO DATA could empty a catalog.  Every table is rebuilt
 * after an update anyway, so all that it needs back is a state like that of a restored one.
 * Stages and logs stay as they are: a refresh replaces one that is not populated.
 */
DO $$
DECLARE
    states regclass := 'dynamic_table_internal.states';
    known oid[];
    orphan regclass;
BEGIN
    UPDATE pg_class SET relispopulated = true
    WHERE relnamespace = 'dynamic_table_internal'::regnamespace AND NOT relispopulated
      AND relname !~ '^dt_';
    IF NOT FOUND THEN
        RETURN;
    END IF;

    known := ARRAY(SELECT relid FROM dynamic_table_internal.states);
    UPDATE pg_class SET relkind = 'r', relrewrite = oid WHERE oid = states;
    INSERT INTO dynamic_table_internal.states
        (relid, initialized, fingerprint, locator, incremental, origin)
    SELECT tgrelid, pg_relation_size(tgrelid) > 0, 0, 0, false, 1
    FROM pg_trigger
    WHERE tgfoid = 'dynamic_table.guard'::regproc AND tgrelid <> ALL (known);
    UPDATE pg_class SET relkind = 'm', relrewrite = 0 WHERE oid = states;

    -- Nothing would ever prune a log that has lost its entry.  Its triggers go with it.
    FOR orphan IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'dynamic_table_internal'::regnamespace AND relkind = 'm'
          AND relname ~ '^dt_'
        EXCEPT SELECT log FROM dynamic_table_internal.logs
        EXCEPT SELECT storage FROM dynamic_table_internal.stages
    LOOP
        EXECUTE format('ALTER EXTENSION dynamic_table DROP MATERIALIZED VIEW %s', orphan);
        EXECUTE format('DROP MATERIALIZED VIEW %s CASCADE', orphan);
    END LOOP;
END $$;

-- The states get more columns, and the views that read them are bound to the new catalog.
ALTER MATERIALIZED VIEW dynamic_table_internal.states RENAME TO old_states;
DROP INDEX dynamic_table_internal.states_pkey;
CREATE MATERIALIZED VIEW dynamic_table_internal.states AS SELECT
    NULL::oid AS relid,
    NULL::boolean AS initialized,
    NULL::timestamptz AS data_timestamp,        -- nullable
    NULL::timestamptz AS frozen_as_of,          -- the current time for IMMUTABLE WHERE; nullable
    NULL::bigint AS fingerprint,
    NULL::oid AS locator,
    NULL::boolean AS incremental,
    NULL::text AS mode_reason,                  -- nullable
    NULL::text AS rebuild_reason,               -- nullable
    NULL::bigint AS origin,                     -- digest of the cluster and the versions
    NULL::smallint[] AS key,                    -- the columns that identify a row; nullable
    NULL::bytea AS position,                    -- how far it has read its logs; nullable
    NULL::real AS query_work,                   -- these three are a DtKnownCosts
    NULL::real AS source_rows,
    NULL::real AS costly_changes,
    NULL::text AS watermark                     -- a DtWatermarkState; nullable
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX states_pkey ON dynamic_table_internal.states (relid);
UPDATE pg_class SET relkind = 'r', relrewrite = oid, relispopulated = true
WHERE oid = 'dynamic_table_internal.states'::regclass;
INSERT INTO dynamic_table_internal.states
SELECT *, NULL, NULL, 0, 0, 0, NULL FROM dynamic_table_internal.old_states;
UPDATE pg_class SET relkind = 'm', relrewrite = 0 WHERE oid = 'dynamic_table_internal.states'::regclass;
CREATE OR REPLACE VIEW dynamic_table_internal.relations AS
SELECT c.oid, n.nspname AS schema_name, c.relname AS name,
       format('%I.%I', n.nspname, c.relname) AS qualified_name,
       CASE WHEN EXISTS (SELECT FROM dynamic_table_internal.states s WHERE s.relid = c.oid)
                THEN 'DYNAMIC_TABLE'
            WHEN c.relkind = 'm' THEN 'MATERIALIZED_VIEW'
            WHEN c.relkind = 'f' THEN 'FOREIGN_TABLE'
            WHEN c.relkind = 'S' THEN 'SEQUENCE'
            ELSE 'TABLE' END AS kind
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace;

-- So does the history.
ALTER MATERIALIZED VIEW dynamic_table_internal.history RENAME TO old_history;
ALTER FUNCTION dynamic_table_internal.recent_history() RENAME TO old_recent_history;
DROP INDEX dynamic_table_internal.history_pkey;
CREATE MATERIALIZED VIEW dynamic_table_internal.history AS SELECT
    NULL::oid AS relid,
    NULL::bigint AS refresh_version,
    NULL::text AS state,
    NULL::text AS state_code,                   -- nullable
    NULL::text AS state_message,                -- nullable
    NULL::text AS refresh_action,               -- nullable
    NULL::text AS action_reason,                -- nullable
    NULL::text AS refresh_trigger,
    NULL::oid AS requested_by,                  -- nullable
    NULL::timestamptz AS data_timestamp,        -- nullable
    NULL::timestamptz AS refresh_start_time,
    NULL::timestamptz AS refresh_end_time,      -- nullable
    NULL::timestamptz AS completion_target,     -- nullable
    NULL::bigint AS rows_inserted,              -- nullable
    NULL::bigint AS rows_deleted,               -- nullable
    NULL::bigint AS rows_ignored,               -- nullable
    NULL::name AS violated,                     -- nullable
    NULL::bigint AS rows_violating,             -- nullable
    NULL::bigint AS rows_read                   -- nullable
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE UNIQUE INDEX history_pkey ON dynamic_table_internal.history (relid, refresh_version);
UPDATE pg_class SET relkind = 'r', relrewrite = oid, relispopulated = true
WHERE oid = 'dynamic_table_internal.history'::regclass;
INSERT INTO dynamic_table_internal.history SELECT *, NULL FROM dynamic_table_internal.old_history;
UPDATE pg_class SET relkind = 'm', relrewrite = 0 WHERE oid = 'dynamic_table_internal.history'::regclass;
CREATE FUNCTION dynamic_table_internal.recent_history()
    RETURNS SETOF dynamic_table_internal.history
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_recent_history';

CREATE OR REPLACE VIEW dynamic_table.refresh_history WITH (security_barrier) AS
SELECT h.relid::regclass, n.nspname AS schema_name, c.relname AS name,
       format('%I.%I', n.nspname, c.relname) AS qualified_name,
       h.refresh_version, h.state, h.state_code,
       CASE WHEN h.state <> 'FAILED' OR pg_has_role(c.relowner, 'USAGE') THEN h.state_message
            ELSE 'the error message is shown only to the table''s owner' END AS state_message,
       h.refresh_action,
       CASE WHEN pg_has_role(c.relowner, 'USAGE') THEN h.action_reason
            ELSE split_part(h.action_reason, ': ', 1) END AS action_reason,
       h.refresh_trigger, h.requested_by::regclass,
       h.data_timestamp, h.refresh_start_time, h.refresh_end_time,
       h.refresh_end_time - h.refresh_start_time AS duration,
       h.completion_target, h.rows_inserted, h.rows_deleted, h.rows_ignored,
       h.violated, h.rows_violating, h.rows_read
FROM (SELECT * FROM dynamic_table_internal.history
      UNION ALL
      SELECT * FROM dynamic_table_internal.recent_history()) h
JOIN pg_class c ON c.oid = h.relid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE dynamic_table.has_privilege(h.relid, 'MONITOR');

CREATE OR REPLACE FUNCTION dynamic_table.dynamic_table_refresh_history(
    name text DEFAULT NULL,
    name_prefix text DEFAULT NULL,
    error_only boolean DEFAULT false,
    result_limit integer DEFAULT 100,
    data_timestamp_start timestamptz DEFAULT NULL,
    data_timestamp_end timestamptz DEFAULT NULL)
    RETURNS SETOF dynamic_table.refresh_history LANGUAGE sql
BEGIN ATOMIC
    SELECT h.*
    FROM dynamic_table.refresh_history h
    WHERE h.relid IN (SELECT dynamic_table_internal.find_tables(dynamic_table_refresh_history.name,
                                                                name_prefix))
      AND (error_only IS NOT TRUE OR h.state IN ('FAILED', 'CANCELLED', 'UPSTREAM_FAILED'))
      AND coalesce(h.data_timestamp, h.refresh_start_time)
          BETWEEN coalesce(data_timestamp_start, '-infinity')
              AND coalesce(data_timestamp_end, 'infinity')
    ORDER BY h.refresh_start_time DESC, h.refresh_version DESC
    LIMIT result_limit;
END;

CREATE OR REPLACE VIEW dynamic_table.violations WITH (security_barrier) AS
WITH recent AS MATERIALIZED (
    SELECT * FROM dynamic_table_internal.recent_history() WHERE violated IS NOT NULL
)
SELECT s.relid::regclass, r.schema_name, r.name, r.qualified_name,
       v.expectation, v.predicate, coalesce(v.on_violation, 'FAIL') AS on_violation,
       coalesce(v.failing, c.stored + c.dropped) AS violating_rows,
       coalesce(c.total, 0) + coalesce(v.total, 0) AS total_violations,
       greatest(c.last_found, v.last_found) AS last_violation
FROM dynamic_table_internal.states s
JOIN dynamic_table_internal.relations r ON r.oid = s.relid
CROSS JOIN LATERAL (
    SELECT *
    FROM dynamic_table_internal.list_expectations(s.relid)
    FULL JOIN (SELECT h.violated AS expectation,
                      (array_agg(h.rows_violating ORDER BY h.data_timestamp DESC) FILTER (
                          WHERE h.data_timestamp > coalesce(s.data_timestamp, '-infinity')
                      ))[1] AS failing,
                      sum(h.rows_violating)::bigint AS total, max(h.data_timestamp) AS last_found
               FROM (SELECT * FROM dynamic_table_internal.history WHERE relid = s.relid
                     UNION ALL
                     SELECT * FROM recent WHERE relid = s.relid) h
               WHERE h.violated IS NOT NULL
               GROUP BY h.violated) failures USING (expectation)) v
LEFT JOIN dynamic_table_internal.violation_counts c
    ON c.relid = s.relid AND c.expectation = v.expectation
WHERE (v.on_violation IS NOT NULL OR v.failing IS NOT NULL)
  AND dynamic_table.has_privilege(s.relid, 'MONITOR');

DROP FUNCTION dynamic_table_internal.old_recent_history();
DROP MATERIALIZED VIEW dynamic_table_internal.old_history;
DROP MATERIALIZED VIEW dynamic_table_internal.old_states;

-- The tables that are copied from Iceberg or to it; see src/catalog/syncs.h.
CREATE MATERIALIZED VIEW dynamic_table_internal.syncs AS SELECT
    NULL::oid AS relid,
    NULL::text AS catalog,                      -- nullable
    NULL::text AS identifier,                   -- nullable
    NULL::text AS position,                     -- nullable
    NULL::oid AS stream,
    NULL::timestamptz AS synced_as_of,
    NULL::text AS error                         -- nullable
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX syncs_pkey ON dynamic_table_internal.syncs (relid);
UPDATE pg_class SET relispopulated = true WHERE oid = 'dynamic_table_internal.syncs'::regclass;

/* What dynamic-table-iceberg calls; see src/sync */

CREATE FUNCTION dynamic_table.register_mirror(mirror regclass, catalog text, identifier text)
    RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.register_mirror IS
    'have a table follow an Iceberg table';

CREATE FUNCTION dynamic_table.unregister_mirror(mirror regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.unregister_mirror IS
    'stop importing into a table, which keeps its rows';

CREATE FUNCTION dynamic_table.note_mirror_write() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.note_mirror_write IS
    'has a mirror that was written by hand compared in full';

CREATE FUNCTION dynamic_table.lock_sync(synced regclass) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.lock_sync IS
    'keep other syncs of a table out, and return its position';

CREATE FUNCTION dynamic_table.sync_as_owner(synced regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.sync_as_owner IS
    'have only the privileges of a table''s owner, until the transaction ends';

CREATE FUNCTION dynamic_table.store_sync_position(synced regclass, "position" text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.store_sync_position IS
    'record how far a table is synced';

CREATE FUNCTION dynamic_table.report_sync(
    synced regclass, synced_as_of timestamptz, error text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.report_sync IS
    'record the outcome of a sync';

CREATE FUNCTION dynamic_table.prepare_export(dynamic_table regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.prepare_export IS
    'start the stream of an export, if the table has rows to export';

CREATE FUNCTION dynamic_table.consume_export(
    dynamic_table regclass, OUT data_timestamp timestamptz, OUT stream_start timestamptz,
    OUT policies bigint, OUT policy_inputs bigint)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.consume_export IS
    'consume the stream of an export, and describe the rows that it leads to';

CREATE FUNCTION dynamic_table.export_changes(row_type anyelement, deleted boolean)
    RETURNS SETOF anyelement
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.export_changes IS
    'the rows that went from an exported table, or that came';

CREATE FUNCTION dynamic_table_internal.list_syncs(
    OUT relid regclass,
    OUT is_import boolean,
    OUT catalog text,
    OUT identifier text,
    OUT base_location text,
    OUT synced_as_of timestamptz,
    OUT error text,
    OUT may_sync boolean)
    RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dt_sql_anchor';

CREATE VIEW dynamic_table.syncs AS
SELECT s.relid, n.nspname AS schema_name, c.relname AS name,
       format('%I.%I', n.nspname, c.relname) AS qualified_name,
       CASE WHEN s.is_import THEN 'IMPORT' ELSE 'EXPORT' END AS direction, s.catalog,
       coalesce(s.identifier, format('%s.%s', n.nspname, c.relname) COLLATE "default") AS identifier,
       s.base_location, s.synced_as_of, clock_timestamp() - s.synced_as_of AS sync_lag,
       s.error AS sync_error, s.may_sync
FROM dynamic_table_internal.list_syncs() s
JOIN pg_class c ON c.oid = s.relid
JOIN pg_namespace n ON n.oid = c.relnamespace;
COMMENT ON VIEW dynamic_table.syncs IS 'imports from Iceberg and exports to it';
GRANT SELECT ON dynamic_table.syncs TO PUBLIC;

-- The list of tables gains a column.
ALTER FUNCTION dynamic_table_internal.list_tables() RENAME TO old_list_tables;
CREATE FUNCTION dynamic_table_internal.list_tables(
    OUT relid regclass,
    OUT target_lag text,
    OUT effective_lag interval,
    OUT lag interval,
    OUT refresh_mode text,
    OUT refresh_mode_reason text,
    OUT warehouse text,
    OUT scheduling_state text,
    OUT scheduling_reason text,
    OUT data_timestamp timestamptz,
    OUT definition text,
    OUT scheduler text,
    OUT configured_refresh_mode text,
    OUT initialize text,
    OUT initialization_warehouse text,
    OUT cluster_by text,
    OUT created_on timestamptz,
    OUT schedule text,
    OUT effective_warehouse text,
    OUT scheduling_reason_code text,
    OUT mean_lag interval,
    OUT maximum_lag interval,
    OUT time_above_target_lag interval,
    OUT time_within_target_lag_ratio float8,
    OUT consecutive_failures integer,
    OUT last_refresh_state text,
    OUT last_refresh_state_code text,
    OUT immutable_where text,
    OUT max_staleness text,
    OUT dialect text,
    OUT watermark timestamptz,
    OUT watermark_clause text,
    OUT on_error text,
    OUT partition_by text,
    OUT catalog text,
    OUT base_location text)
    RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_list_tables';

CREATE OR REPLACE VIEW dynamic_table.tables AS
SELECT t.relid, n.nspname AS schema_name, c.relname AS name,
       pg_get_userbyid(c.relowner) AS owner,
       t.target_lag, t.effective_lag, t.lag, t.refresh_mode, t.refresh_mode_reason, t.warehouse,
       t.scheduling_state, t.scheduling_reason, t.data_timestamp, t.definition,
       t.scheduler, t.configured_refresh_mode, t.initialize, t.initialization_warehouse,
       t.cluster_by, t.created_on, t.schedule, t.effective_warehouse, t.scheduling_reason_code,
       t.mean_lag, t.maximum_lag, t.time_above_target_lag, t.time_within_target_lag_ratio,
       t.consecutive_failures, t.last_refresh_state, t.last_refresh_state_code, t.immutable_where,
       t.max_staleness, t.dialect, t.watermark, t.watermark_clause, t.on_error, t.partition_by,
       t.catalog, t.base_location, s.sync_lag, s.sync_error
FROM dynamic_table_internal.list_tables() t
JOIN pg_class c ON c.oid = t.relid
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN (SELECT r.relid, max(y.sync_lag) AS sync_lag,
                  (array_agg(y.sync_error ORDER BY y.direction, y.qualified_name)
                       FILTER (WHERE y.sync_error IS NOT NULL))[1] AS sync_error
           FROM dynamic_table.syncs y
           CROSS JOIN LATERAL (SELECT y.relid::oid WHERE y.direction = 'EXPORT'
                               UNION ALL
                               SELECT e.relid FROM dynamic_table_internal.inputs e
                               WHERE e.input = y.relid AND y.direction = 'IMPORT') r (relid)
           GROUP BY r.relid) s ON s.relid = t.relid::oid;

CREATE OR REPLACE VIEW dynamic_table.change_logs WITH (security_barrier) AS
SELECT l.source::regclass, r.schema_name, r.name, r.qualified_name,
       l.inherit AS includes_children,
       ARRAY(SELECT s.relid::regclass FROM dynamic_table_internal.subscriptions s
             WHERE s.log = l.log ORDER BY s.relid) AS consumers,
       b.pending_rows, b.slowest_consumer, pg_total_relation_size(l.log) AS bytes,
       (SELECT coalesce(sum(c.relpages), 0) * current_setting('block_size')::bigint
        FROM pg_depend d JOIN pg_class c ON c.oid = d.refobjid
        WHERE d.classid = 'pg_class'::regclass AND d.objid = l.log
          AND d.refclassid = 'pg_class'::regclass AND d.deptype = 'n') AS kept_bytes
FROM dynamic_table_internal.logs l
JOIN dynamic_table_internal.relations r ON r.oid = l.source
LEFT JOIN dynamic_table_internal.backlog(l.source, l.inherit) b ON true
WHERE EXISTS (SELECT FROM dynamic_table_internal.subscriptions s
              WHERE s.log = l.log AND dynamic_table.has_privilege(s.relid, 'MONITOR'))
   OR pg_has_role((SELECT relowner FROM pg_class WHERE oid = l.source), 'USAGE');

CREATE OR REPLACE VIEW dynamic_table.graph_history AS
SELECT h.relid::regclass, r.schema_name, r.name, r.qualified_name,
       (SELECT coalesce(jsonb_agg(jsonb_build_object('name', i.qualified_name, 'kind', i.kind)
                                  ORDER BY i.qualified_name), '[]')
        FROM dynamic_table_internal.relations i
        WHERE i.oid = ANY (CASE WHEN h.valid_to IS NOT NULL THEN h.inputs
                                ELSE ARRAY(SELECT e.input FROM dynamic_table_internal.inputs e
                                           WHERE e.relid = h.relid) END)) AS inputs,
       h.target_lag, dynamic_table_internal.lag_type(h.target_lag) AS target_lag_type,
       trim_scale(extract(epoch FROM dynamic_table_internal.lag_value(h.target_lag)))
           AS target_lag_sec,
       h.schedule, h.warehouse, h.initialization_warehouse, h.query_text, h.valid_from, h.valid_to,
       CASE WHEN h.suspension IS NOT NULL THEN 'SUSPENDED'
            ELSE coalesce(t.scheduling_state, 'ACTIVE') END AS scheduling_state,
       coalesce(h.suspension, t.scheduling_reason) AS scheduling_reason,
       h.alter_trigger
FROM (SELECT *, lead(valid_from) OVER (PARTITION BY relid ORDER BY valid_from) AS valid_to
      FROM dynamic_table_internal.graph_history) h
JOIN dynamic_table_internal.relations r ON r.oid = h.relid
LEFT JOIN dynamic_table_internal.list_tables() t ON t.relid::oid = h.relid AND h.valid_to IS NULL;

DROP FUNCTION dynamic_table_internal.old_list_tables();

-- No position outlasts an update.
DROP MATERIALIZED VIEW dynamic_table_internal.positions;

DROP INDEX dynamic_table_internal.logs_pkey;
CREATE INDEX logs_pkey ON dynamic_table_internal.logs (source, inherit);

-- How far each log has been pruned.
CREATE MATERIALIZED VIEW dynamic_table_internal.pruned_positions AS SELECT
    NULL::oid AS log,
    NULL::bytea AS position
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX pruned_positions_pkey ON dynamic_table_internal.pruned_positions (log);
UPDATE pg_class SET relispopulated = true
WHERE oid = 'dynamic_table_internal.pruned_positions'::regclass;

DROP INDEX dynamic_table_internal.subscriptions_by_log;
CREATE INDEX subscriptions_by_log ON dynamic_table_internal.subscriptions (log, relid);

-- See src/catalog/populated.c.
UPDATE pg_class SET relispopulated = false
WHERE oid IN (SELECT relid FROM dynamic_table_internal.states WHERE NOT initialized);

-- What a definition, being public, must not hold.  Dumps get it through dynamic_table.private_data.
CREATE MATERIALIZED VIEW dynamic_table_internal.private AS SELECT
    NULL::oid AS relid,
    NULL::text AS key,
    NULL::text AS value
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX private_by_table ON dynamic_table_internal.private (relid);
UPDATE pg_class SET relispopulated = true WHERE oid = 'dynamic_table_internal.private'::regclass;

-- Refreshed in place of the others by a backend that has only just loaded the library.
CREATE MATERIALIZED VIEW dynamic_table_internal.nothing AS SELECT 1 AS nothing WHERE false;

-- Always empty; see src/ddl/dump.c.  Being unlogged keeps it out of publications.
CREATE UNLOGGED TABLE dynamic_table.private_data (
    schema_name text, name text, key text, value text, CONSTRAINT stays_empty CHECK (false));
GRANT SELECT, INSERT ON dynamic_table.private_data TO PUBLIC;
COMMENT ON TABLE dynamic_table.private_data IS
    'carries what is private to dynamic tables through a dump';

CREATE FUNCTION dynamic_table.dump_private_data() RETURNS SETOF dynamic_table.private_data
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.dump_private_data() IS
    'the rows that a dump gives for private_data';
SELECT pg_extension_config_dump(
    'dynamic_table.private_data', 'UNION ALL SELECT * FROM dynamic_table.dump_private_data()');

CREATE FUNCTION dynamic_table_internal.restore_private_data() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE TRIGGER restore BEFORE INSERT ON dynamic_table.private_data
    FOR EACH ROW EXECUTE FUNCTION dynamic_table_internal.restore_private_data();
ALTER TABLE dynamic_table.private_data ENABLE ALWAYS TRIGGER restore;

CREATE FUNCTION dynamic_table.watermark() RETURNS timestamptz
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.watermark() IS
    'the event time that a dynamic table has reached, in its query or its frozen region';

CREATE FUNCTION dynamic_table_internal.pack_records(anyelement) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.unpack_records(bytea, anyelement, internal) RETURNS anyelement
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.attempt(anyelement, tag internal) RETURNS anyelement
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.error_of("any", tag internal) RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.drain("any", columns internal) RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.catch(expression internal, VARIADIC "any") RETURNS "any"
    LANGUAGE c STABLE COST 10 AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.catch_volatile(expression internal, VARIADIC "any") RETURNS "any"
    LANGUAGE c VOLATILE COST 10 AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.exact_cast(
    converted anycompatible, back anyelement, original anyelement) RETURNS anycompatible
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';

CREATE FUNCTION dynamic_table.to_interval(text) RETURNS interval
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.to_interval(text) IS
    'read an interval as TARGET_LAG does, refusing what a cast would misread';

CREATE OR REPLACE FUNCTION dynamic_table.target_lag_is(
    table_name text, lag text, description text DEFAULT NULL)
    RETURNS text LANGUAGE sql
    RETURN dynamic_table_internal.tap_result(
        coalesce(description, format('Dynamic table %s should have target lag %s',
                                     table_name, coalesce(lag, 'NULL'))),
        coalesce(dynamic_table_internal.tap_absence(table_name), (
            SELECT format(E'        have: %s\n        want: %s',
                          coalesce(t.target_lag, 'NULL'), coalesce(target_lag_is.lag, 'NULL'))
            FROM dynamic_table.tables t
            WHERE t.relid = to_regclass(table_name)
              AND (t.target_lag IS NULL, dynamic_table_internal.lag_value(t.target_lag))
                  IS DISTINCT FROM
                  (target_lag_is.lag IS NULL,
                   CASE WHEN upper(target_lag_is.lag) <> 'DOWNSTREAM'
                        THEN dynamic_table.to_interval(target_lag_is.lag) END))));

-- Exact sums of floats; see src/refresh/stages/float_sum.c.
CREATE FUNCTION dynamic_table_internal.float_combine(internal, internal) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.float_pack(internal) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.float_unpack(bytea, internal) RETURNS internal
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.float_sum_add(internal, float8) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE AGGREGATE dynamic_table_internal.float_sum(float8) (
    SFUNC = dynamic_table_internal.float_sum_add,
    STYPE = internal,
    SSPACE = 160,
    FINALFUNC = dynamic_table_internal.float_pack,
    COMBINEFUNC = dynamic_table_internal.float_combine,
    SERIALFUNC = dynamic_table_internal.float_pack,
    DESERIALFUNC = dynamic_table_internal.float_unpack,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_internal.float_squares_add(internal, float8) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE AGGREGATE dynamic_table_internal.float_squares(float8) (
    SFUNC = dynamic_table_internal.float_squares_add,
    STYPE = internal,
    SSPACE = 256,
    FINALFUNC = dynamic_table_internal.float_pack,
    COMBINEFUNC = dynamic_table_internal.float_combine,
    SERIALFUNC = dynamic_table_internal.float_pack,
    DESERIALFUNC = dynamic_table_internal.float_unpack,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_internal.float_products_add(internal, point) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE AGGREGATE dynamic_table_internal.float_products(point) (
    SFUNC = dynamic_table_internal.float_products_add,
    STYPE = internal,
    SSPACE = 512,
    FINALFUNC = dynamic_table_internal.float_pack,
    COMBINEFUNC = dynamic_table_internal.float_combine,
    SERIALFUNC = dynamic_table_internal.float_pack,
    DESERIALFUNC = dynamic_table_internal.float_unpack,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_internal.float_total(bytea, single boolean) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.float_moments(bytea) RETURNS float8[]
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';

-- How far each stream has been consumed; see src/catalog/streams.h.
CREATE MATERIALIZED VIEW dynamic_table_internal.streams AS SELECT
    NULL::oid AS relid,
    NULL::oid AS source,
    NULL::timestamptz AS created_on,
    NULL::timestamptz AS consumed_on,           -- nullable
    NULL::bigint AS origin,
    NULL::bytea AS position,                    -- nullable
    NULL::text AS stale_reason,                 -- nullable
    NULL::boolean AS has_initial_rows,
    NULL::text AS columns,
    NULL::smallint[] AS query_key,              -- nullable
    NULL::bigint AS fingerprint
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX streams_pkey ON dynamic_table_internal.streams (relid);
CREATE INDEX streams_by_source ON dynamic_table_internal.streams (source);
UPDATE pg_class SET relispopulated = true WHERE oid = 'dynamic_table_internal.streams'::regclass;

/* Streams are the foreign tables of this server.  One that CREATE STREAM did not make is stale. */

CREATE FUNCTION dynamic_table_internal.stream_handler() RETURNS fdw_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.validate_stream(text[], oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FOREIGN DATA WRAPPER dynamic_table_stream
    HANDLER dynamic_table_internal.stream_handler VALIDATOR dynamic_table_internal.validate_stream;
CREATE SERVER dynamic_table_stream FOREIGN DATA WRAPPER dynamic_table_stream;
GRANT USAGE ON FOREIGN SERVER dynamic_table_stream TO PUBLIC;

CREATE FUNCTION dynamic_table.stream_has_data(stream regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.stream_has_data(regclass) IS 'whether a stream is worth consuming';

-- Snowflake's users write it without a schema.
CREATE FUNCTION pg_catalog.system$stream_has_data(stream text) RETURNS boolean LANGUAGE sql STRICT
    RETURN dynamic_table.stream_has_data(stream::regclass);

CREATE FUNCTION dynamic_table_internal.stream_status(
    relid oid, OUT stale boolean, OUT stale_reason text, OUT pending_rows bigint,
    OUT pending_bytes bigint)
    RETURNS SETOF record LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'dt_sql_anchor';

CREATE VIEW dynamic_table.streams AS
SELECT r.oid::regclass AS relid, r.schema_name, r.name, r.qualified_name,
       pg_get_userbyid(c.relowner) AS owner, t.oid::regclass AS source,
       coalesce(t.qualified_name, o.table_name) AS table_name,
       initcap(replace(t.kind, '_', ' ') COLLATE "C") COLLATE "default" AS source_type,
       CASE WHEN o.append_only THEN 'APPEND_ONLY' ELSE 'DEFAULT' END AS mode,
       coalesce(o.show_initial_rows, false) AS show_initial_rows,
       x.stale, x.stale_reason, x.pending_rows, x.pending_bytes, s.created_on, s.consumed_on,
       obj_description(c.oid, 'pg_class') AS comment
FROM pg_foreign_table f
JOIN pg_foreign_server v ON v.oid = f.ftserver AND v.srvname = 'dynamic_table_stream'
JOIN pg_class c ON c.oid = f.ftrelid
JOIN dynamic_table_internal.relations r ON r.oid = c.oid
LEFT JOIN dynamic_table_internal.streams s ON s.relid = c.oid
LEFT JOIN dynamic_table_internal.relations t ON t.oid = s.source
LEFT JOIN dynamic_table_internal.stream_status(c.oid) x ON true
CROSS JOIN LATERAL (
    SELECT min(option_value) FILTER (WHERE option_name = 'table') AS table_name,
           bool_or(option_value::boolean) FILTER (WHERE option_name = 'append_only') AS append_only,
           bool_or(option_value::boolean) FILTER (WHERE option_name = 'show_initial_rows')
               AS show_initial_rows
    FROM pg_options_to_table(f.ftoptions)) o
WHERE r.schema_name <> 'dynamic_table_internal';
COMMENT ON VIEW dynamic_table.streams IS 'streams, what waits in them, and whether they are stale';
GRANT SELECT ON dynamic_table.streams TO PUBLIC;

CREATE FUNCTION dynamic_table_internal.list_problems(
    OUT kind text,
    OUT relid regclass,
    OUT schema_name name,
    OUT name name,
    OUT qualified_name text,
    OUT cause text,
    OUT remedy text,
    OUT affected regclass[])
    RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'dt_sql_anchor';

-- The function checks the user's privileges itself.
CREATE VIEW dynamic_table.problems AS SELECT * FROM dynamic_table_internal.list_problems();
COMMENT ON VIEW dynamic_table.problems IS 'whatever needs a person, its cause and its remedy';
GRANT SELECT ON dynamic_table.problems TO PUBLIC;

CREATE FUNCTION dynamic_table.wait_for(dynamic_table regclass, timeout interval DEFAULT '1 minute')
    RETURNS timestamptz LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.wait_for(regclass, interval) IS
    'wait until a dynamic table includes all that is committed now';

CREATE FUNCTION dynamic_table.convert(
    materialized_view regclass, target_lag text, refresh_mode text DEFAULT 'AUTO') RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.convert(regclass, text, text) IS
    'turn a materialized view into a dynamic table';

CREATE FUNCTION dynamic_table.materialized_views(
    OUT relid regclass, OUT schema_name name, OUT name name, OUT convertible boolean,
    OUT incremental boolean, OUT reason text, OUT hint text, OUT wanted_indexes text[],
    OUT upstream regclass[])
    RETURNS SETOF record LANGUAGE c ROWS 50 AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.materialized_views() IS
    'what would become of each materialized view if it were converted';

CREATE FUNCTION dynamic_table.translate(query text) RETURNS text
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.translate(text) IS
    'PostgreSQL''s SQL for a query in Snowflake''s dialect';

-- What translated queries call where PostgreSQL has nothing like it; see src/snowflake/runtime.
CREATE SCHEMA dynamic_table_snowflake;
GRANT USAGE ON SCHEMA dynamic_table_snowflake TO PUBLIC;

-- The table in src/snowflake/functions.
CREATE FUNCTION dynamic_table_snowflake.rules(
    OUT family text, OUT names text, OUT parameters text, OUT refusal text, OUT note text)
    RETURNS SETOF record LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';

-- For numbers and conversions.
CREATE FUNCTION dynamic_table_snowflake.multiply(numeric, numeric) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.divide(numeric, numeric, least_scale int) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.div0(numeric, numeric, least_scale int) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.ceil_number(numeric, scale int) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.round_half_even(numeric, scale int) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.shift_left(bigint, bits int) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.shift_right(bigint, bits int) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.round_float(float8, scale int) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.trunc_float(float8, scale int) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.ceil_float(float8, scale int) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.mod_float(float8, float8) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.div0_float(float8, float8) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.exp_float(float8) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.power_float(float8, float8) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.haversine(float8, float8, float8, float8) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.standard_normal(seed bigint) RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.exact_float(float8) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.print_float(float8) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.format_number(numeric, model text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.parse_number(
    text, model text, digits int, scale int, or_null boolean) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.parse_float(text, model text, or_null boolean)
    RETURNS float8
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.parse_boolean(text, or_null boolean) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.limit_text(text, length int, or_null boolean) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.limit_binary(bytea, length int, or_null boolean)
    RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';

-- For strings and regular expressions.
CREATE FUNCTION dynamic_table_snowflake.substr(
    string text, start bigint, length bigint
) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.substr_binary(
    bytes bytea, start bigint, length bigint
) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.strpos(string text, sought text, start int) RETURNS int
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.split(string text, separator text) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.strtok(
    string text, delimiters text, number int
) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.strtok_to_array(string text, delimiters text) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.initcap(string text, delimiters text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.parse_url(url text, is_permissive boolean) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.editdistance(a text, b text) RETURNS int
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.jarowinkler_similarity(a text, b text) RETURNS int
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.soundex(word text, first_hides_second boolean) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.regexp_like(
    subject text, pattern text, parameters text
) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.regexp_count(
    subject text, pattern text, start int, parameters text
) RETURNS int
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.regexp_replace(
    subject text, pattern text, replacement text, start int, occurrence int, parameters text
) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.regexp_substr(
    subject text, pattern text, start int, occurrence int, parameters text, group_number int
) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.regexp_substr_all(
    subject text, pattern text, start int, occurrence int, parameters text, group_number int
) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.regexp_instr(
    subject text, pattern text, start int, occurrence int, parameters text, group_number int,
    wants_end boolean
) RETURNS int
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.hash(VARIADIC "any") RETURNS bigint
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.sha1(bytes bytea) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.uuid_v5(namespace uuid, name bytea) RETURNS uuid
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.base64_encode(
    bytes bytea, line_length int, alphabet text
) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.base64_decode(
    digits text, alphabet text, is_try boolean
) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.hex_decode(digits text, is_try boolean) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.utf8_to_text(bytes bytea, is_try boolean) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';

-- For dates and times.
CREATE FUNCTION dynamic_table_snowflake.parse_timestamp(string text, format text, try boolean)
    RETURNS timestamp LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.parse_instant(string text, format text, try boolean)
    RETURNS timestamptz LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.parse_time(string text, format text, try boolean)
    RETURNS time LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.format_timestamp(timestamp, format text, utc_offset interval)
    RETURNS text LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.from_epoch(numeric, scale int)
    RETURNS timestamp LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.months_between(timestamp, timestamp)
    RETURNS numeric LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.day_number(text)
    RETURNS int LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.zone_name(text)
    RETURNS text LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE
    AS 'MODULE_PATHNAME', 'dt_sql_anchor';

-- For semi-structured data.
CREATE FUNCTION dynamic_table_snowflake.typeof(jsonb) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.to_json(jsonb) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.to_object(jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.to_array(jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.variant_text(jsonb) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.variant_numeral(jsonb) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.variant_bigint(jsonb) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.variant_epoch(jsonb) RETURNS timestamptz
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.variant_order(jsonb) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.parse_json(text, allows_duplicates boolean, is_try boolean)
    RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.check_json(text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.get_element(jsonb, bigint) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.get_path(jsonb, text) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.get_ignore_case(jsonb, text) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.object_construct(text[], jsonb[], keeps_nulls boolean)
    RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.object_insert(jsonb, text, jsonb, replaces boolean)
    RETURNS jsonb
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.object_keys(jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.object_pick(jsonb, keys jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_size(jsonb) RETURNS int
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_position(value jsonb, jsonb) RETURNS int
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_to_string(jsonb, text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_slice(jsonb, int, int) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_insert(jsonb, int, jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_remove(jsonb, value jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_reverse(jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_flatten(jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_generate_range(int, int, step int) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_sort(jsonb, is_ascending boolean) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_distinct(jsonb) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.array_match(jsonb, jsonb, keeps_matched boolean)
    RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.flatten(
    input jsonb, start text, is_outer boolean, is_recursive boolean, mode text, elements jsonb[])
    RETURNS TABLE (key text, path text, index int, value jsonb, container text[])
    LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 10 AS 'MODULE_PATHNAME', 'dt_sql_anchor';

-- For aggregates and windows.
CREATE FUNCTION dynamic_table_snowflake.last_not_null_add(anyelement, anyelement) RETURNS anyelement
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE AGGREGATE dynamic_table_snowflake.last_not_null(anyelement) (
    SFUNC = dynamic_table_snowflake.last_not_null_add,
    STYPE = anyelement,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_snowflake.frame_add(internal, anyelement, int) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.frame_remove(internal, anyelement, int) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.frame_value(internal, anyelement, int) RETURNS anyelement
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE AGGREGATE dynamic_table_snowflake.nth_in_frame(anyelement, int) (
    SFUNC = dynamic_table_snowflake.frame_add,
    STYPE = internal,
    FINALFUNC = dynamic_table_snowflake.frame_value,
    FINALFUNC_EXTRA,
    MSFUNC = dynamic_table_snowflake.frame_add,
    MINVFUNC = dynamic_table_snowflake.frame_remove,
    MSTYPE = internal,
    MFINALFUNC = dynamic_table_snowflake.frame_value,
    MFINALFUNC_EXTRA,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_snowflake.exact_percentile_add(internal, numeric) RETURNS internal
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_snowflake.exact_percentile_final(internal, float8) RETURNS numeric
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE AGGREGATE dynamic_table_snowflake.exact_percentile(float8 ORDER BY numeric) (
    SFUNC = dynamic_table_snowflake.exact_percentile_add,
    STYPE = internal,
    FINALFUNC = dynamic_table_snowflake.exact_percentile_final,
    FINALFUNC_MODIFY = SHAREABLE,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_snowflake.check_key_count(jsonb, bigint) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
-- These two are PostgreSQL's own, with a last argument that serves only to sort by.
CREATE FUNCTION dynamic_table_snowflake.string_agg_add(internal, text, text, anyelement) RETURNS internal
    LANGUAGE internal IMMUTABLE PARALLEL SAFE AS 'string_agg_transfn';
CREATE AGGREGATE dynamic_table_snowflake.string_agg_by(text, text, anyelement) (
    SFUNC = dynamic_table_snowflake.string_agg_add,
    STYPE = internal,
    FINALFUNC = pg_catalog.string_agg_finalfn,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_snowflake.jsonb_agg_add(internal, jsonb, anyelement) RETURNS internal
    LANGUAGE internal IMMUTABLE PARALLEL SAFE AS 'jsonb_agg_transfn';
CREATE AGGREGATE dynamic_table_snowflake.jsonb_agg_by(jsonb, anyelement) (
    SFUNC = dynamic_table_snowflake.jsonb_agg_add,
    STYPE = internal,
    FINALFUNC = pg_catalog.jsonb_agg_finalfn,
    PARALLEL = SAFE
);
CREATE FUNCTION dynamic_table_snowflake.array_union_final(internal) RETURNS jsonb
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE AGGREGATE dynamic_table_snowflake.array_union_agg(jsonb) (
    SFUNC = pg_catalog.jsonb_agg_transfn,
    STYPE = internal,
    FINALFUNC = dynamic_table_snowflake.array_union_final,
    PARALLEL = SAFE
);

-- The end of that schema.

/* The same with Snowflake's columns, for its dialect; see src/snowflake/functions/monitoring.c */

-- Snowflake folds a name to capitals.
CREATE FUNCTION dynamic_table_snowflake.object_name(name text) RETURNS text
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN CASE WHEN name COLLATE "C" ~ '^[a-z0-9_$]+$' THEN upper(name COLLATE "C") ELSE name END
        COLLATE "default";

-- A table in schema db_s is in schema s of database db, if that is one of those given.
CREATE FUNCTION dynamic_table_snowflake.table_names(nspname text, relname text, databases text[])
    RETURNS TABLE (name text, schema_name text, database_name text, qualified_name text)
    LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT parts[3], parts[2], parts[1],
           (SELECT string_agg(CASE WHEN part ~ '^[A-Z_][A-Z0-9_$]*$' THEN part
                                   ELSE '"' || replace(part, '"', '""') || '"' END, '.' ORDER BY i)
            FROM unnest(parts) WITH ORDINALITY p (part, i))
    FROM (SELECT ARRAY[
              dynamic_table_snowflake.object_name(
                  coalesce(left(nspname, max(length(d))), current_database()::text)),
              dynamic_table_snowflake.object_name(substr(nspname, coalesce(max(length(d)) + 2, 1))),
              dynamic_table_snowflake.object_name(relname)] AS parts
          FROM unnest(databases) d WHERE starts_with(lower(nspname), d || '_')) names;
END;

-- A NAME in PostgreSQL's terms.  A bare one means the table on the search path, if there is one.
CREATE FUNCTION dynamic_table_snowflake.local_name(wanted text, databases text[]) RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN coalesce(
        (SELECT format('%I.%I', t.schema_name, t.name)
         FROM dynamic_table.tables t,
              dynamic_table_snowflake.table_names(t.schema_name, t.name, databases) n
         WHERE lower(replace(wanted, '"', '')) IN (
             CASE WHEN pg_table_is_visible(t.relid) THEN lower(n.name) END,
             lower(concat_ws('.', n.schema_name, n.name)),
             lower(concat_ws('.', n.database_name, n.schema_name, n.name)))
         ORDER BY t.schema_name LIMIT 1),
        replace(wanted, '"', ''));

CREATE FUNCTION dynamic_table_snowflake.local_prefix(prefix text, databases text[]) RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN (SELECT coalesce(
                (SELECT DISTINCT format('%s.%s_%s', current_database(), d, substr(p, length(d) + 2))
                 FROM unnest(databases) d JOIN pg_namespace ON starts_with(lower(nspname), d || '_')
                 WHERE d = lower(split_part(p, '.', 1))),
                p)
            FROM replace(prefix, '"', '') p);

CREATE VIEW dynamic_table_snowflake.scheduling_states AS
SELECT h.relid, h.valid_from, h.valid_to,
       jsonb_strip_nulls(CASE h.scheduling_state
           WHEN 'SUSPENDED' THEN jsonb_build_object(
               'state', h.scheduling_state, 'reason_code', t.scheduling_reason_code,
               'reason_message', h.scheduling_reason,
               'suspended_on', CASE WHEN suspended > coalesce(resumed, '-infinity') THEN suspended END)
           ELSE jsonb_build_object('state', h.scheduling_state, 'resumed_on', resumed) END) AS state
FROM (SELECT relid, valid_from, valid_to, scheduling_state, scheduling_reason,
             max(valid_from) FILTER (WHERE 'SUSPEND' = ANY (alter_trigger)) OVER past AS suspended,
             max(valid_from) FILTER (WHERE 'RESUME' = ANY (alter_trigger)) OVER past AS resumed
      FROM dynamic_table.graph_history
      WINDOW past AS (PARTITION BY relid ORDER BY valid_from)) h
LEFT JOIN dynamic_table.tables t ON t.relid = h.relid AND h.valid_to IS NULL;
GRANT SELECT ON dynamic_table_snowflake.scheduling_states TO PUBLIC;

CREATE FUNCTION dynamic_table_snowflake.refresh_history(
    since timestamptz, until timestamptz, result_limit integer, wanted text, prefix text,
    error_only boolean, databases text[])
    RETURNS TABLE (
        name text, schema_name text, database_name text, state text, state_code text,
        state_message text, query_id text, data_timestamp timestamptz,
        refresh_start_time timestamptz, refresh_end_time timestamptz, completion_target timestamptz,
        qualified_name text, last_completed_dependency jsonb, statistics jsonb, refresh_action text,
        reinit_reason text, refresh_trigger text, target_lag_sec numeric,
        graph_history_valid_from timestamptz, inputs_with_changed_data jsonb, warehouse text)
    LANGUAGE sql
BEGIN ATOMIC
    WITH periods AS MATERIALIZED (
        SELECT relid, valid_from, valid_to, target_lag_sec, warehouse FROM dynamic_table.graph_history)
    SELECT n.name, n.schema_name, n.database_name, h.state,
           CASE h.state WHEN 'SUCCEEDED' THEN 'SUCCESS' ELSE h.state_code END,
           h.state_message, NULL::text, h.data_timestamp, h.refresh_start_time, h.refresh_end_time,
           h.completion_target, n.qualified_name, NULL::jsonb,
           jsonb_strip_nulls(jsonb_build_object(
               'numInsertedRows', h.rows_inserted, 'numDeletedRows', h.rows_deleted,
               'numCopiedRows', CASE WHEN h.state = 'SUCCEEDED' THEN 0 END,
               'executionTimeMs', round(1000 * extract(epoch FROM h.duration)))),
           h.refresh_action, CASE WHEN h.refresh_action = 'REINITIALIZE' THEN h.action_reason END,
           h.refresh_trigger, p.target_lag_sec, p.valid_from, NULL::jsonb,
           dynamic_table_snowflake.object_name(p.warehouse)
    FROM dynamic_table.dynamic_table_refresh_history(
             dynamic_table_snowflake.local_name(wanted, databases),
             dynamic_table_snowflake.local_prefix(prefix, databases), error_only, result_limit,
             coalesce(since, coalesce(until, now()) - interval '24 hours'), until) h
    CROSS JOIN dynamic_table_snowflake.table_names(h.schema_name, h.name, databases) n
    LEFT JOIN periods p ON p.relid = h.relid AND h.refresh_start_time >= p.valid_from
                       AND h.refresh_start_time < coalesce(p.valid_to, 'infinity')
    ORDER BY h.refresh_start_time DESC, h.refresh_version DESC;
END;

CREATE FUNCTION dynamic_table_snowflake.graph_history(
    as_of timestamptz, since timestamptz, until timestamptz, databases text[])
    RETURNS TABLE (
        name text, schema_name text, database_name text, qualified_name text, inputs jsonb,
        target_lag_type text, target_lag_sec numeric, query_text text, valid_from timestamptz,
        valid_to timestamptz, scheduling_state jsonb, alter_trigger jsonb)
    LANGUAGE sql
BEGIN ATOMIC
    WITH states AS MATERIALIZED (TABLE dynamic_table_snowflake.scheduling_states)
    SELECT n.name, n.schema_name, n.database_name, n.qualified_name,
           (SELECT coalesce(jsonb_agg(input || jsonb_build_object('name', i.qualified_name)
                                      ORDER BY i.qualified_name), '[]')
            FROM jsonb_array_elements(h.inputs) input, parse_ident(input ->> 'name') parts,
                 dynamic_table_snowflake.table_names(parts[1], parts[2], databases) i),
           h.target_lag_type, h.target_lag_sec, h.query_text, h.valid_from, h.valid_to, s.state,
           to_jsonb(h.alter_trigger)
    FROM dynamic_table.dynamic_table_graph_history(as_of, since, until) h
    CROSS JOIN dynamic_table_snowflake.table_names(h.schema_name, h.name, databases) n
    LEFT JOIN states s ON s.relid = h.relid AND s.valid_from = h.valid_from
    ORDER BY n.qualified_name, h.valid_from;
END;

CREATE FUNCTION dynamic_table_snowflake.tables(
    wanted text, result_limit integer, include_connected boolean, databases text[])
    RETURNS TABLE (
        name text, schema_name text, database_name text, qualified_name text, target_lag_sec numeric,
        target_lag_type text, scheduling_state jsonb, mean_lag_sec numeric, maximum_lag_sec numeric,
        time_above_target_lag_sec numeric, time_within_target_lag_ratio float8,
        latest_data_timestamp timestamptz, last_completed_refresh_state text,
        last_completed_refresh_state_code text, last_completed_refresh_state_message text,
        executing_refresh_query_id text, recommendations jsonb)
    LANGUAGE sql
BEGIN ATOMIC
    WITH states AS MATERIALIZED (
        SELECT format('%I.%I', nspname, relname) AS qualified_name, s.state, p.pid
        FROM dynamic_table_snowflake.scheduling_states s
        JOIN pg_class c ON c.oid = s.relid
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN (SELECT relid, min(pid) AS pid FROM dynamic_table.progress GROUP BY relid) p
            ON p.relid = s.relid
        WHERE s.valid_to IS NULL)
    SELECT n.name, n.schema_name, n.database_name, n.qualified_name, t.target_lag_sec,
           t.target_lag_type, coalesce(s.state, jsonb_build_object('state', t.scheduling_state)),
           round(t.mean_lag_sec, 3), round(t.maximum_lag_sec, 3), round(t.time_above_target_lag_sec, 3),
           t.time_within_target_lag_ratio, t.latest_data_timestamp, t.last_completed_refresh_state,
           CASE t.last_completed_refresh_state WHEN 'SUCCEEDED' THEN 'SUCCESS'
                ELSE t.last_completed_refresh_state_code END,
           t.last_completed_refresh_state_message, s.pid::text, NULL::jsonb
    FROM dynamic_table.dynamic_tables(dynamic_table_snowflake.local_name(wanted, databases),
                                      result_limit, include_connected) WITH ORDINALITY t
    CROSS JOIN dynamic_table_snowflake.table_names(t.schema_name, t.name, databases) n
    LEFT JOIN states s ON s.qualified_name = t.qualified_name
    ORDER BY t.ordinality;
END;

/* Masking and row access policies; see src/policy */

-- A policy is a function whose last parameter has one of these types.
CREATE DOMAIN dynamic_table.masking_policy AS boolean;
CREATE DOMAIN dynamic_table.row_access_policy AS boolean;

CREATE FUNCTION dynamic_table.policy_guard() RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.policy_guard() IS
    'false; it loads the library when a table with policies is planned';

CREATE FUNCTION dynamic_table_internal.enter_policy(policy internal) RETURNS record
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
CREATE FUNCTION dynamic_table_internal.leave_policy(entered internal, anyelement) RETURNS anyelement
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';

CREATE FUNCTION dynamic_table.current_role() RETURNS text
    LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.current_role() IS
    'the current user, in capitals if its name is in lower case';

CREATE FUNCTION dynamic_table.is_role_in_session(role text) RETURNS boolean
    LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.is_role_in_session(text) IS
    'whether the current user has the privileges of a role, which may be named in capitals';

CREATE VIEW dynamic_table.policies AS
SELECT p.oid::regprocedure AS policy, n.nspname AS schema_name, p.proname AS name, k.kind,
       pg_get_userbyid(p.proowner) AS owner,
       (SELECT '(' || string_agg(format('%I %s', p.proargnames[i], p.proargtypes[i - 1]::regtype),
                                 ', ' ORDER BY i) || ')'
        FROM generate_series(1, p.pronargs - 1) i) AS signature,
       format_type(p.prorettype, NULL) AS return_type,
       substr(pg_get_function_sqlbody(p.oid), length('RETURN ') + 1) AS body,
       obj_description(p.oid, 'pg_proc') AS comment
FROM (VALUES ('MASKING_POLICY', 'dynamic_table.masking_policy'::regtype),
             ('ROW_ACCESS_POLICY', 'dynamic_table.row_access_policy'::regtype)) k (kind, marker)
JOIN pg_proc p ON p.proargtypes[p.pronargs - 1] = k.marker AND p.pronargs > 1
JOIN pg_namespace n ON n.oid = p.pronamespace;
COMMENT ON VIEW dynamic_table.policies IS 'masking policies and row access policies';

CREATE FUNCTION dynamic_table_internal.list_attachments(
    oid, OUT is_mask boolean, OUT policy oid, OUT columns text[])
    RETURNS SETOF record LANGUAGE c STRICT ROWS 2 AS 'MODULE_PATHNAME', 'dt_sql_anchor';

CREATE VIEW dynamic_table.policy_references AS
SELECT c.oid::regclass AS relid, n.nspname AS schema_name, c.relname AS name,
       CASE WHEN a.is_mask THEN a.columns[1]::name END AS column_name,
       CASE WHEN a.is_mask THEN 'MASKING_POLICY' ELSE 'ROW_ACCESS_POLICY' END AS policy_kind,
       pn.nspname AS policy_schema, p.proname AS policy_name, a.columns AS arguments,
       CASE WHEN p.oid IS NULL THEN 'MISSING' ELSE 'ACTIVE' END AS policy_status
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL dynamic_table_internal.list_attachments(c.oid) a
LEFT JOIN pg_proc p ON p.oid = a.policy
LEFT JOIN pg_namespace pn ON pn.oid = p.pronamespace
WHERE c.relrowsecurity AND NOT c.relispartition;
COMMENT ON VIEW dynamic_table.policy_references IS
    'the columns and tables that have a masking or row access policy';

GRANT SELECT ON dynamic_table.policies, dynamic_table.policy_references TO PUBLIC;

CREATE FUNCTION dynamic_table_internal.partition_guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dt_sql_anchor';

CREATE OR REPLACE FUNCTION dynamic_table_internal.find_tables(wanted text, prefix text)
    RETURNS SETOF regclass LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT c.oid
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND c.relhastriggers
      AND (wanted IS NULL
           OR lower(wanted) = ANY (dynamic_table_internal.spellings(n.nspname, c.relname)))
      AND (prefix IS NULL
           OR EXISTS (SELECT FROM unnest(dynamic_table_internal.spellings(n.nspname, c.relname)) s
                      WHERE starts_with(s, lower(prefix))));
END;

CREATE FUNCTION dynamic_table.relay(command text) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.relay(text) IS
    'runs a query for a Citus coordinator, and returns its first page or its error';
CREATE FUNCTION dynamic_table.relay_page(name text) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.relay_page(text) IS 'returns a further page of such an answer';

-- A coordinator's copy of each fragment; or, under fragment 0, why a query is not split.
CREATE MATERIALIZED VIEW dynamic_table_internal.copies AS SELECT
    NULL::oid AS relid,
    NULL::integer AS fragment,
    NULL::oid AS storage,                       -- nullable
    NULL::text AS obstacle                      -- nullable
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE UNIQUE INDEX copies_pkey ON dynamic_table_internal.copies (relid, fragment);
CREATE INDEX copies_by_storage ON dynamic_table_internal.copies (storage);

-- How far a coordinator has read each query on each shard; see src/refresh/shards/parts.h.
CREATE MATERIALIZED VIEW dynamic_table_internal.parts AS SELECT
    NULL::oid AS relid,
    NULL::bigint AS key,
    NULL::text AS engine,
    NULL::oid AS node,
    NULL::oid AS role,
    NULL::text AS shard,
    NULL::bigint AS id,
    NULL::oid AS copy,
    NULL::text AS position                      -- nullable
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX parts_pkey ON dynamic_table_internal.parts (relid);

-- What a shard keeps for coordinators; see src/fragment/registry.h.
CREATE MATERIALIZED VIEW dynamic_table_internal.fragments AS SELECT
    NULL::oid AS relid,
    NULL::oid AS owner,
    NULL::name AS name,
    NULL::text AS query,
    NULL::text AS time_zone,                    -- nullable
    NULL::bigint AS acknowledged,
    NULL::timestamptz AS last_used
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX fragments_pkey ON dynamic_table_internal.fragments (relid);
CREATE INDEX fragments_by_owner ON dynamic_table_internal.fragments (owner);

-- The changes that a shard has sent, until it hears that they are committed.
CREATE MATERIALIZED VIEW dynamic_table_internal.outboxes AS SELECT
    NULL::oid AS relid,
    NULL::bigint AS number,
    NULL::bigint AS token,
    NULL::text AS lines                         -- nullable
WHERE dynamic_table_internal.refuse_read() WITH NO DATA;
CREATE INDEX outboxes_pkey ON dynamic_table_internal.outboxes (relid);
UPDATE pg_class SET relispopulated = true
WHERE relnamespace = 'dynamic_table_internal'::regnamespace
  AND relname IN ('copies', 'parts', 'fragments', 'outboxes');

/* What a coordinator calls on a shard; see src/fragment. */

CREATE FUNCTION dynamic_table.prepare_fragments(
    protocol integer, names text[], queries text[], time_zones text[], positions text[])
    RETURNS SETOF text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.prepare_fragments(integer, text[], text[], text[], text[]) IS
    'keep parts of a query for a coordinator';

CREATE FUNCTION dynamic_table.fetch_fragments(names text[], positions text[], committed text[])
    RETURNS SETOF text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.fetch_fragments(text[], text[], text[]) IS
    'the changes to fragments, for a coordinator';

CREATE FUNCTION dynamic_table.drop_fragments(names text[]) RETURNS integer
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'dt_sql_anchor';
COMMENT ON FUNCTION dynamic_table.drop_fragments(text[]) IS 'drop fragments of the current role';

CREATE VIEW dynamic_table.fragments WITH (security_barrier) AS
SELECT f.name::text, pg_get_userbyid(f.owner) AS owner, f.query, f.last_used,
       f.relid::regclass AS consumer
FROM dynamic_table_internal.fragments f
WHERE pg_has_role(f.owner, 'USAGE') OR pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW dynamic_table.fragments IS 'the parts of queries that are kept for coordinators';
GRANT SELECT ON dynamic_table.fragments TO PUBLIC;

UPDATE pg_proc SET prosrc = 'dt_sql_sf_' || proname
WHERE pronamespace = 'dynamic_table_snowflake'::regnamespace AND prosrc = 'dt_sql_anchor';
UPDATE pg_proc SET prosrc = 'dt_sql_' || proname
WHERE probin = 'MODULE_PATHNAME' AND prosrc = 'dt_sql_anchor';

DROP FUNCTION dynamic_table_internal.seal_catalogs();
