{# The statements that carry out a plan. #}

{% macro create_statement(verb, relation, wanted, comment=none) -%}
{{ verb }} dynamic table {{ dynamic_table.name_of(relation) }}
  dialect = {{ wanted.dialect }}
  {%- if wanted.target_lag is none %}
  scheduler = disable
  {%- endif %}
  {%- for key in ['target_lag', 'warehouse', 'initialization_warehouse', 'refresh_mode', 'initialize',
                 'on_error', 'max_staleness', 'catalog', 'base_location'] if wanted[key] is not none %}
  {{ key }} = {{ dynamic_table.literal_in(wanted.dialect, wanted[key]) }}
  {%- endfor %}
  {%- if comment is not none %}
  comment = {{ dynamic_table.literal_in(wanted.dialect, comment) }}
  {%- endif %}
  {%- if wanted.cluster_by is not none %}
  cluster by ({{ wanted.cluster_by }}
  )
  {%- endif %}
  {%- if wanted.partition_by is not none %}
  partition by {{ wanted.partition_by }}
  {%- endif %}
  {%- if wanted.watermark is not none %}
  watermark ({{ wanted.watermark }}
  )
  {%- endif %}
  {%- if wanted.immutable_where is not none %}
  immutable where ({{ wanted.immutable_where }}
  )
  {%- endif %}
  {%- for name, expectation in wanted.expectations.items() %}
  expectation {{ dynamic_table.identifier(name) }} check ({{ expectation.check }}
  ) on violation {{ expectation.on_violation }}
  {%- endfor %}
as {{ wanted.query }}
{%- endmacro %}


{#
  Capture that the model's transaction added would keep the sources' writers out until the table is
  filled. An error is left for that transaction to raise, or for its pre-hooks to mend.
#}
{% macro prepare_capture(relation, wanted, timeouts) %}
  {% set existing = dynamic_table.describe(relation, wanted) %}
  {% set is_dynamic = existing is not none and existing.kind == 'dynamic_table' %}
  {% if wanted.refreshes or (wanted.initialize == 'on_create' if not is_dynamic else
      should_full_refresh() or existing.last_refresh_state == 'FAILED' or existing.definition != wanted.query) %}
    {% set statements %}
      begin
        perform dynamic_table.prepare_capture({{
            dynamic_table.literal(dynamic_table.create_statement('create', relation, wanted)) }});
      exception when others then
        null;
      end;
    {% endset %}
    {% do dynamic_table.run_within(timeouts.refresh, relation, statements) %}
  {% endif %}
{% endmacro %}


{# In Snowflake's dialect, a name in capitals means one in lower case, unless only the first exists. #}
{% macro name_would_fold(relation, wanted) %}
  {% set name = relation.identifier %}
  {% set folds = wanted.dialect == 'snowflake' and name == name | upper and name != name | lower %}
  {% if folds and dynamic_table.describe(relation.replace_path(identifier=name | lower), wanted) is not none %}
    {% do exceptions.raise_compiler_error(
        'In the dialect `snowflake`, "%s" means the existing relation "%s". Rename one of them.' % (name, name | lower)) %}
  {% endif %}
  {{ return(folds) }}
{% endmacro %}


{% macro carry_out(plan, relation, wanted, existing, timeouts) %}
  {% set verb = {'replace': 'create or replace', 'alter': 'create or alter', 'none': 'create or alter'}.get(plan.action, 'create') %}
  {% set folds = dynamic_table.name_would_fold(relation, wanted) %}
  {% set renames = plan.action == 'displace' or (plan.action == 'create' and folds) %}
  {% set built = make_intermediate_relation(relation) if renames else relation %}
  {% set statement = dynamic_table.create_statement(
      verb, built, wanted, existing.comment if verb != 'create' else none) %}
  {% set change = 'perform %s;' % dynamic_table.execute_call(statement) %}

  {% if plan.action in ['create', 'displace'] %}
    {% do dynamic_table.run_within(timeouts.define, relation, change) %}
  {% elif plan.action != 'none' %}
    {% do dynamic_table.drop_unwanted_indexes(relation, wanted.indexes) %}
    {% do dynamic_table.drop_unwanted_expectations(relation, wanted.expectations, fromjson(existing.expectations)) %}
    {% set change = dynamic_table.with_region(change, relation, wanted.immutable_where, existing.immutable_where, wanted.dialect) %}
    {% do dynamic_table.run_under_views(timeouts.define, relation, change) %}
  {% endif %}
  {% if plan.refresh %}
    {% do dynamic_table.run_within(timeouts.refresh, relation, 'perform dynamic_table.refresh(%s);' % dynamic_table.oid_of(built)) %}
  {% endif %}
  {% if plan.action != 'none' %}
    {% do dynamic_table.create_missing_indexes(built, wanted.indexes) %}
  {% endif %}

  {# The old relation can be read until here, and a rollback gives it its name back. #}
  {% if plan.action == 'displace' %}
    {% do adapter.rename_relation(relation.incorporate(type=existing.kind), make_backup_relation(relation, existing.kind)) %}
  {% endif %}
  {% if renames %}
    {% do adapter.rename_relation(built, relation) %}
  {% endif %}

  {% do dynamic_table.report(plan, relation, wanted, statement) %}
{% endmacro %}


{#
  A CREATE neither removes nor narrows a frozen region, so this adds what does to PL/pgSQL that runs
  one. With no refresh between UNSET and SET, the rows in the new region stay frozen.
#}
{% macro with_region(change, relation, wanted, existing, dialect) %}
  {% if existing is none or dynamic_table.tokens(wanted, dialect) == dynamic_table.tokens(existing, dialect) %}
    {{ return(change) }}
  {% endif %}
  {% do log('%s: frozen rows that `immutable_where` no longer covers will follow the query again.' % model.name, info=true) %}
  {% set unset = dynamic_table.alter_call(relation, 'unset immutable where') %}
  {% if wanted is none %}
    perform {{ unset }};
    {{ change }}
  {% else %}
    begin
      {{ change }}
    exception when object_not_in_prerequisite_state then
      perform {{ unset }};
      perform {{ dynamic_table.alter_call(relation, 'set dialect = %s immutable where (%s\n)' % (dialect, wanted)) }};
      {{ change }}
    end;
  {% endif %}
{% endmacro %}


{# dbt-postgres shows no notices, so this says what the server would have. #}
{% macro report(plan, relation, wanted, statement) %}
  {% set code = {'displace': 'REPLACE', 'none': 'REFRESH' if plan.refresh else 'skip'}.get(plan.action, plan.action | upper) %}
  {% call noop_statement('main', code ~ ' ' ~ (plan.changes | join(', ') or relation), code, -1) %}
{{ statement }}
  {% endcall %}

  {% set table = dynamic_table.describe(relation, wanted) %}
  {% if plan.action != 'none' and table.refresh_mode_reason and wanted.refresh_mode != 'full' %}
    {% do log('%s is not wholly incremental. %s' % (model.name, table.refresh_mode_reason), info=true) %}
  {% endif %}
  {% if table.scheduling_state == 'SUSPENDED' and wanted.target_lag is not none %}
    {% do log('%s is suspended: %s' % (model.name, table.scheduling_reason), info=true) %}
  {% endif %}
{% endmacro %}
