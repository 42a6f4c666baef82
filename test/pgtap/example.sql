-- A suite for a pipeline, to copy from. Run it with: pg_prove example.sql
BEGIN;
SELECT plan(9);

-- Your own suite would find these in the database, or load them with \i.
CREATE TABLE orders (id int PRIMARY KEY, customer text, status text, amount numeric);
CREATE DYNAMIC TABLE paid TARGET_LAG = DOWNSTREAM AS
    SELECT id, customer, amount FROM orders WHERE status = 'paid';
CREATE DYNAMIC TABLE spending TARGET_LAG = '1 minute' AS
    SELECT customer, sum(amount) AS spent FROM paid GROUP BY customer;

SELECT dynamic_table.has_dynamic_table('spending');
SELECT dynamic_table.hasnt_dynamic_table('orders');
SELECT dynamic_table.target_lag_is('spending', '60 seconds');
SELECT dynamic_table.target_lag_is('paid', 'DOWNSTREAM');
SELECT dynamic_table.is_incremental('spending');

-- The scheduler cannot see this transaction, so each step refreshes the pipeline itself.
INSERT INTO orders VALUES (1, 'ada', 'paid', 10), (2, 'ada', 'open', 5), (3, 'bob', 'paid', 7);
ALTER DYNAMIC TABLE spending REFRESH;
SELECT bag_eq('TABLE spending', $$VALUES ('ada', 10), ('bob', 7)$$, 'open orders do not count');

UPDATE orders SET status = 'paid' WHERE id = 2;
DELETE FROM orders WHERE customer = 'bob';
ALTER DYNAMIC TABLE spending REFRESH;
SELECT bag_eq('TABLE spending', $$VALUES ('ada', 15)$$, 'payments and deletions arrive');
SELECT dynamic_table.equals_query('paid');
SELECT dynamic_table.equals_query('spending');

SELECT * FROM finish();
ROLLBACK;
