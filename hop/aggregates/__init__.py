"""What `agg` can work out. A formula gives a column, from parts that merge in any order."""
