{#
  The `indexes` config. An index's name starts with a digest of its definition, which tells whether
  it is still wanted. Indexes that anyone else made are left alone.
#}

{# A mapping of digests to definitions. #}
{% macro read_indexes(given) %}
  {% set result = {} %}
  {% for entry in given %}
    {% set index = adapter.parse_index(entry) %}
    {% set key = 'using ' ~ (index.type or 'btree') | lower ~ ' (' ~ index.columns | join(', ') ~ ')' %}
    {% do result.update({local_md5(key ~ index.unique)[:16]: {'unique': index.unique, 'key': key}}) %}
  {% endfor %}
  {{ return(result) }}
{% endmacro %}


{# A mapping of digests to qualified names. #}
{% macro existing_indexes(relation) %}
  {% set query %}
    select split_part(relname, '_', 2), oid::regclass::text
    from pg_class join pg_index on indexrelid = oid
    where indrelid = {{ dynamic_table.oid_of(relation) }} and relname ~ '^dbt(_[0-9a-f]{16}){2}$'
  {% endset %}
  {% set result = {} %}
  {% for digest, name in run_query(query) %}
    {% do result.update({digest: name}) %}
  {% endfor %}
  {{ return(result) }}
{% endmacro %}


{% macro drop_unwanted_indexes(relation, wanted) %}
  {% for digest, name in dynamic_table.existing_indexes(relation).items() if digest not in wanted %}
    {% do run_query('drop index ' ~ name) %}
  {% endfor %}
{% endmacro %}


{% macro create_missing_indexes(relation, wanted) %}
  {% set existing = dynamic_table.existing_indexes(relation) %}
  {% for digest, index in wanted.items() if digest not in existing %}
    {% do run_query('create %s dbt_%s_%s on %s %s' % (
        'unique index' if index.unique else 'index',
        digest, local_md5(invocation_id ~ model.unique_id)[:16], relation, index.key)) %}
  {% endfor %}
{% endmacro %}
