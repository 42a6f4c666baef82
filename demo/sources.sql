-- A small shop: ordinary tables, with nothing special about them.

CREATE TABLE customers (
    id int PRIMARY KEY,
    region text NOT NULL
);

CREATE TABLE products (
    id int PRIMARY KEY,
    price numeric(8, 2) NOT NULL
);

CREATE TABLE orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id int NOT NULL REFERENCES customers DEFAULT 1 + floor(random() * 2000),
    product_id int NOT NULL REFERENCES products DEFAULT 1 + floor(random() * 500),
    quantity int NOT NULL DEFAULT 1 + floor(random() * 5),
    status text NOT NULL DEFAULT 'placed'
);
CREATE INDEX ON orders (customer_id);
CREATE INDEX ON orders (product_id);

CREATE FUNCTION random_region() RETURNS text
    RETURN (ARRAY['north', 'south', 'east', 'west'])[1 + floor(random() * 4)];

INSERT INTO customers SELECT id, random_region() FROM generate_series(1, 2000) id;
INSERT INTO products SELECT id, 1 + random() * 99 FROM generate_series(1, 500) id;
INSERT INTO orders SELECT FROM generate_series(1, 50000);
ANALYZE customers, products, orders;

-- One moment of business: orders arrive, change and go, and now and then a customer moves.
CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$
DECLARE
    newest bigint := (SELECT max(id) FROM orders);
BEGIN
    INSERT INTO orders SELECT FROM generate_series(1, 5);
    UPDATE orders SET quantity = quantity + 1 WHERE id = (SELECT ceil(random() * newest)::bigint);
    UPDATE orders SET status = 'cancelled' WHERE id = (SELECT ceil(random() * newest)::bigint);
    DELETE FROM orders WHERE id = (SELECT ceil(random() * newest)::bigint);
    IF random() < 0.1 THEN
        UPDATE customers SET region = random_region() WHERE id = (SELECT ceil(random() * 2000)::int);
    END IF;
END
$$;
