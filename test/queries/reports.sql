-- name: customers_above_their_items_average
WITH totals AS (SELECT customer, item, sum(amount) AS total FROM returns GROUP BY customer, item)
SELECT c.name, t.item FROM totals t, customers c
WHERE t.total >= (SELECT avg(total) * 0.9 FROM totals o WHERE o.item = t.item) AND c.id = t.customer
ORDER BY 1, 2 LIMIT 100

-- name: year_over_year
WITH yearly AS (
    SELECT customer, extract(year FROM day) AS year, sum(amount) AS total, 's' AS kind FROM sales GROUP BY 1, 2
    UNION ALL
    SELECT r.customer, extract(year FROM day), sum(r.amount), 'r' FROM returns r JOIN sales s ON s.id = sale GROUP BY 1, 2)
SELECT a.customer, CASE WHEN a.total > 0 THEN b.total / a.total END AS growth, c.total
FROM yearly a, yearly b, yearly c
WHERE a.customer = b.customer AND a.customer = c.customer AND a.year = 2023 AND b.year = 2024
    AND a.kind = 's' AND b.kind = 's' AND c.kind = 'r'

-- name: channels_rolled_up
SELECT channel, category, sum(amount), count(*) FROM (
    SELECT 'sold' AS channel, item, amount FROM sales UNION ALL SELECT 'returned', item, -amount FROM returns) moves
LEFT JOIN items i ON i.id = item
GROUP BY ROLLUP (channel, category) ORDER BY 1, 2, 3, 4 LIMIT 100

-- name: share_and_rank_within_parent
SELECT category, brand, sum(amount) AS revenue, GROUPING(category) + GROUPING(brand) AS level,
       100 * sum(amount) / nullif(sum(sum(amount)) OVER (PARTITION BY category), 0) AS share,
       rank() OVER (PARTITION BY GROUPING(category) + GROUPING(brand), CASE WHEN GROUPING(brand) = 0 THEN category END
                    ORDER BY sum(amount) DESC)
FROM sales JOIN items i ON i.id = item GROUP BY ROLLUP (category, brand)

-- name: best_and_worst
SELECT best.rank, best.item, worst.item AS worst FROM
    (SELECT item, rank() OVER (ORDER BY avg(amount) DESC) FROM sales GROUP BY item
     HAVING avg(amount) > 0.5 * (SELECT avg(amount) FROM sales WHERE customer IS NULL GROUP BY customer)) best
JOIN (SELECT item, rank() OVER (ORDER BY avg(amount)) FROM sales GROUP BY item) worst USING (rank)
WHERE rank < 4

-- name: cumulative_full_join
WITH sold AS (SELECT item, customer, sum(sum(amount)) OVER (PARTITION BY item ORDER BY customer) AS total FROM sales GROUP BY 1, 2),
     back AS (SELECT item, customer, sum(sum(amount)) OVER (PARTITION BY item ORDER BY customer) AS total FROM returns GROUP BY 1, 2)
SELECT * FROM (
    SELECT item, customer, max(trunc(sold.total)) OVER w AS sold, max(trunc(back.total)) OVER w AS back
    FROM sold FULL JOIN back USING (item, customer) WINDOW w AS (PARTITION BY item ORDER BY customer)) s
WHERE sold > back

-- name: buckets
SELECT CASE WHEN (SELECT count(*) FROM sales WHERE quantity < 2) > 15
            THEN (SELECT avg(amount) FROM sales WHERE quantity < 2)
            ELSE (SELECT avg(amount) FROM returns) END AS small,
       a.*, b.*
FROM (SELECT count(DISTINCT item) AS early FROM sales WHERE day < '2023-07-01') a,
     (SELECT count(DISTINCT item) AS late FROM sales WHERE day > '2024-07-01') b

-- name: bought_in_both_years_and_kept
SELECT count(*) FROM (
    SELECT DISTINCT name, region FROM customers c JOIN sales_old s ON s.customer = c.id
    INTERSECT SELECT DISTINCT name, region FROM customers c JOIN sales_new s ON s.customer = c.id
    EXCEPT SELECT name, region FROM customers c JOIN returns r ON r.customer = c.id WHERE item > 3) hot

-- name: exists_or_exists
SELECT region, tier, count(*), stddev_samp(quota) FROM customers c
WHERE EXISTS (SELECT FROM sales s, items i WHERE s.customer = c.id AND i.id = s.item AND category = 'toys')
    AND (EXISTS (SELECT FROM returns WHERE customer = c.id) OR EXISTS (SELECT FROM facts WHERE customer = c.id))
GROUP BY region, tier

-- name: twelve_way_join
SELECT s.id, c.name, c2.name AS second, c3.name AS third, i.brand, r.amount, f.value, s2.id AS next
FROM sales s JOIN customers c ON c.id = s.customer JOIN items i ON i.id = s.item
JOIN customers c2 ON c2.id = c.referrer JOIN items i2 ON i2.id = i.id JOIN customers c4 ON c4.id = c.id
JOIN sales s2 ON s2.id = s.id + 1 JOIN items i3 ON i3.id = s2.item JOIN sales s3 ON s3.id = s2.id
LEFT JOIN customers c3 ON c3.id = c2.referrer LEFT JOIN returns r ON r.sale = s.id LEFT JOIN facts f ON f.customer = c.id

-- name: calendar_with_gaps_filled
SELECT month::date, c.id, coalesce(sum(amount), 0) AS revenue
FROM generate_series(timestamp '2023-01-01', '2024-12-01', '6 months') month CROSS JOIN customers c
LEFT JOIN sales s ON s.customer = c.id AND day >= month AND day < month + '6 months'
GROUP BY 1, 2

-- name: whole_rows_through_outer_joins
SELECT s.id, to_jsonb(i) AS item, r IS NULL AS kept, to_jsonb(r) AS returned
FROM sales s LEFT JOIN (SELECT sale, 1 AS one FROM returns) r ON sale = s.id RIGHT JOIN items i ON i.id = s.item
