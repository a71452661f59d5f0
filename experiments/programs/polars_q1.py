"""TPC-H Q1 on CSV in Polars. Comparing the dates as text spares it from parsing them."""

import sys

import polars as pl

quantity, price, discount = pl.col("l_quantity"), pl.col("l_extendedprice"), pl.col("l_discount")
keys = ["l_returnflag", "l_linestatus"]
groups = pl.scan_csv(sys.argv[1]).filter(pl.col("l_shipdate") <= "1998-09-02").group_by(keys)
result = groups.agg(
    sum_qty=quantity.sum(),
    sum_base_price=price.sum(),
    sum_disc_price=(price * (1 - discount)).sum(),
    sum_charge=(price * (1 - discount) * (1 + pl.col("l_tax"))).sum(),
    avg_qty=quantity.mean(),
    avg_price=price.mean(),
    avg_disc=discount.mean(),
    count_order=pl.len(),
)
print(result.sort(keys).collect(engine="streaming").write_csv(), end="")
