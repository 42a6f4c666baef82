{# How the package talks to the server. #}

{# Unlike the statements as typed, this needs no preloaded library. #}
{% macro execute_call(statement) %}
  {{ return('dynamic_table.execute(' ~ dynamic_table.literal(statement) ~ ')') }}
{% endmacro %}


{% macro alter_call(relation, action) %}
  {{ return(dynamic_table.execute_call('alter dynamic table %s %s' % (dynamic_table.name_of(relation), action))) }}
{% endmacro %}


{% macro require_extension() %}
  {% set found = run_query(
      "select installed_version from pg_available_extensions where name = 'dynamic_table'") %}
  {% if not found.rows or found.rows[0][0] is none %}
    {% do exceptions.raise_compiler_error(
        'The PostgreSQL extension "dynamic_table" is not installed in database "' ~ target.dbname ~ '". '
        ~ ('' if found.rows else 'Install it on the server with `make install`, and add it to shared_preload_libraries. ')
        ~ 'Run CREATE EXTENSION dynamic_table there as a superuser.') %}
  {% endif %}
{% endmacro %}


{#
  dbt-postgres leaves BEGIN to its driver, which sends one for each connection, or none under
  `autocommit`. So the package marks its transactions itself.
#}
{% macro begin() %}
  {% do run_query(('' if target.autocommit else 'commit; ') ~ 'begin isolation level read committed') %}
{% endmacro %}


{% macro commit() %}
  {% do run_query('commit') %}
{% endmacro %}


{# run_query(), but it gives up after `seconds` unless that is none. #}
{% macro query_within(seconds, sql) %}
  {% if seconds is none %}
    {{ return(run_query(sql)) }}
  {% endif %}
  {% set usual = run_query('show statement_timeout').rows[0][0] %}
  {% do run_query('set statement_timeout = ' ~ [seconds * 1000, 2147483647] | min | round(0, 'ceil') | int) %}
  {% set result = run_query(sql) %}
  {% do run_query('set statement_timeout = ' ~ dynamic_table.literal(usual)) %}
  {{ return(result) }}
{% endmacro %}


{# Likewise for PL/pgSQL statements, with an error that names the limit. #}
{% macro run_within(seconds, relation, statements) %}
  {% set body %}
    begin
      {{ statements }}
    {% if seconds is not none %}
    exception when query_canceled then
      if extract(epoch from clock_timestamp() - statement_timestamp()) < {{ seconds }} then
        raise;
      end if;
      raise query_canceled using message = {{ dynamic_table.literal(
          'timed out waiting for dynamic table %s: refresh_timeout is %.10g seconds' % (relation, seconds)) }};
    {% endif %}
    end
  {% endset %}
  {% do dynamic_table.query_within(seconds, 'do ' ~ dynamic_table.literal(body)) %}
{% endmacro %}
