{# What a model asks for, checked and in one spelling. #}

{% macro read_config(sql) %}
  {% set given = dynamic_table.given_settings() %}
  {% set strategy = dynamic_table.choice(given, 'refresh_strategy', ['no_wait', 'refresh', 'refreshed']) %}
  {% set on_change = dynamic_table.choice(given, 'on_configuration_change', ['apply', 'continue', 'skip', 'fail']) %}
  {% set lag = dynamic_table.target_lag(given) %}
  {% set dialect = dynamic_table.dialect(given) %}
  {# dbt looks `catalog` and `catalog_name` up among the adapter's own integrations. #}
  {% set catalog = given.get('iceberg_catalog') %}
  {% do dynamic_table.note_ignored(given, catalog) %}

  {{ return({
      'query': '(\n' ~ dynamic_table.without_semicolon(sql, dialect) | trim ~ '\n)',
      'dialect': dialect,
      'target_lag': lag,
      'warehouse': dynamic_table.warehouse(given, ['refresh_warehouse', 'warehouse', 'snowflake_warehouse']),
      'initialization_warehouse':
          dynamic_table.warehouse(given, ['initialization_warehouse', 'snowflake_initialization_warehouse']),
      'refresh_mode': dynamic_table.choice(given, 'refresh_mode', ['auto', 'adaptive', 'incremental', 'full']),
      'initialize': dynamic_table.choice(given, 'initialize', ['on_create', 'on_schedule']),
      'on_error': dynamic_table.on_error(given),
      'max_staleness': dynamic_table.max_staleness(given),
      'catalog': catalog,
      'base_location': dynamic_table.base_location(given) if catalog is not none else none,
      'cluster_by': dynamic_table.comma_separated(given.get('cluster_by')),
      'partition_by': dynamic_table.partition_by(given),
      'watermark': dynamic_table.comma_separated(given.get('watermark')) or none,
      'immutable_where': given.get('immutable_where', given.get('frozen_where')),
      'expectations': dynamic_table.read_expectations(given.get('expectations', [])),
      'indexes': dynamic_table.read_indexes(given.get('indexes', [])),
      'query_tag': given.get('query_tag'),
      'masks': dynamic_table.read_masks(given),
      'row_access_policy': given.get('row_access_policy'),
      'on_change': 'continue' if on_change == 'skip' else on_change,
      'waits': strategy != 'no_wait',
      'refreshes': strategy != 'no_wait' or lag is none,
      'refresh_timeout': dynamic_table.interval_text(given.get('refresh_timeout')),
  }) }}
{% endmacro %}


{% macro comma_separated(value) %}
  {{ return(value | join(', ') if value is sequence and value is not string else value) }}
{% endmacro %}


{# The config, and under it `meta`, with keys in lower case and without what is empty. #}
{% macro given_settings() %}
  {% set given = {} %}
  {% for settings in [model.config.get('meta') or {}, model.config] %}
    {% for key, value in settings.items() %}
      {% set value = value | trim if value is string else value %}
      {# dbt fills in this default, which must not hide `meta`. #}
      {% if value not in [none, '', []] and (key, value) != ('on_configuration_change', 'apply') %}
        {% do given.update({key | lower: value}) %}
      {% endif %}
    {% endfor %}
  {% endfor %}
  {{ return(given) }}
{% endmacro %}


{# The first of `choices` is the default. #}
{% macro choice(given, key, choices) %}
  {% set value = given.get(key, choices[0]) | lower %}
  {% if value not in choices %}
    {% do exceptions.raise_compiler_error(
        'Invalid value for `%s`: "%s". Valid values are %s.'
        % (key, dynamic_table.with_code_points(given[key]), choices | join(', '))) %}
  {% endif %}
  {{ return(value) }}
{% endmacro %}


{# By default that of the connection, as from ALTER DATABASE or ALTER ROLE. #}
{% macro dialect(given) %}
  {% set stated = given if 'dialect' in given else {'dialect': run_query(
      "select current_setting('dynamic_table.dialect', true)").rows[0][0] or 'postgresql'} %}
  {{ return(dynamic_table.choice(stated, 'dialect', ['postgresql', 'snowflake'])) }}
{% endmacro %}


{# None if the scheduler is disabled. #}
{% macro target_lag(given) %}
  {% set lag = given.get('target_lag') %}
  {% if 'scheduler' in given %}
    {% set enabled = dynamic_table.choice(given, 'scheduler', ['enable', 'disable']) == 'enable' %}
    {% if enabled and lag is none %}
      {% do exceptions.raise_compiler_error('`scheduler` is ENABLE, which needs a `target_lag`.') %}
    {% elif not enabled and lag is not none %}
      {% do exceptions.raise_compiler_error('`scheduler` is DISABLE, which excludes a `target_lag`.') %}
    {% endif %}
  {% endif %}
  {{ return(dynamic_table.interval_text(lag)) }}
{% endmacro %}


{# From 1.12, dbt has an `on_error` of its own. #}
{% macro on_error(given) %}
  {% set is_ours = 'on_data_error' not in given and given.get('on_error') not in ['skip_children', 'continue'] %}
  {{ return(dynamic_table.choice(given, 'on_error' if is_ours else 'on_data_error', ['fail', 'drop_row'])) }}
{% endmacro %}


{% macro partition_by(given) %}
  {% set value = given.get('partition_by') %}
  {% if value is not none and value is not string %}
    {% do exceptions.raise_compiler_error(
        "`partition_by` must be a string, such as \"range (day) every '1 day'\" or \"list (region)\".") %}
  {% endif %}
  {{ return(value) }}
{% endmacro %}


{# None if it is off, which YAML reads as false. #}
{% macro max_staleness(given) %}
  {% set value = given.get('max_staleness', 'off') %}
  {{ return(none if value is false or value | lower == 'off' else dynamic_table.interval_text(value)) }}
{% endmacro %}


{# The text of an interval, which may be given as a literal of SQL. #}
{% macro interval_text(value) %}
  {% if value is none %}
    {{ return(none) }}
  {% endif %}
  {% set literal = modules.re.fullmatch("(?ai)(?:interval\\s*)?'([^']*)'(?:::interval|(\\s+[a-z]+))?", value | string) %}
  {{ return(literal.group(1) ~ (literal.group(2) or '') if literal else value | string) }}
{% endmacro %}


{% macro warehouse(given, keys) %}
  {% for key in keys if key in given %}
    {{ return(given[key] | string | trim('"')) }}
  {% endfor %}
  {{ return(none) }}
{% endmacro %}


{# dbt-snowflake puts the schema and the name between a root and a subpath. #}
{% macro base_location(given) %}
  {% if 'base_location' in given or ('base_location_root' not in given and 'base_location_subpath' not in given) %}
    {{ return(given.get('base_location')) }}
  {% endif %}
  {{ return([given.get('base_location_root', '_dbt'), model.schema, model.alias, given.get('base_location_subpath')]
            | select | join('/')) }}
{% endmacro %}


{% macro note_ignored(given, catalog) %}
  {% set of_iceberg = ['table_format', 'base_location', 'base_location_root', 'base_location_subpath']
      | select('in', given) | list %}
  {% if of_iceberg and catalog is none %}
    {% do log('%s: ignoring %s, since it has no `iceberg_catalog`.' % (model.name, of_iceberg | join(', ')), info=true) %}
  {% endif %}
  {% set ignored = [
      'transient', 'copy_grants', 'copy_tags', 'table_tag', 'automatic_clustering', 'secure',
      'tmp_relation_type', 'data_retention_time_in_days', 'max_data_extension_time_in_days',
      'change_tracking', 'external_volume', 'storage_serialization_policy'] | select('in', given) | list %}
  {% if ignored %}
    {% do log('%s: ignoring %s, which only Snowflake uses.' % (model.name, ignored | join(', ')), info=true) %}
  {% endif %}
{% endmacro %}
