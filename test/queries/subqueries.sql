-- name: case_keeps_zero_from_subquery
SELECT id, CASE WHEN quota <> 0 THEN (SELECT sum(s.id / c.quota) FROM sales s WHERE s.customer = c.id) END
FROM customers c

-- name: simple_case_keeps_text_from_subquery
SELECT customer, CASE kind WHEN 'note' THEN -1
                           ELSE (SELECT count(*) FROM sales WHERE id < f.value::int) END
FROM facts f

-- name: case_keeps_text_from_subquery_without_table
SELECT customer, CASE WHEN kind = 'age' THEN (SELECT sum(n) FROM generate_series(1, value::int) n) END
FROM facts

-- name: case_keeps_second_row_from_scalar_subquery
SELECT id, CASE WHEN (SELECT count(*) FROM facts WHERE customer = c.id) = 1
                THEN (SELECT value FROM facts WHERE customer = c.id) END
FROM customers c

-- name: nested_cases_with_subqueries_in_conditions
SELECT id, CASE WHEN EXISTS (SELECT FROM returns WHERE customer = c.id) THEN 'returns'
                WHEN id IN (SELECT customer FROM sales WHERE amount > 12) THEN
                    CASE WHEN quota > 0 THEN (SELECT max(day)::text FROM sales WHERE customer = c.id) END
                ELSE 'none' END
FROM customers c

-- name: subquery_is_key_and_inside_case
SELECT CASE WHEN count(*) > 1 THEN (SELECT region FROM customers WHERE id = s.customer) END AS region, count(*)
FROM sales s GROUP BY (SELECT region FROM customers WHERE id = s.customer)

-- name: outer_value_without_equality
SELECT id, (SELECT count(*) FROM sales WHERE quantity = (c.profile ->> 'n')::int) AS sold,
       (SELECT min(id) FROM items WHERE c.profile::text LIKE '%' || id || '%')
FROM customers c

-- name: outer_value_is_point
SELECT a.id, (SELECT b.id FROM items b WHERE b.id <> a.id ORDER BY b.spot <-> a.spot, b.id LIMIT 1) AS nearest
FROM items a

-- name: outer_value_is_composite_and_array
SELECT id, (SELECT count(*) FROM customers o WHERE o.home = c.home OR o.tags && c.tags) FROM customers c

-- name: outer_value_is_whole_row
SELECT id, (SELECT max(to_jsonb(c) ->> 'name' || s.id) FROM sales s WHERE s.customer = c.id) FROM customers c

-- name: outer_value_is_not_null_domain
SELECT c.id, (SELECT count(*) FROM sales WHERE item = i.id)
FROM customers c LEFT JOIN items i ON i.id = c.id

-- name: outer_spelling_shows
SELECT id, (SELECT s.amount::text || count(*) FROM returns WHERE amount < s.amount) FROM sales s

-- name: aggregate_of_outer_query
SELECT customer, (SELECT count(*) FROM returns r WHERE r.amount < avg(s.amount)) AS below,
       (SELECT max(s.day)) AS last
FROM sales s GROUP BY customer

-- name: row_comparisons
SELECT id, (customer, item) NOT IN (SELECT customer, item FROM returns) AS kept,
       (customer, item) < (SELECT max(customer), min(item) FROM returns) AS before,
       (customer, item) >= ALL (SELECT customer, item FROM returns) AS last
FROM sales

-- name: any_with_other_operators
SELECT id, name LIKE ANY (SELECT '%' || customer FROM returns) AS alike,
       tags @> ALL (SELECT tags FROM customers o WHERE o.id < c.id) AS covers
FROM customers c

-- name: array_subqueries
SELECT id, ARRAY(SELECT s.id FROM sales s WHERE customer = c.id ORDER BY day DESC, s.id) AS sold,
       ARRAY(SELECT DISTINCT item FROM sales WHERE customer = c.id ORDER BY 1 LIMIT 2) AS items,
       ARRAY(SELECT ARRAY[sale, item] FROM returns WHERE customer = c.id ORDER BY 1) AS pairs
FROM customers c

-- name: rows_as_json
SELECT id, (SELECT array_to_json(array_agg(s))
            FROM (SELECT id, amount FROM sales WHERE customer = c.id ORDER BY id) s) AS sold,
       (SELECT coalesce(json_agg(r ORDER BY sale), '[]') FROM returns r WHERE customer = c.id) AS returned,
       (SELECT row_to_json(o) FROM (SELECT name, tier FROM customers WHERE id = c.referrer) o) AS referrer
FROM customers c

-- name: subqueries_in_every_clause
SELECT (SELECT category FROM items WHERE id = item) AS category,
       sum((SELECT count(*) FROM returns WHERE sale = s.id)) AS returned,
       count(*) FILTER (WHERE EXISTS (SELECT FROM facts WHERE customer = s.customer)) AS known
FROM sales s JOIN customers c ON c.id = s.customer AND c.id NOT IN (SELECT referrer FROM customers WHERE id = 8)
GROUP BY 1 HAVING count(*) > (SELECT count(*) / 10 FROM returns)
ORDER BY (SELECT count(*) FROM items) * count(*) DESC, 1 LIMIT 2

-- name: subquery_in_outer_join_condition
SELECT c.id, s.id AS sale FROM customers c
LEFT JOIN sales s ON s.customer = c.id AND s.day = (SELECT max(day) FROM sales WHERE customer = c.id)
    AND NOT EXISTS (SELECT FROM returns r WHERE r.item = s.item AND r.customer = c.id)

