{{ config(
    target_lag='2 seconds',
    refresh_mode='incremental',
    refresh_strategy='refresh',
    indexes=[{'columns': ['day', 'kind'], 'unique': true}]
) }}

select happened_at::date as day, kind, count(*) as events, sum(amount) as amount
from {{ ref('clean_events') }}
group by 1, 2
