-- The tables that the queries in this folder read, and the writes that they must follow.
CREATE TYPE tier AS ENUM ('bronze', 'silver', 'gold');
CREATE TYPE place AS (city text, zip int);
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE FUNCTION multiply(numeric, numeric) RETURNS numeric IMMUTABLE RETURN $1 * coalesce($2, 2);
CREATE AGGREGATE product(numeric) (SFUNC = multiply, STYPE = numeric, INITCOND = 1);

CREATE TABLE customers (
    id int PRIMARY KEY, name varchar(20), region text, tier tier, home place, quota int,
    referrer int, profile json, tags text[]);
CREATE TABLE items (
    id positive PRIMARY KEY, category text, brand char(4), price numeric, cost money, spot point,
    details jsonb);
CREATE TABLE sales (
    id int, customer int, item int, day date, quantity smallint, amount numeric, wait interval,
    weight float8) PARTITION BY RANGE (day);
CREATE TABLE sales_old PARTITION OF sales FOR VALUES FROM (MINVALUE) TO ('2024-01-01');
CREATE TABLE sales_new PARTITION OF sales DEFAULT;
CREATE TABLE returns (sale int, customer int, item int, amount numeric);
CREATE TABLE facts (customer int, kind text, value text);

INSERT INTO customers
SELECT i, 'customer ' || i, (ARRAY['north', 'south', 'east'])[i % 4], (enum_range(NULL::tier))[i % 4],
       ROW('city ' || i % 3, nullif(i % 2, 0))::place, nullif(i % 4, 3), nullif(i / 2, 0),
       json_build_object('n', i % 3), (ARRAY['a', 'b', 'c'])[1:i % 4]
FROM generate_series(1, 8) i;
INSERT INTO items
SELECT i, (ARRAY['books', 'toys'])[i % 3], 'b' || i % 2, i * 1.5, i::money, point(i, i % 2),
       jsonb_build_object('parts', jsonb_build_array(jsonb_build_object('n', i), '{"n": 1}'::jsonb))
FROM generate_series(1, 6) i;
CREATE FUNCTION new_sales(first int, last int) RETURNS SETOF sales
BEGIN ATOMIC
    SELECT i, nullif(i * 7 % 10, 0), i * 5 % 7, date '2023-01-01' + i * 37 % 730,
           nullif(i % 5, 4)::smallint, round(i * 13 % 41 / 3.0, i % 3),
           make_interval(months => i % 2, days => i % 5, secs => i), i % 8 / 4.0
    FROM generate_series(first, last) i;
END;
INSERT INTO sales SELECT * FROM new_sales(1, 40);
INSERT INTO returns SELECT id, customer, item, amount / 2 FROM sales WHERE id % 4 = 1;
INSERT INTO facts VALUES (1, 'age', '30'), (1, 'note', 'late'), (2, 'age', '4'), (3, 'note', 'new');

CREATE VIEW newest_first AS SELECT * FROM sales ORDER BY day DESC, id;
CREATE MATERIALIZED VIEW regions AS SELECT DISTINCT region FROM customers;

-- step: everything grows at once
INSERT INTO sales SELECT * FROM new_sales(41, 55);
INSERT INTO customers VALUES (9, 'Customer 9', 'west', 'gold', ROW(NULL, NULL), 2, 1, '{"n":  1}', '{}');
INSERT INTO items VALUES (7, 'games', 'b2', 'NaN', 1, '(7,7)', '{"parts": []}');
INSERT INTO returns VALUES (2, 4, 3, 1), (2, 4, 3, 1), (NULL, NULL, NULL, NULL);
INSERT INTO facts VALUES (2, 'age', '50'), (4, 'note', 'gone'), (9, 'age', '9');

-- step: keys move, also between partitions
UPDATE sales SET customer = customer % 9 + 1, day = day + 200 WHERE id % 3 = 0;
UPDATE customers SET region = 'north', quota = 1, referrer = NULL, tags = '{c,d}' WHERE id IN (2, 4);
UPDATE items SET category = 'toys', price = price + 0.125, spot = '(0,0)' WHERE id % 2 = 1;

-- step: extremes, and one of two equal rows, leave
DELETE FROM sales WHERE amount IN (SELECT max(amount) FROM sales GROUP BY item) OR id < 4;
DELETE FROM returns WHERE ctid = (SELECT min(ctid) FROM returns WHERE sale = 2) OR sale IS NULL;
DELETE FROM facts WHERE value = '4';

-- step: only dimensions change
DELETE FROM customers WHERE id IN (1, 7);
DELETE FROM items WHERE id IN (2, 7);
REFRESH MATERIALIZED VIEW regions;

-- step: tables empty
DELETE FROM sales;
DELETE FROM returns;

-- step: and fill again
INSERT INTO sales SELECT * FROM new_sales(20, 30);
INSERT INTO returns SELECT id, customer, item, amount FROM sales WHERE id % 5 = 0;
INSERT INTO customers (id, name) VALUES (1, 'back');

-- step: the other side empties
DELETE FROM customers;
DELETE FROM items;
