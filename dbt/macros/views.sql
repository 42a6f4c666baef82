{#
  The server binds the views of a redefined table to its new columns, and names one that does not
  fit. If that is a model, it is dropped for dbt to build again, as are the views of any table that
  dbt rebuilds. Other views go only under --full-refresh.
#}

{# run_within(), for PL/pgSQL that redefines the table. #}
{% macro run_under_views(timeout, relation, change) %}
  {% set models = [] %}
  {% for node in graph.nodes.values() if node.resource_type == 'model' and node.relation_name
      and node.config.materialized != 'ephemeral' and node.database == model.database %}
    {% do models.append('to_regclass(%s)' % dynamic_table.literal(node.relation_name)) %}
  {% endfor %}

  {% set statements %}
    declare
      view_schema text;
      view_name text;
      misfit regclass;
    begin
      loop
        begin
          {{ change }}
          exit;
        exception when dependent_objects_still_exist then
          get stacked diagnostics view_schema = schema_name, view_name = table_name;
          if view_name = '' then
            raise;
          end if;
          misfit := format('%I.%I', view_schema, view_name);
          {% if not should_full_refresh() %}
          if (misfit in ({{ models | join(', ') }})) is not true then
            raise;
          end if;
          {% endif %}
          execute format('drop %s view %s cascade',
              (select 'materialized' from pg_class where oid = misfit and relkind = 'm'), misfit);
        end;
      end loop;
    end;
  {% endset %}

  {% set before = dynamic_table.views_of(relation) %}
  {% do dynamic_table.run_within(timeout, relation, statements) %}
  {% for schema, name in before | reject('in', dynamic_table.views_of(relation)) %}
    {% set view = api.Relation.create(database=relation.database, schema=schema, identifier=name) %}
    {% do adapter.cache_dropped(view) %}
    {% do log('Dropped view %s, which does not fit the new columns of %s.' % (view, model.name), info=true) %}
  {% endfor %}
{% endmacro %}


{% macro views_of(relation) %}
  {% set query %}
    select distinct n.nspname, c.relname
    from pg_depend d
    join pg_rewrite r on r.oid = d.objid
    join pg_class c on c.oid = r.ev_class
    join pg_namespace n on n.oid = c.relnamespace
    where d.classid = 'pg_rewrite'::regclass and d.refclassid = 'pg_class'::regclass
      and d.refobjid = {{ dynamic_table.oid_of(relation) }}
  {% endset %}
  {{ return(run_query(query).rows | map('list') | list) }}
{% endmacro %}
