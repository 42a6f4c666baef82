-- Refreshed whenever daily_summary needs it.
{{ config(target_lag='DOWNSTREAM') }}

select id, happened_at, lower(trim(kind)) as kind, amount
from {{ ref('raw_events') }}
where kind is not null
