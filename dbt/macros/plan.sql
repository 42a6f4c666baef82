{# What the database has, and what a run is to do about it. #}

{# dbt's cache cannot tell a dynamic table from another. None if the name is free. #}
{% macro describe(relation, wanted) %}
  {% set query %}
    select case when t.relid is not null then 'dynamic_table'
                when c.relkind = 'v' then 'view'
                when c.relkind = 'm' then 'materialized_view'
                else 'table' end as kind,
           obj_description(c.oid, 'pg_class') as comment,
           t.definition, t.dialect, t.target_lag, t.warehouse, t.initialization_warehouse, t.cluster_by,
           t.configured_refresh_mode as refresh_mode, t.refresh_mode_reason, t.immutable_where, t.on_error,
           t.watermark_clause as watermark, t.catalog, t.base_location, t.partition_by,
           t.last_refresh_state, t.last_refresh_state_code, t.scheduling_state, t.scheduling_reason,
           coalesce(case when 'DOWNSTREAM' in (upper(given.lag), t.target_lag) then upper(given.lag) = t.target_lag
                         else dynamic_table.to_interval(given.lag) is not distinct from t.target_lag::interval end,
                    false) as same_lag,
           dynamic_table.to_interval(given.staleness)
               is not distinct from dynamic_table.to_interval(t.max_staleness) as same_staleness,
           (select coalesce(jsonb_object_agg(expectation, jsonb_build_object(
                                'check', predicate, 'on_violation', on_violation)), '{}')::text
            from dynamic_table.violations v
            where v.relid = t.relid and predicate is not null) as expectations
    from pg_class c
    left join dynamic_table.tables t on t.relid = c.oid
    cross join (select {{ dynamic_table.literal(wanted.target_lag) }}::text as lag,
                       {{ dynamic_table.literal(wanted.max_staleness) }}::text as staleness offset 0) given
    where c.oid = {{ dynamic_table.oid_of(relation) }}
  {% endset %}
  {% set rows = run_query(query).rows %}
  {{ return(rows[0].dict() if rows else none) }}
{% endmacro %}


{# In seconds, how long to wait for a refresh and for a new definition. None is for ever. #}
{% macro timeouts(relation, wanted) %}
  {% if wanted.refresh_timeout is not none %}
    {% set seconds = run_query('select extract(epoch from dynamic_table.to_interval(%s))'
        % dynamic_table.literal(wanted.refresh_timeout)).rows[0][0] | float %}
    {% if seconds <= 0 %}
      {% do exceptions.raise_compiler_error('`refresh_timeout` must be more than zero.') %}
    {% endif %}
    {% set limit = seconds if wanted.refreshes else none %}
    {{ return({'refresh': limit, 'define': limit}) }}
  {% elif not wanted.waits %}
    {{ return({'refresh': none, 'define': none}) }}
  {% endif %}

  {% set query %}
    select greatest(600, 2 * extract(epoch from
      {% if wanted.target_lag | upper == 'DOWNSTREAM' %}
        (select effective_lag from dynamic_table.tables where relid = {{ dynamic_table.oid_of(relation) }})
      {% else %}
        dynamic_table.to_interval({{ dynamic_table.literal(wanted.target_lag) }})
      {% endif %}))
  {% endset %}
  {{ return({'refresh': run_query(query).rows[0][0] | float, 'define': none}) }}
{% endmacro %}


{# The server shows the clause in its own spelling. #}
{% macro partitioning_words(clause) %}
  {{ return(modules.re.findall('[\\w.]+', modules.re.sub('every\\W+interval', 'every', (clause or '') | lower))) }}
{% endmacro %}


{# The names of the settings that differ. `initialize` matters only when a table is created. #}
{% macro changed_settings(relation, wanted, existing) %}
  {% set changes = ([] if existing.same_lag else ['target_lag'])
      + ([] if existing.same_staleness else ['max_staleness']) %}
  {% for key in ['dialect', 'warehouse', 'initialization_warehouse', 'refresh_mode', 'on_error']
      if (wanted[key] or '') | lower != (existing[key] or '') | lower %}
    {% do changes.append(key) %}
  {% endfor %}
  {% for key in ['catalog', 'base_location'] if wanted[key] != existing[key] %}
    {% do changes.append(key) %}
  {% endfor %}
  {% for key in ['cluster_by', 'watermark', 'immutable_where']
      if dynamic_table.tokens(wanted[key], wanted.dialect) != dynamic_table.tokens(existing[key], wanted.dialect) %}
    {% do changes.append(key) %}
  {% endfor %}
  {% if dynamic_table.partitioning_words(wanted.partition_by) != dynamic_table.partitioning_words(existing.partition_by) %}
    {% do changes.append('partition_by') %}
  {% endif %}
  {% if dynamic_table.expectations_differ(wanted.expectations, fromjson(existing.expectations), wanted.dialect) %}
    {% do changes.append('expectations') %}
  {% endif %}
  {% if wanted.indexes | sort != dynamic_table.existing_indexes(relation) | sort %}
    {% do changes.append('indexes') %}
  {% endif %}
  {{ return(changes) }}
{% endmacro %}


{#
  The action is create, displace (another kind of relation), replace, alter or none. `changes` says
  what an alter is for, and `refresh` whether a refresh follows.
#}
{% macro plan(relation, wanted, existing, timeouts) %}
  {# Rebuilding a table drops the views on it, so any run may leave a source missing for a while. #}
  {% set failed = existing is not none and existing.last_refresh_state == 'FAILED' %}
  {% set missed_source = failed and existing.last_refresh_state_code == '42P01' %}

  {% if existing is none or existing.kind != 'dynamic_table' or should_full_refresh() or (failed and not missed_source) %}
    {{ return({
        'action': 'create' if existing is none else 'replace' if existing.kind == 'dynamic_table' else 'displace',
        'changes': [],
        'refresh': wanted.refreshes and wanted.initialize == 'on_schedule'}) }}
  {% endif %}

  {% set same_text = existing.definition == wanted.query %}
  {% set same_meaning = dynamic_table.query_within(timeouts.refresh, 'select dynamic_table.has_query(%s, %s)' % (
      dynamic_table.oid_of(relation), dynamic_table.literal(wanted.query))).rows[0][0] %}
  {% set changes = ([] if same_text or same_meaning else ['SQL'])
      + dynamic_table.changed_settings(relation, wanted, existing) %}
  {% set outcome = {'action': 'none', 'changes': [], 'refresh': wanted.refreshes or missed_source} %}

  {% if changes and wanted.on_change != 'apply' %}
    {% set message = 'Configuration changes were identified and `on_configuration_change` was set to `%s` for `%s`: %s.'
        % (wanted.on_change, relation, changes | join(', ')) %}
    {% do exceptions.raise_fail_fast_error(message) if wanted.on_change == 'fail' else exceptions.warn(message) %}
  {% elif changes or not same_meaning %}
    {# Unedited SQL means something new when, say, a star stands for more columns. #}
    {% do outcome.update({'action': 'alter', 'changes': changes or ['upstream columns']}) %}
  {% endif %}
  {{ return(outcome) }}
{% endmacro %}
