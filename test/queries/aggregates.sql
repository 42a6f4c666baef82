-- name: variances
SELECT item, var_pop(amount), var_samp(quantity), stddev(amount), stddev_pop(id::bigint * 1000000007),
       variance(DISTINCT quantity) FILTER (WHERE id > 5)
FROM sales GROUP BY item

-- name: variance_with_nan
SELECT stddev(price), var_pop(price), sum(cost), avg(price), max(cost) FROM items

-- name: intervals
SELECT customer, sum(wait), avg(wait), min(wait), avg(wait) FILTER (WHERE quantity > 2) AS large
FROM sales GROUP BY customer

-- name: floats_and_statistics
SELECT item, sum(weight), avg(weight), bit_xor(id), bool_or(amount > 10), regr_count(weight, quantity)
FROM sales GROUP BY item

-- name: ordered_sets
SELECT item, percentile_cont(ARRAY[0.25, 0.5]) WITHIN GROUP (ORDER BY id), mode() WITHIN GROUP (ORDER BY quantity),
       rank(item) WITHIN GROUP (ORDER BY quantity), percentile_disc(item / 10.0) WITHIN GROUP (ORDER BY day)
FROM sales GROUP BY item

-- name: distinct_beside_plain
SELECT item, count(*), count(DISTINCT customer) AS buyers, sum(DISTINCT quantity), product(quantity),
       array_agg(quantity ORDER BY id), count(DISTINCT (customer, quantity)) AS pairs,
       string_agg(DISTINCT customer::text, ',' ORDER BY customer::text)
FROM sales GROUP BY item

-- name: user_aggregate_sees_no_phantom_row
SELECT id, (SELECT product(quantity) FROM sales WHERE customer = c.id),
       (SELECT array_agg(quantity ORDER BY id) FROM sales WHERE customer = c.id)
FROM customers c

-- name: aggregated_rows
SELECT customer, to_jsonb(array_agg(ROW(id, amount) ORDER BY id)) AS pairs,
       (array_agg(s ORDER BY day DESC, id))[1].amount AS latest,
       array_agg((item, quantity) ORDER BY id)::text AS printed
FROM sales s GROUP BY customer

-- name: extremes_of_other_types
SELECT region, min(tier), max(tags), min(name) AS first, max(name COLLATE "C") AS last FROM customers GROUP BY region

-- name: keys_of_other_types
SELECT home, tags, tier, lower(name) COLLATE caseless > 'customer 4' AS late, count(*) FROM customers GROUP BY 1, 2, 3, 4

-- name: keys_that_cannot_be_hashed
SELECT cost, brand, id::int::bit(2) AS bits, count(*) FROM items GROUP BY 1, 2, 3

-- name: caseless_distinct_count
SELECT count(DISTINCT left(name, 8) COLLATE caseless) AS names, count(*) FROM customers

-- name: primary_key_decides_columns
SELECT c.id, c.profile, c.home, count(DISTINCT s.item), (SELECT count(*) FROM facts WHERE value < c.name) AS facts
FROM customers c LEFT JOIN sales s ON s.customer = c.id GROUP BY c.id

-- name: grouping_sets_with_repeats
SELECT item, quantity % 2 AS odd, GROUPING(item, quantity % 2), count(DISTINCT customer), max(item)
FROM sales GROUP BY GROUPING SETS ((item), (item), CUBE (item, quantity % 2), ()) HAVING count(*) <> 3

-- name: grouping_in_subquery_and_window
SELECT item, (SELECT GROUPING(item) + count(*) FROM items WHERE id = item) AS n,
       rank() OVER (PARTITION BY GROUPING(item) ORDER BY sum(amount))
FROM sales GROUP BY ROLLUP (item)

-- name: condition_on_key_keeps_text_from_aggregate
SELECT * FROM (SELECT kind, sum(value::int) FROM facts GROUP BY kind) s WHERE kind = 'age'

-- name: having_on_key_keeps_text_from_aggregate
SELECT kind, customer, max(value::int) FROM facts GROUP BY kind, customer HAVING kind = 'age'

-- name: sets_in_outputs_and_keys
SELECT tag, generate_series(1, count(*)) FROM (SELECT unnest(tags) AS tag FROM customers) t GROUP BY tag
UNION ALL SELECT unnest(tags), count(*) FROM customers GROUP BY 1

-- name: order_taken_from_view
SELECT customer, array_agg(id), string_agg(day::text, ' ') FROM (SELECT * FROM sales ORDER BY customer, day, id) s
GROUP BY customer

-- name: constant_keys_repeated
SELECT 0::bigint AS level, 0::bigint AS zero, (SELECT count(*) FROM items) AS key, count(*)
FROM sales GROUP BY ROLLUP (1, 3) HAVING count(*) > 0 AND (SELECT count(*) FROM items) > 0

-- name: fields_of_anonymous_rows
SELECT (entry).key, (r.pair).f2, count(*)
FROM (SELECT id, jsonb_each(details) AS entry FROM items) i
LEFT JOIN (SELECT item, ROW(sale, customer) AS pair FROM returns) r ON r.item = i.id
GROUP BY 1, 2
