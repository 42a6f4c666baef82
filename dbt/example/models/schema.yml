version: 2

models:
  - name: clean_events
    description: Events that have a kind, in one spelling.
    columns:
      - name: id
        data_tests: [unique, not_null]

  - name: daily_summary
    description: Events and amounts for each day and kind.
    columns:
      - name: kind
        description: What happened, in lower case.
        data_tests: [not_null]
