"""The queries of the table benchmarks, each with a place for its file.

Q1 and Q6 are those of the TPC-H benchmark, with its validation parameters.
"""

Q1 = """
SELECT l_returnflag, l_linestatus,
    sum(l_quantity) AS sum_qty,
    sum(l_extendedprice) AS sum_base_price,
    sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
    sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
    avg(l_quantity) AS avg_qty,
    avg(l_extendedprice) AS avg_price,
    avg(l_discount) AS avg_disc,
    count(*) AS count_order
FROM '{}'
WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL '90' DAY
GROUP BY l_returnflag, l_linestatus
ORDER BY l_returnflag, l_linestatus"""

Q6 = """
SELECT sum(l_extendedprice * l_discount) AS revenue
FROM '{}'
WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1994-01-01' + INTERVAL '1' YEAR
    AND l_discount BETWEEN 0.06 - 0.01 AND 0.06 + 0.01 AND l_quantity < 24"""

FOUR_GROUPS = """
SELECT l_returnflag, l_linestatus, sum(l_quantity) AS quantity, avg(l_extendedprice) AS price,
    count(*) AS items
FROM '{}' GROUP BY 1, 2 ORDER BY 1, 2"""

MANY_GROUPS = """
SELECT l_partkey, l_quantity, l_linestatus, sum(l_extendedprice) AS price, count(*) AS items
FROM '{}' GROUP BY 1, 2, 3 ORDER BY items DESC, 1, 2, 3 LIMIT 10"""
