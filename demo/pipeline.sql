CREATE DYNAMIC TABLE order_details TARGET_LAG = DOWNSTREAM AS
    SELECT o.id, o.customer_id, c.region, o.quantity * p.price AS amount
    FROM orders o
    JOIN customers c ON c.id = o.customer_id
    JOIN products p ON p.id = o.product_id
    WHERE o.status <> 'cancelled';

CREATE DYNAMIC TABLE customer_totals TARGET_LAG = '1 second' AS
    SELECT customer_id, region, count(*) AS orders, sum(amount) AS spent
    FROM order_details
    GROUP BY customer_id, region;

CREATE DYNAMIC TABLE region_totals TARGET_LAG = '1 second' AS
    SELECT region, count(*) AS customers, sum(orders) AS orders, sum(spent) AS revenue
    FROM customer_totals
    GROUP BY region;
