name: example
version: "1.0.0"
config-version: 2
profile: example

flags:
  send_anonymous_usage_stats: false

models:
  example:
    +materialized: dynamic_table
    +persist_docs: {relation: true, columns: true}
