{#
  For `dbt run-operation`. `model` is the name of a model or of a table, or a list of them. Without
  it, they act on all the dynamic tables that the project has built.
#}

{% macro refresh_dynamic_table(model=none, full=false) %}
  {% set tables = dynamic_table.find_tables(model) %}
  {% if tables %}
    {% do dynamic_table.alter_tables([tables | join(', ')], 'refresh mode full' if full else 'refresh', 'Refreshed') %}
  {% endif %}
{% endmacro %}


{% macro suspend_dynamic_table(model=none) %}
  {% do dynamic_table.alter_tables(dynamic_table.find_tables(model), 'suspend', 'Suspended') %}
{% endmacro %}


{% macro resume_dynamic_table(model=none) %}
  {% do dynamic_table.alter_tables(dynamic_table.find_tables(model), 'resume', 'Resumed') %}
{% endmacro %}


{# Their names in SQL. #}
{% macro find_tables(names) %}
  {% if not execute %}
    {{ return([]) }}
  {% endif %}
  {% do dynamic_table.require_extension() %}
  {% set models = graph.nodes.values() | selectattr('resource_type', 'eq', 'model')
      | selectattr('config.materialized', 'eq', 'dynamic_table') | list %}
  {% set tables = [] %}

  {% if names is none %}
    {% for node in models if dynamic_table.is_dynamic(node.relation_name) %}
      {% do tables.append(node.relation_name) %}
    {% endfor %}
  {% else %}
    {% for name in (names if names is sequence and names is not string and names is not mapping else [names]) %}
      {% for table in models | selectattr('name', 'eq', name) | map(attribute='relation_name') | list or [name | string] %}
        {% if not dynamic_table.is_dynamic(table) %}
          {% do exceptions.raise_compiler_error('"%s" is not a dynamic table, or has not been built.' % name) %}
        {% endif %}
        {% do tables.append(table) %}
      {% endfor %}
    {% endfor %}
  {% endif %}
  {{ return(tables) }}
{% endmacro %}


{% macro is_dynamic(name) %}
  {{ return(run_query('select exists (select from dynamic_table.tables where relid = to_regclass(%s))'
      % dynamic_table.literal(name)).rows[0][0]) }}
{% endmacro %}


{# A transaction for each, so that no lock is held while waiting for another. #}
{% macro alter_tables(tables, action, done) %}
  {% for table in tables %}
    {% do run_query('select ' ~ dynamic_table.execute_call('alter dynamic table %s %s' % (table, action))) %}
    {% do dynamic_table.commit() %}
    {% do log('%s %s' % (done, table), info=true) %}
  {% endfor %}
{% endmacro %}