-- name: subquery_in_window
SELECT id, rank() OVER (PARTITION BY (SELECT region FROM customers WHERE id = s.customer)
                        ORDER BY (SELECT price FROM items WHERE id = s.item))
FROM sales s

-- name: subquery_in_values_and_function
SELECT c.id, v.n, g FROM customers c,
    LATERAL (VALUES ((SELECT count(*) FROM sales WHERE customer = c.id)), (c.quota)) v (n),
    generate_series(1, (SELECT count(*) FROM returns WHERE customer = c.id)) g

-- name: relational_division
SELECT id FROM customers c
WHERE NOT EXISTS (SELECT FROM items i WHERE category = 'books'
                  AND NOT EXISTS (SELECT FROM sales WHERE customer = c.id AND item = i.id))

-- name: correlated_set_operations_and_cte
SELECT id, (WITH mine AS (SELECT item FROM sales WHERE customer = c.id)
            SELECT count(*) FROM (TABLE mine EXCEPT ALL SELECT item FROM returns WHERE customer = c.id) kept
            WHERE item > (SELECT min(item) FROM mine))
FROM customers c

-- name: correlated_rollup_and_full_join
SELECT c.id, x.* FROM customers c, LATERAL (
    SELECT item, count(s.id) AS sold, count(DISTINCT r.sale) AS returned
    FROM (SELECT * FROM sales WHERE customer = c.id) s FULL JOIN (SELECT * FROM returns WHERE customer <= c.id) r USING (item)
    GROUP BY ROLLUP (item)) x

-- name: lateral_limit_from_outer_row
SELECT c.id, s.id AS sale FROM customers c
LEFT JOIN LATERAL (SELECT id FROM sales WHERE customer = c.id ORDER BY day, id LIMIT c.quota OFFSET c.id % 2) s ON true

-- name: lateral_ties_from_outer_row
SELECT c.id, s.* FROM customers c,
    LATERAL (SELECT quantity FROM sales WHERE customer = c.id ORDER BY quantity
             FETCH FIRST (coalesce(c.quota, 1)) ROWS WITH TIES) s

-- name: lateral_window_over_each_outer_row
SELECT c.id, s.* FROM customers c,
    LATERAL (SELECT id AS sale, amount - avg(amount) OVER () AS excess FROM sales WHERE customer = c.id) s

-- name: without_from
SELECT (SELECT count(*) FROM sales), EXISTS (SELECT FROM returns), 3 IN (SELECT item FROM returns) AS found

-- name: json_table since: 17
SELECT i.id, part.* FROM items i
LEFT JOIN JSON_TABLE(details, '$.parts[*]' COLUMNS (place FOR ORDINALITY, n int PATH '$.n')) part ON part.n > 1

-- name: json_that_raises_errors since: 17
SELECT JSON_VALUE(details, '$.parts.size()' RETURNING int ERROR ON EMPTY ERROR ON ERROR), part.n
FROM items, JSON_TABLE(details, '$.parts[*]' COLUMNS (n int PATH '$.n' ERROR ON ERROR) ERROR ON ERROR) part

-- name: json_constructors since: 16
SELECT id, JSON_ARRAY(SELECT id FROM sales WHERE customer = c.id ORDER BY id) AS sold,
       (SELECT JSON_OBJECTAGG(kind: 1 RETURNING text) FROM facts WHERE customer = c.id AND kind = 'age') AS known
FROM customers c

-- name: xmltable_and_rows_from
SELECT c.id, x.n, f.* FROM customers c,
    XMLTABLE('/a' PASSING xmlelement(NAME a, c.id) COLUMNS n int PATH '.') x
    LEFT JOIN LATERAL ROWS FROM (unnest(c.tags), generate_series(1, c.quota)) WITH ORDINALITY f (tag, g, place) ON g <> 2

-- name: thresholds_that_move_and_turn_null
SELECT id FROM sales
WHERE amount BETWEEN (SELECT min(amount) FROM returns) AND (SELECT avg(amount) + 3 FROM sales)
    AND (quantity <> (SELECT count(*) % 4 FROM items) OR item = (SELECT max(item) FROM returns))

-- name: membership_across_types_and_collations
SELECT id FROM customers
WHERE id IN (SELECT amount * 2 FROM returns UNION ALL SELECT quantity::numeric(5, 2) FROM sales)
    AND (id, quota) IN (SELECT customer::bigint, quantity FROM sales)
    AND name COLLATE caseless IN (SELECT 'CUSTOMER ' || customer FROM sales UNION ALL SELECT name FROM customers)

-- name: joined_rows_against_their_own_group
SELECT c.id, s.id AS sale FROM customers c JOIN sales s ON s.customer = c.id
WHERE c.quota >= 0 AND s.amount >= (SELECT avg(amount) FROM sales WHERE customer = c.id)

-- name: joined_rows_against_a_group_that_may_be_null
SELECT s.id, (SELECT count(*) FROM sales WHERE customer IS NOT DISTINCT FROM s.customer)
FROM sales s LEFT JOIN customers c ON s.customer = c.id

-- name: subquery_in_either_operand_of_a_full_join
SELECT c.id, r.sale
FROM customers c FULL JOIN returns r
    ON c.id + (SELECT min(id) FROM items) = coalesce(r.customer, (SELECT max(customer) FROM facts))
   AND CASE WHEN c.quota > 0 THEN r.item > 1 ELSE true END
